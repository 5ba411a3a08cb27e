"""Reads `--input NAME=VALUE` and `--untrusted NAME=FILE`."""

import ast
import json
import sys
from collections.abc import Collection, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from bactrian.cli.errors import SetupError
from bactrian.grammar import parse_plan
from bactrian.grammar.errors import PlanSyntaxError
from bactrian.interpreter.limits import Limits
from bactrian.runs.inputs import Untrusted

_BINARY = {".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf", ".bin"}


def read_inputs(pairs: list[str] | None, files: list[str] | None, source: str = "") -> dict[str, Any]:
    """A value is JSON if it can be read so, unless the plan declares it as text: `zip=12345` stays a `str`."""
    inputs: dict[str, Any] = {}
    texts = set(_text_inputs(source)) if pairs else set()
    for pair in pairs or ():
        name, value = _split(pair, inputs, f"`--input {pair}` is not NAME=VALUE")
        inputs[name] = value
        if name not in texts:
            with suppress(ValueError, RecursionError):
                inputs[name] = json.loads(value)
    if sum(pair.partition("=")[2] == "-" for pair in files or ()) > 1:
        raise SetupError("only one input can come from stdin")
    for pair in files or ():
        name, file = _split(pair, inputs, f"`--untrusted {pair}` is not NAME=FILE")
        inputs[name] = _read_untrusted(file)
    return inputs


def _split(pair: str, taken: Collection[str], complaint: str) -> tuple[str, str]:
    name, equals, value = pair.partition("=")
    if not equals or not name.isidentifier():
        raise SetupError(complaint)
    if name in taken:
        raise SetupError(f"the input `{name}` is given twice")
    return name, value


def _read_untrusted(file: str) -> Untrusted:
    """The file's name decides between text and bytes, since the planner is told which, and the content is not ours."""
    try:
        with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as stream:
            content = stream.read(Limits().memory + 1)
    except OSError as error:
        raise SetupError(f"cannot read {file}: {str(error.strerror).lower()}") from None
    if len(content) > Limits().memory:
        raise SetupError(f"{file} is too large for an input")
    if Path(file).suffix.lower() in _BINARY:
        return Untrusted(content)
    try:
        return Untrusted(content.decode(), type=str)
    except UnicodeDecodeError:
        hint = f"to give bytes, use a file whose name ends in one of {', '.join(sorted(_BINARY))}"
        raise SetupError(f"{'stdin' if file == '-' else file} is not UTF-8 text", hint) from None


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
