"""The typed inputs of a saved plan: the annotated names at its top, such as `city: str` or `days: int = 3`."""

import ast
import json
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

from bactrian.grammar.diagnostics import Diagnostic, diagnostic_at, suggest
from bactrian.interpreter.library.entry import Entry, Result
from bactrian.interpreter.values.annotations import host_type
from bactrian.interpreter.values.to_host import adapter, clone

READER = "<input>"


def _read(name: str, form: Any, given: str) -> Any:
    from pydantic import ValidationError

    try:
        return clone(adapter(host_type(form)).validate_json(given))
    except ValidationError as error:
        raise ValueError(f"the input `{name}` does not fit its type: {error.errors()[0]['msg']}") from None


READ_INPUT = Entry("input", _read, Result.NEW)


def _is_heading(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_docstring or isinstance(statement, ast.Import | ast.ImportFrom | ast.ClassDef | ast.AnnAssign)


def bind_inputs(tree: ast.Module, source: str, inputs: Mapping[str, Any]) -> list[Diagnostic]:
    """Make each declaration assign its input, a JSON value. Returns what is missing or left over."""
    declared = {
        statement.target.id: statement
        for statement in takewhile(_is_heading, tree.body)
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
    }
    problems = [
        Diagnostic(
            message=f"the plan has no input `{name}`",
            help=suggest(name, declared) or f"declare it at the top of the plan, as in `{name}: str`",
        )
        for name in inputs
        if name not in declared
    ]
    for name, statement in declared.items():
        if name in inputs:
            arguments = [ast.Constant(name), statement.annotation, ast.Constant(json.dumps(inputs[name]))]
            statement.value = ast.copy_location(ast.Call(ast.Name(READER, ast.Load()), arguments, []), statement)
        elif statement.value is None and _is_only_read(tree, name):
            problems.append(diagnostic_at(statement, source, f"the input `{name}` was not given"))
    return problems


def _is_only_read(tree: ast.Module, name: str) -> bool:
    uses = [type(node.ctx) for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == name]
    return ast.Load in uses and uses.count(ast.Store) == 1
