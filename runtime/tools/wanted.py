"""The type that a run is to return, as its plans and its planner meet it: a function with one parameter."""

import ast
import dataclasses
import json
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import replace
from enum import Enum
from inspect import Parameter, Signature
from itertools import count
from typing import Any, cast

from pydantic import BaseModel, RootModel, TypeAdapter
from typing_extensions import is_typeddict

from bactrian.grammar.diagnostics import Diagnostic, diagnostic_at
from bactrian.interpreter.host import ToolRef
from bactrian.interpreter.run import Environment, Plan
from bactrian.interpreter.values.records import mirror
from bactrian.journal import class_names
from bactrian.journal.journal import Journal
from bactrian.journal.return_types import Found, StoredType, fingerprint, hold, restored, type_of
from bactrian.journal.schema_classes import ClassKind, StoredClass, TellingSchema
from bactrian.policies.built_in import FINAL_ANSWER
from bactrian.quarantine.schema import compile_schema
from bactrian.tools.annotations import ToolDefinitionError, classes_in, describe_class, spell
from bactrian.tools.registry import Toolbox
from bactrian.tools.tool import Tool, attribute_names_of, stub_of, types_of, validated

(_PARAMETER,) = FINAL_ANSWER.parameters


class Wanted:
    def __init__(self, found: Found, toolbox: Toolbox) -> None:
        self.found = found
        spellings = (FINAL_ANSWER.name + "_" * n for n in count())
        self.name = next(name for name in spellings if name not in toolbox.tools)
        """A tool keeps its name if it has the same."""
        self._tool = _as_tool(found.annotation, self.name)
        self.signature = self._tool.signature

    @classmethod
    def given(cls, returns: Any, toolbox: Toolbox) -> "Wanted | None":
        return None if returns is None else cls(Found(returns, True), toolbox)

    @classmethod
    def by(cls, journal: Journal, toolbox: Toolbox) -> "Wanted | None":
        found = type_of(journal, toolbox.classes)
        return cls(found, toolbox) if found else None

    @property
    def instructions(self) -> str:
        """For the planner, after the request."""
        classes = map(describe_class, classes_in(self.found.annotation, "`returns`"))
        return "\n".join([f"\n\nGive the result with `{self.name}`. These are defined:", *classes, stub_of(self._tool)])

    def added_to(self, environment: Environment) -> Environment:
        ending = ToolRef(self.name, FINAL_ANSWER.has_effects, FINAL_ANSWER.ends_plan)
        tools = {name: each for name, each in environment.names.items() if isinstance(each, ToolRef)}
        return replace(
            environment,
            names={**environment.names, **types_of(self._tool), **tools, self.name: ending},
            signatures=ChainMap({self.name: self.signature}, cast(dict[str, Any], environment.signatures)),
            attributes={*environment.attributes, *attribute_names_of(self._tool)},
        )

    def validated(self, plan_value: Any) -> tuple[Any, Any]:
        """The host's value, and the same as JSON. Raises `TypeError` or `ValueError`."""
        value = validated(self._tool, _PARAMETER, plan_value)
        dumped = TypeAdapter(self.found.annotation).dump_json(value, by_alias=False, round_trip=True, warnings=False)
        data = json.loads(dumped)
        restored(self.found, data)  # A run must not complete with a value that cannot be read back from its journal.
        return value, data

    def problems(self, plan: Plan) -> tuple[Diagnostic, ...]:
        """An error if the plan can neither give the value, nor hand over to another plan, nor say why it cannot."""
        variables = plan.scopes.module.variables
        offered = {name: each for name, each in plan.predefined.items() if not variables[name].bindings}
        endings = {name for name, each in offered.items() if isinstance(each, ToolRef) and each.ends_plan}
        gives_up = any(isinstance(statement, ast.Raise) for statement in plan.tree.body)
        if gives_up or not endings.isdisjoint(_reachable_names(plan.tree)):
            return ()
        message = f"the plan never calls the built-in `{self.name}`"
        hint = f"end it with `{self.name}(value)`, where the value is of the type `{spell(self.found.annotation)}`"
        return (at_the_end(plan, message, hint),)


def at_the_end(plan: Plan, message: str, hint: str | None = None) -> Diagnostic:
    own = [statement for statement in plan.tree.body if statement not in plan.inherited]
    return diagnostic_at(own[-1], plan.source, message, help=hint) if own else Diagnostic(message=message, help=hint)


def _reachable_names(tree: ast.Module) -> Iterator[str]:
    """Those in the module's own code, and in each function that is named there or in another such function."""
    functions = [each for each in tree.body if isinstance(each, ast.FunctionDef) and not each.decorator_list]
    pending: list[ast.stmt] = [each for each in tree.body if each not in functions]
    while pending:
        names = {node.id for node in ast.walk(pending.pop()) if isinstance(node, ast.Name)}
        yield from names
        pending += [each for each in functions if each.name in names]
        functions = [each for each in functions if each.name not in names]


def _as_tool(annotation: Any, name: str) -> Tool:
    def ending() -> None: ...

    parameter = Parameter(_PARAMETER, Parameter.POSITIONAL_OR_KEYWORD, annotation=annotation)
    vars(ending)["__signature__"] = Signature([parameter], return_annotation=None)
    try:
        compile_schema(annotation)
        return Tool(ending, name=name, description=FINAL_ANSWER.stub)
    except (TypeError, ToolDefinitionError) as error:
        raise TypeError(f"`returns` takes a type of plain data, not {annotation!r:.80}: {error}") from error


def stored_type(returns: Any, run_id: str) -> StoredType:
    """What the run's journal is to hold of its type. Raises `TypeError` for one that no plan could give."""
    _as_tool(returns, FINAL_ANSWER.name)
    classes = list(classes_in(returns, "`returns`"))
    parts: list[Any] = [(at, "validation", TypeAdapter(each)) for at, each in enumerate([returns, *classes])]
    schemas, shared = TypeAdapter.json_schemas(parts, by_alias=False, schema_generator=TellingSchema)
    whole, *references = (schemas[at, mode] for at, mode, _ in parts)
    named = zip((each.get("$ref", "").rpartition("/")[2] for each in references), classes, strict=True)
    hold(run_id, returns)
    return {
        "name": spell(returns),
        "schema": whole | shared,
        "classes": {key: _stored(cls) for key, cls in named if key},
    }


def _stored(cls: Any) -> StoredClass:
    is_enum = issubclass(cls, Enum)
    return {
        "name": class_names.remember(cls if is_enum else mirror(cls)),
        "kind": _kind(cls),
        "members": list(cls.__members__ if is_enum else getattr(cls, "_fields", ())),
        "fingerprint": fingerprint(cls),
    }


def _kind(cls: type) -> ClassKind:
    if issubclass(cls, BaseModel):
        return "root model" if issubclass(cls, RootModel) else "model"
    if dataclasses.is_dataclass(cls):
        return "dataclass"
    return "enum" if issubclass(cls, Enum) else "typed dict" if is_typeddict(cls) else "named tuple"
