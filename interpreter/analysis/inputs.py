"""The inputs of a plan that the host gave. Annotated names at its top, such as `days: int = 3`, give them types."""

import ast
import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

from bactrian.grammar import parse_plan
from bactrian.grammar.diagnostics import Diagnostic, diagnostic_at, suggest
from bactrian.grammar.errors import PlanSyntaxError
from bactrian.interpreter.host import Kept
from bactrian.interpreter.labels import Label
from bactrian.interpreter.library.entry import Entry, Result
from bactrian.interpreter.values.annotations import host_type
from bactrian.interpreter.values.to_host import adapter, clone, export, host_code, to_json

READER = "<input>"


class Input(NamedTuple):
    kept: Kept
    least: Label
    """As much of its label as a forecast may know."""
    must_be_used: bool = False
    """It was given with the plan, so if the plan does not read it, a name is misspelled."""
    is_shadowed: bool = False
    """Its name is that of a tool or a built-in, which is what the plan reads."""


def _read(name: str, form: Any, given: Any) -> Any:
    from pydantic import ValidationError

    validator, as_json = adapter(host_type(form)), to_json(given)
    if as_json != given:  # JSON would lose something, such as bytes.
        with suppress(ValueError, TypeError), host_code():
            return clone(export(given, validator.validate_python))
    try:
        return clone(validator.validate_json(json.dumps(as_json)))
    except ValidationError as error:
        raise ValueError(f"the input `{name}` does not fit its type: {error.errors()[0]['msg']}") from None


READ_INPUT = Entry("input", _read, Result.NEW)


def _is_heading(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_docstring or isinstance(statement, ast.Import | ast.ImportFrom | ast.ClassDef | ast.AnnAssign)


def _declarations(tree: ast.Module) -> dict[str, ast.AnnAssign]:
    return {
        statement.target.id: statement
        for statement in takewhile(_is_heading, tree.body)
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
    }


def declared_in(source: str) -> Collection[str]:
    try:
        return _declarations(parse_plan(source)).keys()
    except PlanSyntaxError:  # The check reports it.
        return ()


def before_declaration(name: str) -> str:
    """The variable that holds a declared input as it was given. No plan can spell it."""
    return f"<input {name}>"


def bind_inputs(tree: ast.Module, source: str, inputs: Mapping[str, Input]) -> list[Diagnostic]:
    """Make each declaration assign its input. `inputs` go by their variables. Returns what is missing or left over."""
    declared = _declarations(tree)
    problems = [
        Diagnostic(
            message=f"the plan has no input `{name}`",
            help=suggest(name, declared) or f"declare it at the top of the plan, as in `{name}: str`",
        )
        for name, given in inputs.items()
        if given.must_be_used and (given.is_shadowed or not _is_read_first(tree, name))
    ]
    for name, statement in declared.items():
        if before_declaration(name) in inputs:
            given = ast.copy_location(ast.Name(before_declaration(name), ast.Load()), statement)
            arguments = [ast.Constant(name), statement.annotation, given]
            statement.value = ast.copy_location(ast.Call(ast.Name(READER, ast.Load()), arguments, []), statement)
        elif statement.value is None and name not in inputs and _is_only_read(tree, name):
            problems.append(diagnostic_at(statement, source, f"the input `{name}` was not given"))
    return problems


def _uses(tree: ast.AST, name: str) -> list[type]:
    return [type(node.ctx) for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == name]


def _is_read_first(tree: ast.Module, name: str) -> bool:
    return ast.Load in next(filter(None, (_uses(statement, name) for statement in tree.body)), [])


def _is_only_read(tree: ast.Module, name: str) -> bool:
    uses = _uses(tree, name)
    return ast.Load in uses and uses.count(ast.Store) == 1
