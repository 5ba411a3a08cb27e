"""Reads `--input NAME=VALUE`."""

import ast
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from bactrian.cli.errors import SetupError
from bactrian.grammar import parse_plan
from bactrian.grammar.errors import PlanSyntaxError


def read_inputs(pairs: list[str] | None, source: str) -> dict[str, Any]:
    """A value is JSON if it can be read so, unless the plan declares it as text: `zip=12345` stays a `str`."""
    inputs: dict[str, Any] = {}
    texts = set(_text_inputs(source)) if pairs else set()
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals or not name.isidentifier():
            raise SetupError(f"`--input {pair}` is not NAME=VALUE")
        if name in inputs:
            raise SetupError(f"the input `{name}` is given twice")
        inputs[name] = value
        if name not in texts:
            with suppress(ValueError, RecursionError):
                inputs[name] = json.loads(value)
    return inputs


def _text_inputs(source: str) -> Iterator[str]:
    with suppress(PlanSyntaxError):  # The check reports it.
        for statement in parse_plan(source).body:
            match statement:
                case ast.AnnAssign(ast.Name(name), annotation) if _is_text(annotation):
                    yield name


def _is_text(annotation: ast.expr) -> bool:
    match annotation:
        case ast.Name("str"):
            return True
        case ast.BinOp(left, ast.BitOr(), right):
            return _is_text(left) or _is_text(right)
        case ast.Subscript(ast.Name("Optional"), inner):
            return _is_text(inner)
        case ast.Subscript(ast.Name("Literal"), choices):
            return all(isinstance(each.value, str) for each in ast.walk(choices) if isinstance(each, ast.Constant))
    return False
