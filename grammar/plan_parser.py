"""Parse a plan into the tree that CPython would give, without handing its text to CPython."""

import ast
from bisect import bisect_left, bisect_right
from functools import cache

from bactrian.grammar import plan_expressions, plan_statements, plan_strings
from bactrian.grammar.diagnostics import Diagnostic, diagnostic_at
from bactrian.grammar.errors import PlanSyntaxError
from bactrian.grammar.files import normalize
from bactrian.grammar.lalr import Parser, UnexpectedToken
from bactrian.grammar.plan_hints import explain
from bactrian.grammar.plan_lexer import scan
from bactrian.grammar.plan_tokens import Refusal, Token, place

MAX_CHARACTERS = 200_000
MAX_DEPTH = 100  # later stages walk the tree recursively, and rely on this

_LEVELS_WITHOUT_TOKENS = 10  # generous: the module, an expression as a statement, a literal as a pattern
_LEAVES = (ast.expr_context, ast.operator, ast.unaryop, ast.boolop, ast.cmpop)


def parse_plan(source: str) -> ast.Module:
    """Return the syntax tree of a plan, as `ast.parse` would, or raise `PlanSyntaxError`."""
    if len(source) > MAX_CHARACTERS:
        message = f"the plan has {len(source):,} characters, and the limit is {MAX_CHARACTERS:,}"
        raise PlanSyntaxError([Diagnostic(message=message, help="fetch data with tools instead of writing it out")])
    try:
        tokens = scan(normalize(source).removesuffix("\n") + "\n")
        tree = _parse(tokens)
        if _may_be_deep(tree, tokens):
            _limit_depth(tree)
    except Refusal as refusal:
        where = place(ast.Pass(), refusal.at) if refusal.at else ast.Pass()
        raise PlanSyntaxError([diagnostic_at(where, source, refusal.message, help=refusal.help)]) from None
    return tree


def _may_be_deep(tree: ast.Module, tokens: list[Token]) -> bool:
    """Nearly every level of a statement has a token of its own, so a statement of few tokens is shallow."""
    lines = [token.lineno for token in tokens]
    after = 0
    for statement in tree.body:
        first, after = min(after + 1, statement.lineno), statement.end_lineno or 0  # Decorators stand before `lineno`.
        if bisect_right(lines, after) - bisect_left(lines, first) > MAX_DEPTH - _LEVELS_WITHOUT_TOKENS:
            return True
    return False


def _limit_depth(tree: ast.AST) -> None:
    """Raise `Refusal` if a tree is deeper than `MAX_DEPTH`."""
    level = [tree]
    for _ in range(MAX_DEPTH + 1):
        parents, level = level, []
        for parent in parents:
            for value in parent.__dict__.values():
                if type(value) is list:
                    level += [child for child in value if isinstance(child, ast.AST)]
                elif type(value) is not int and isinstance(value, ast.AST) and not isinstance(value, _LEAVES):
                    level.append(value)
        if not level:
            return
    raise _too_deep([*level, *parents])


def _too_deep(deepest: list[ast.AST]) -> Refusal:
    at = next(node for node in deepest if isinstance(node, ast.expr | ast.stmt | ast.pattern))
    if any(isinstance(node, ast.If) for node in deepest):
        help = "each `elif` counts as a level: look the value up in a dict, or use `match`"
    elif any(isinstance(node, ast.BinOp) for node in deepest):
        help = 'each operator in a chain counts as a level: use `sum([...])`, `"".join([...])` or several statements'
    else:
        help = "split it into several statements; each link in a chain of calls, operators or `elif` is a level"
    return Refusal(f"the plan is nested more than {MAX_DEPTH} levels deep", at=at, help=help)


def _parse(tokens: list[Token]) -> ast.Module:
    try:
        tree: ast.Module = _parser().parse(tokens)
    except UnexpectedToken as error:
        raise explain(tokens, error.position, error.expected) from None
    return tree


@cache
def _parser() -> Parser:
    return Parser("plan.lark", vars(plan_expressions) | vars(plan_statements) | vars(plan_strings))
