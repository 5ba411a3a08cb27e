"""Builders for the statements and patterns of plan.lark. Each public function is named after what it builds."""

import ast
import sys
from typing import Any, TypeAlias

from bactrian.grammar.plan_expressions import DELETE, OPERATORS, STORE, Arguments, as_target
from bactrian.grammar.plan_tokens import Refusal, Token, place

Block: TypeAlias = list[ast.stmt]

_BARE_STATEMENTS = {"pass": ast.Pass, "break": ast.Break, "continue": ast.Continue}


def module(*body: ast.stmt) -> ast.Module:
    return ast.Module(list(body), [])


def listed(*items: object) -> list[object]:
    return list(items)


# Simple statements


def expression_statement(value: ast.expr) -> ast.Expr:
    return ast.Expr(value)


def assign(*sides: ast.expr) -> ast.Assign:
    return ast.Assign([as_target(side) for side in sides[:-1]], sides[-1], None)


def augmented_assign(target: ast.expr, operator: Token, value: ast.expr) -> ast.AugAssign:
    return ast.AugAssign(_single_target(target, operator.kind), OPERATORS[operator.kind[:-1]], value)


def annotated_name(target: Token, annotation: ast.expr, value: ast.expr | None) -> ast.AnnAssign:
    return ast.AnnAssign(place(ast.Name(target.text, STORE), target), annotation, value, 1)


def annotated_target(target: ast.expr, annotation: ast.expr, value: ast.expr | None) -> ast.AnnAssign:
    return ast.AnnAssign(_single_target(target, ":"), annotation, value, 0)


def _single_target(target: ast.expr, operator: str) -> ast.Name | ast.Attribute | ast.Subscript:
    if not isinstance(target, ast.Name | ast.Attribute | ast.Subscript):
        raise Refusal(f"`{operator}` needs one name, attribute or item on its left", at=target)
    target.ctx = STORE
    return target


def bare_statement(word: Token) -> ast.stmt:
    return _BARE_STATEMENTS[word.kind]()


def return_statement(value: ast.expr | None) -> ast.Return:
    return ast.Return(value)


def raise_statement(exception: ast.expr | None, cause: ast.expr | None) -> ast.Raise:
    return ast.Raise(exception, cause)


def assert_statement(test: ast.expr, message: ast.expr | None) -> ast.Assert:
    return ast.Assert(test, message)


def del_statement(*targets: ast.expr) -> ast.Delete:
    return ast.Delete([as_target(target, DELETE) for target in targets])


def global_statement(*names: Token) -> ast.Global:
    return ast.Global([name.text for name in names])


def nonlocal_statement(*names: Token) -> ast.Nonlocal:
    return ast.Nonlocal([name.text for name in names])


def import_statement(*names: ast.alias) -> ast.Import:
    return ast.Import(list(names))


def import_from(source: tuple[str | None, int], *names: ast.alias) -> ast.ImportFrom:
    return ast.ImportFrom(source[0], list(names), source[1])


def origin(*parts: Any) -> tuple[str | None, int]:
    *dots, path = parts
    return path, sum(len(dot.text) for dot in dots)


def dotted(*names: Token) -> str:
    return ".".join(name.text for name in names)


def alias(name: str, new_name: Token | None) -> ast.alias:
    return ast.alias(name, new_name.text if new_name else None)


def every_member() -> ast.alias:
    return ast.alias("*", None)


# Compound statements


def if_statement(test: ast.expr, body: Block, otherwise: Block | None = None) -> ast.If:
    return ast.If(test, body, otherwise or [])


def while_statement(test: ast.expr, body: Block, otherwise: Block | None) -> ast.While:
    return ast.While(test, body, otherwise or [])


def for_statement(
    is_async: Token | None, target: ast.expr, iterable: ast.expr, body: Block, otherwise: Block | None
) -> ast.stmt:
    return (ast.AsyncFor if is_async else ast.For)(as_target(target), iterable, body, otherwise or [], None)


def with_statement(is_async: Token | None, items: list[ast.withitem], body: Block) -> ast.stmt:
    return (ast.AsyncWith if is_async else ast.With)(items, body, None)


def with_item(manager: ast.expr, target: ast.expr | None) -> ast.withitem:
    return ast.withitem(manager, as_target(target) if target else None)


def try_statement(
    body: Block, handlers: list[ast.ExceptHandler], otherwise: Block | None, final: Block | None
) -> ast.Try:
    return ast.Try(body, handlers, otherwise or [], final or [])


