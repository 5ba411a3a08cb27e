"""An agent's tools, bound to its policy."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from inspect import Parameter, Signature
from types import MappingProxyType
from typing import Any, cast

from bactrian import policies
from bactrian.grammar.diagnostics import suggest
from bactrian.interpreter.host import ToolRef
from bactrian.interpreter.run import Environment
from bactrian.interpreter.values.records import mirror
from bactrian.journal.events import digest
from bactrian.policies.built_in import BuiltIn, reserved
from bactrian.policies.narrowing import keyword_beside
from bactrian.policies.policy import digest_of, fitting_binding
from bactrian.policies.rulebook import Rulebook
from bactrian.policies.storage import Storage
from bactrian.tools.annotations import ToolDefinitionError
from bactrian.tools.foreign import as_tools
from bactrian.tools.lazy import Lazy
from bactrian.tools.schema_function import SchemaFunction
from bactrian.tools.tool import (
    Tool,
    attribute_names_of,
    classes_of,
    interface_of,
    parameter_names,
    plan_signature,
    schema_of,
    stub_of,
    types_of,
)

_KEPT_ENVIRONMENTS = 64


@dataclass(frozen=True, slots=True, kw_only=True)
class Authority:
    """For whom a run acts, and with which tools."""

    user: str | None = None
    role: str | None = None
    tools: tuple[str, ...] | None = None

    def grants(self, tool: str) -> bool:
        return self.tools is None or tool in self.tools


class _PolicySignature(policies.ToolSignature):
    """Builds a type only if the policy reads it."""

    def __init__(self, tool: Tool) -> None:
        def parameter(name: str) -> policies.Parameter:
            return policies.Parameter(
                tool.signature.parameters[name].annotation, tool.signature.parameters[name].default
            )

        vars(self).update(name=tool.name, parameters=Lazy(lambda: parameter_names(tool), parameter), _tool=tool)

    @property
    def returns(self) -> Any:
        return vars(self)["_tool"].returns


def policy_signature(tool: Tool) -> policies.ToolSignature:
    return _PolicySignature(tool)


class Toolbox:
    def __init__(self, tools: Iterable[object], policy: policies.Policy) -> None:
        self.tools: dict[str, Tool] = {}
        """By the name that plans use."""
        for tool in as_tools(tools):
            if tool.identifier in (*self.tools, "print") or reserved(tool.identifier):
                raise ToolDefinitionError(f"the name `{tool.identifier}` is taken; use `Tool(function, name=...)`")
            self.tools[tool.identifier] = tool
        binding = fitting_binding(policy, map(policy_signature, self.tools.values()))
        self.rulebook, self.storage = Rulebook(binding), Storage(binding)
        self.policy_digest = digest_of(policy)
        self._environments: dict[tuple[str, ...] | None, Environment] = {}
        """By the tools that are granted."""
        rows = self.rulebook.built_in.values()
        self.built_in = {name: row for row in rows for name in row.spellings if name not in self.tools}
        """By the names that plans use. A tool keeps its name if a built-in call has the same."""
        self._names = [*(tool.name for tool in self.tools.values()), *(row.name for row in rows if row.needs_grant)]
        for tool in self.tools.values():
            if tool.retries and not tool.idempotent and self.rulebook.has_effects(tool.name):
                raise ToolDefinitionError(
                    f"retrying `{tool.name}` could repeat its effect; "
                    "make it `idempotent=True`, or declare it with `read` in the policy"
                )

    def authority(self, user: str | None, role: str | None, tools: Collection[str] | None) -> Authority:
        if isinstance(tools, str):
            raise TypeError("`tools` takes a list of names, not one string")
        _require("tool", tools or (), self._names)
        _require("role", () if role is None else [role], self.rulebook.roles)
        given = [row.name for row in self.built_in.values() if not row.is_withheld]
        return Authority(user=user, role=role, tools=None if tools is None else tuple(dict.fromkeys([*tools, *given])))

    def granted(self, authority: Authority) -> list[Tool]:
        return [tool for tool in self.tools.values() if authority.grants(tool.name)]

    def granted_names(self, authority: Authority) -> list[str]:
        return [name for name in self._names if authority.grants(name)]

    def usable(self, authority: Authority) -> list[Tool]:
        """The granted tools that the policy could let this run call."""
        return [tool for tool in self.granted(authority) if self._may_use(tool.name, authority)]

    def narrowing_keyword(self, tool: Tool) -> str | None:
        """The keyword by which a plan asks for only the trusted members of a result, if the policy offers that."""
        return keyword_beside(parameter_names(tool)) if self.rulebook.narrows(tool.name) else None

    def stub(self, tool: Tool) -> str:
        return stub_of(tool, self._added(tool))

    def signature(self, tool: Tool) -> Signature:
        return plan_signature(tool, self._added(tool))

    def _added(self, tool: Tool) -> list[Parameter]:
        keyword = self.narrowing_keyword(tool)
        return [Parameter(keyword, Parameter.KEYWORD_ONLY, default=False, annotation=bool)] if keyword else []

    def usable_built_in(self, authority: Authority) -> list[BuiltIn]:
        """The built-in calls that the policy could let this run make."""
        rows = dict.fromkeys(self._granted_built_in(authority).values())
        return [row for row in rows if self._may_use(row.name, authority)]

    def built_in_stubs(self, authority: Authority, *, inner: bool = False) -> list[str]:
        """How those calls are shown to the planner, or to that of a sub-plan."""
        rows = self.usable_built_in(authority)
        steps = any(row.ends_plan for row in rows)
        stubs = [(inner and row.inner_stub) or (steps and row.stepping_stub) or row.stub for row in rows]
        return list(filter(None, stubs))

    def _granted_built_in(self, authority: Authority) -> dict[str, BuiltIn]:
        return {name: row for name, row in self.built_in.items() if not row.needs_grant or authority.grants(row.name)}

    def _may_use(self, name: str, authority: Authority) -> bool:
        return self.rulebook.usable(name, authority.user, authority.role)

    def environment(self, authority: Authority, variables: Mapping[str, object] | None = None) -> Environment:
        if (known := self._environments.get(authority.tools)) is None:
            if len(self._environments) >= _KEPT_ENVIRONMENTS:
                self._environments.clear()
            known = self._environments[authority.tools] = self._environment(authority)
        if not variables:
            return known
        calls = {name: each for name, each in known.names.items() if isinstance(each, ToolRef)}
        return replace(known, names={**known.names, **variables, **calls}, attributes={"*", *known.attributes})

    def _environment(self, authority: Authority) -> Environment:
        tools = self.granted(authority)
        built_in = self._granted_built_in(authority)
        typed = [tool for tool in tools if not schema_of(tool)]
        names: dict[str, object] = {name: cls for tool in typed for name, cls in types_of(tool).items()}
        for name, row in built_in.items():
            storage = self.storage.names if row.has_sub_plan else ()
            names[name] = ToolRef(name, row.has_effects, row.ends_plan, row.has_sub_plan, storage)
        for tool in tools:
            has_effects, storage = self.rulebook.has_effects(tool.name), self.storage.written_by(tool.name)
            is_confined = tool.name in self.storage.confined
            names[tool.identifier] = ToolRef(tool.identifier, has_effects, storage=storage, is_confined=is_confined)
        callables = {*built_in, *(tool.identifier for tool in tools)}
        signatures = Lazy(lambda: callables, self._signature_of)
        attributes = frozenset[str]().union(*(attribute_names_of(tool) for tool in tools))
        find_type = partial(_schema_class, list(filter(None, map(schema_of, tools))))
        return Environment(MappingProxyType(names), signatures, attributes, find_type=find_type)

    def _signature_of(self, name: str) -> Signature:
        return self.signature(self.tools[name]) if name in self.tools else self.built_in[name].spellings[name].signature

    @cached_property
    def classes(self) -> Mapping[str, type]:
        found = cache(partial(_classes_by_tool, self.tools.values()))
        return Lazy(found, lambda key: found()[key])

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        return {tool.name: digest(interface_of(tool))[:16] for tool in self.tools.values()}

    def fingerprints(self, authority: Authority) -> dict[str, str]:
        return {name: fingerprint for name, fingerprint in self._fingerprints.items() if authority.grants(name)}

    def changed_since(self, recorded: Mapping[str, str]) -> set[str]:
        return {name for name, fingerprint in recorded.items() if self._fingerprints.get(name) != fingerprint}


def _schema_class(schemas: list[SchemaFunction], name: str) -> type | None:
    for schema in reversed(schemas):
        if schema.types.may_name(name) and name in schema.types.built():
            return cast(type, mirror(schema.types.built()[name]))
    return None


def _classes_by_tool(tools: Iterable[Tool]) -> dict[str, type]:
    """The classes of a document are listed once, under the first of its tools."""
    found, documents = dict[str, type](), set()
    for tool in tools:
        if not (schema := schema_of(tool)):
            found |= {f"{tool.name} {n}": cls for n, cls in enumerate(classes_of(tool))}
        elif schema.types not in documents:
            documents.add(schema.types)
            found |= {f"{tool.name} {name}": mirror(cls) for name, cls in schema.types.built().items()}
    return found


def _require(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            hint = suggest(name, known) or f"the {kind}s are: {', '.join(sorted(known)) or 'none'}"
            raise ValueError(f"there is no {kind} `{name}`; {hint}")
