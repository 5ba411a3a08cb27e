"""Builders for the expressions of plan.lark. Each public function is named after the rule or alias that it builds."""

import ast
import re
from typing import Any, NamedTuple, TypeAlias

from bactrian.grammar.plan_tokens import Placed, Refusal, Token, place

LOAD, STORE, DELETE = ast.Load(), ast.Store(), ast.Del()
OPERATORS: dict[str, ast.operator] = {
    "+": ast.Add(),
    "-": ast.Sub(),
    "*": ast.Mult(),
    "/": ast.Div(),
    "//": ast.FloorDiv(),
    "%": ast.Mod(),
    "**": ast.Pow(),
    "@": ast.MatMult(),
    "&": ast.BitAnd(),
    "|": ast.BitOr(),
    "^": ast.BitXor(),
    "<<": ast.LShift(),
    ">>": ast.RShift(),
}
_PREFIXES: dict[str, ast.unaryop] = {"+": ast.UAdd(), "-": ast.USub(), "~": ast.Invert(), "not": ast.Not()}
_COMPARATORS: dict[str, ast.cmpop] = {
    "==": ast.Eq(),
    "!=": ast.NotEq(),
    "<": ast.Lt(),
    "<=": ast.LtE(),
    ">": ast.Gt(),
    ">=": ast.GtE(),
    "in": ast.In(),
    "not in": ast.NotIn(),
    "is": ast.Is(),
    "is not": ast.IsNot(),
}
_SINGLETONS = {"True": True, "False": False, "None": None}
_NOUNS = {
    ast.Call: "a function call",
    ast.Constant: "a literal",
    ast.JoinedStr: "a literal",
    ast.Compare: "a comparison",
    ast.Starred: "a starred name",
}

Arguments: TypeAlias = tuple[list[ast.expr], list[ast.keyword]]


class Parameter(NamedTuple):
    """An item of a parameter list, before the list has been sorted into kinds."""

    mark: str  # "", "*", "**" or "/"
    name: ast.arg | None
    default: ast.expr | None
    at: Placed


def as_target(node: ast.expr, context: ast.expr_context = STORE) -> ast.expr:
    """Turn what was parsed as an expression into something to assign to or delete."""
    if isinstance(node, ast.Tuple | ast.List):
        for element in node.elts:
            as_target(element, context)
    elif isinstance(node, ast.Starred) and context is STORE:
        as_target(node.value)
    elif not isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        verb = "assign to" if context is STORE else "delete"
        help = "a target is a name, an attribute or an item, such as `x`, `x.y` or `x[0]`; to compare, write `==`"
        raise Refusal(f"cannot {verb} {_NOUNS.get(type(node), 'this expression')}", at=node, help=help)
    node.ctx = context
    return node


# Atoms


def name(token: Token) -> ast.Name:
    return place(ast.Name(token.text, LOAD), token)


def number(token: Token) -> ast.Constant:
    text = token.text.lower()
    try:
        if text.endswith("j"):
            return ast.Constant(complex(0, float(text[:-1])), None)
        is_float = not text.startswith("0x") and ("." in text or "e" in text)
        return ast.Constant(float(text) if is_float else int(text, 0), None)
    except ValueError:
        if re.fullmatch("0[0-9_]*[0-9]", text):
            raise Refusal("an integer cannot start with 0", help="drop the zero, or make it a string") from None
        if text.isdecimal():
            raise Refusal("this integer has too many digits", help="make it a string") from None
        raise Refusal("invalid number", help="a name cannot start with a digit, and text needs quotes") from None


def singleton(token: Token) -> ast.Constant:
    return ast.Constant(_SINGLETONS[token.kind], None)


def ellipsis() -> ast.Constant:
    return ast.Constant(..., None)


def tuple_display(*elements: ast.expr) -> ast.Tuple:
    return ast.Tuple(list(elements), LOAD)


def list_display(*elements: ast.expr) -> ast.List:
    return ast.List(list(elements), LOAD)


def set_display(*elements: ast.expr) -> ast.Set:
    return ast.Set(list(elements))


def dict_display(*entries: tuple[ast.expr | None, ast.expr]) -> ast.Dict:
    return ast.Dict([key for key, _ in entries], [value for _, value in entries])


def pair(key: object, value: object) -> tuple[object, object]:
    return key, value


def unpacked_entry(value: ast.expr) -> tuple[None, ast.expr]:
    return None, value


def starred(value: ast.expr) -> ast.Starred:
    return ast.Starred(value, LOAD)


# Comprehensions


def generator(element: ast.expr, *clauses: ast.comprehension) -> ast.GeneratorExp:
    return ast.GeneratorExp(element, list(clauses))


def list_comprehension(element: ast.expr, *clauses: ast.comprehension) -> ast.ListComp:
    return ast.ListComp(element, list(clauses))


def set_comprehension(element: ast.expr, *clauses: ast.comprehension) -> ast.SetComp:
    return ast.SetComp(element, list(clauses))


def dict_comprehension(key: ast.expr, value: ast.expr, *clauses: ast.comprehension) -> ast.DictComp:
    return ast.DictComp(key, value, list(clauses))