def try_star(
    body: Block, handlers: list[ast.ExceptHandler], otherwise: Block | None, final: Block | None
) -> ast.TryStar:
    return ast.TryStar(body, handlers, otherwise or [], final or [])


def try_finally(body: Block, final: Block) -> ast.Try:
    return ast.Try(body, [], [], final)


def handler(caught: ast.expr | None, name: Token | None, body: Block) -> ast.ExceptHandler:
    return ast.ExceptHandler(caught, name.text if name else None, body)


def function_definition(
    is_async: Token | None, name: Token, signature: ast.arguments, returns: ast.expr | None, body: Block
) -> ast.stmt:
    node_type = ast.AsyncFunctionDef if is_async else ast.FunctionDef
    return node_type(name.text, signature, body, [], returns, None, **_newer_fields())


def class_definition(name: Token, given: Arguments | None, body: Block) -> ast.ClassDef:
    bases, keywords = given or ([], [])
    return ast.ClassDef(name.text, bases, keywords, body, [], **_newer_fields())


def _newer_fields() -> dict[str, Any]:
    return {"type_params": []} if sys.version_info >= (3, 12) else {}


def decorated(*parts: Any) -> ast.stmt:
    *decorators, definition = parts
    definition.decorator_list = decorators
    return definition  # type: ignore[no-any-return]


# Patterns


def match_statement(subject: ast.expr, *cases: ast.match_case) -> ast.Match:
    return ast.Match(subject, list(cases))


def case(pattern: ast.pattern, guard: ast.expr | None, body: Block) -> ast.match_case:
    return ast.match_case(pattern, guard, body)


def as_pattern(pattern: ast.pattern, name: Token) -> ast.MatchAs:
    return ast.MatchAs(pattern, _capture(name))


def or_pattern(*alternatives: ast.pattern) -> ast.MatchOr:
    return ast.MatchOr(list(alternatives))


def literal_pattern(literal: ast.expr) -> ast.pattern:
    if isinstance(literal, ast.Constant) and (literal.value is None or isinstance(literal.value, bool)):
        return ast.MatchSingleton(literal.value)
    return ast.MatchValue(literal)


def complex_literal(real: ast.Constant | ast.UnaryOp, operator: Token, imaginary: ast.Constant) -> ast.BinOp:
    magnitude: Any = real.operand if isinstance(real, ast.UnaryOp) else real
    if isinstance(magnitude.value, complex) or not isinstance(imaginary.value, complex):
        raise Refusal("a pattern cannot do arithmetic", help="write the result, or test it in an `if` guard")
    return ast.BinOp(real, OPERATORS[operator.kind], imaginary)


def path_pattern(path: ast.expr) -> ast.pattern:
    if isinstance(path, ast.Name):
        return ast.MatchAs(None, None if path.id == "_" else path.id)
    return ast.MatchValue(path)


def sequence_pattern(*patterns: ast.pattern) -> ast.MatchSequence:
    return ast.MatchSequence(list(patterns))


def star_pattern(name: Token) -> ast.MatchStar:
    return ast.MatchStar(None if name.text == "_" else name.text)


def mapping_pattern(*entries: Token | tuple[ast.expr, ast.pattern]) -> ast.MatchMapping:
    mapping = ast.MatchMapping([], [], None)
    for entry in entries:
        if mapping.rest:
            raise Refusal(f"`**{mapping.rest}` must come last in a pattern")
        if isinstance(entry, Token):
            mapping.rest = _capture(entry)
        else:
            mapping.keys.append(entry[0])
            mapping.patterns.append(entry[1])
    return mapping


def class_pattern(path: ast.expr, *given: ast.pattern | tuple[Token, ast.pattern]) -> ast.MatchClass:
    pattern = ast.MatchClass(path, [], [], [])
    for argument in given:
        if isinstance(argument, tuple):
            pattern.kwd_attrs.append(argument[0].text)
            pattern.kwd_patterns.append(argument[1])
        elif pattern.kwd_attrs:
            raise Refusal("a positional pattern follows a keyword pattern", at=argument, help="move it before them")
        else:
            pattern.patterns.append(argument)
    return pattern


def _capture(name: Token) -> str:
    if name.text == "_":
        raise Refusal("`_` cannot capture a value", at=name, help="use another name, or leave this part out")
    return name.text