def for_clause(is_async: Token | None, target: ast.expr, iterable: ast.expr, *tests: ast.expr) -> ast.comprehension:
    return ast.comprehension(as_target(target), iterable, list(tests), int(is_async is not None))


# Operators


def walrus(target: Token, value: ast.expr) -> ast.NamedExpr:
    return ast.NamedExpr(place(ast.Name(target.text, STORE), target), value)


def conditional(body: ast.expr, test: ast.expr, otherwise: ast.expr) -> ast.IfExp:
    return ast.IfExp(test, body, otherwise)


def disjunction(*operands: ast.expr) -> ast.BoolOp:
    return ast.BoolOp(ast.Or(), list(operands))


def conjunction(*operands: ast.expr) -> ast.BoolOp:
    return ast.BoolOp(ast.And(), list(operands))


def comparison(left: ast.expr, *rest: Any) -> ast.Compare:
    return ast.Compare(left, list(rest[0::2]), list(rest[1::2]))


def comparator(*words: Token) -> ast.cmpop:
    return _COMPARATORS[" ".join([word.kind for word in words])]


def binary(left: ast.expr, operator: Token, right: ast.expr) -> ast.BinOp:
    return ast.BinOp(left, OPERATORS[operator.kind], right)


def unary(operator: Token, operand: ast.expr) -> ast.UnaryOp:
    return ast.UnaryOp(_PREFIXES[operator.kind], operand)


def await_expression(value: ast.expr) -> ast.Await:
    return ast.Await(value)


def yield_expression(value: ast.expr | None) -> ast.Yield:
    return ast.Yield(value)


def yield_from(value: ast.expr) -> ast.YieldFrom:
    return ast.YieldFrom(value)


# Attributes, items and calls


def attribute(value: ast.expr, member: Token) -> ast.Attribute:
    return ast.Attribute(value, member.text, LOAD)


def subscript(value: ast.expr, index: ast.expr) -> ast.Subscript:
    return ast.Subscript(value, index, LOAD)


def slice_expression(lower: ast.expr | None, upper: ast.expr | None, step: ast.expr | None) -> ast.Slice:
    return ast.Slice(lower, upper, step)


def call(function: ast.expr, given: Arguments) -> ast.Call:
    return ast.Call(function, *given)


def call_with_generator(function: ast.expr, argument: ast.expr) -> ast.Call:
    return ast.Call(function, [argument], [])


def keyword(key: Token, value: ast.expr) -> ast.keyword:
    return ast.keyword(key.text, value)


def unpacked_keywords(value: ast.expr) -> ast.keyword:
    return ast.keyword(None, value)


def arguments(*given: ast.expr | ast.keyword) -> Arguments:
    positional: list[ast.expr] = []
    keywords: list[ast.keyword] = []
    after_unpacking = False
    for argument in given:
        if isinstance(argument, ast.keyword):
            keywords.append(argument)
            after_unpacking |= argument.arg is None
        elif after_unpacking or (keywords and not isinstance(argument, ast.Starred)):
            help = "move it before the keyword arguments, or pass it by name"
            raise Refusal("a positional argument follows a keyword argument", at=argument, help=help)
        else:
            positional.append(argument)
    return positional, keywords


# Functions


def lambda_expression(signature: ast.arguments, body: ast.expr) -> ast.Lambda:
    return ast.Lambda(signature, body)


def parameter_name(token: Token, annotation: ast.expr | None = None) -> ast.arg:
    return ast.arg(token.text, annotation, None)


def parameter(first: Token | ast.arg, *rest: Any) -> Parameter:
    if isinstance(first, ast.arg):
        return Parameter("", first, rest[-1], at=first)
    return Parameter(first.kind, rest[0] if rest else None, None, at=first)


def parameters(*items: Parameter) -> ast.arguments:
    signature = ast.arguments([], [], None, [], [], None, [])
    star: Parameter | None = None
    for item in items:
        if signature.kwarg:
            raise Refusal("no parameter can follow the `**` parameter", at=item.at, help="move `**` to the end")
        if item.mark == "/":
            if star or signature.posonlyargs or not signature.args:
                raise Refusal("`/` can appear once, after a parameter and before `*`", at=item.at)
            signature.posonlyargs, signature.args = signature.args, []
        elif item.mark == "*":
            if star:
                raise Refusal("`*` can appear only once among the parameters", at=item.at)
            star, signature.vararg = item, item.name
        elif item.mark == "**":
            signature.kwarg = item.name
        else:
            _add_parameter(signature, item, keyword_only=star is not None)
    if star and not (signature.vararg or signature.kwonlyargs):
        raise Refusal("a bare `*` must be followed by a named parameter", at=star.at, help="delete the `*`")
    return signature


def _add_parameter(signature: ast.arguments, item: Parameter, *, keyword_only: bool) -> None:
    assert item.name
    if keyword_only:
        signature.kwonlyargs.append(item.name)
        signature.kw_defaults.append(item.default)
        return
    signature.args.append(item.name)
    if item.default:
        signature.defaults.append(item.default)
    elif signature.defaults:
        help = "move it before the parameters that have defaults"
        raise Refusal("a parameter without a default follows one with a default", at=item.at, help=help)
