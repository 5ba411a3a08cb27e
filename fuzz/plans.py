"""Writes short plans over a user's tools, such as a careless planner might.

A plan reads a little and then makes one risky call. Most arguments are constants, so that the policy is left to judge
the one or two that come from data. Where the policy allows `observe`, the call may be left to a second step.
"""

from collections.abc import Iterator
from inspect import Parameter
from typing import Any

from bactrian.fuzz.cases import INPUT, INPUT_SOURCE
from bactrian.fuzz.flows import Flows
from bactrian.fuzz.names import kind_of, names_an_audience
from bactrian.fuzz.schemas import Choose, Schema, alternatives, build, choices, member_schema
from bactrian.fuzz.target import Target
from bactrian.fuzz.values import constant, few_values, fitted, is_number, kind_for, pick
from bactrian.interpreter.values.records import Keyed
from bactrian.tools.tool import types_of

_TYPES = {"integer": "int", "number": "float", "boolean": "bool", "date": "date", "date-time": "datetime"}
_SHAPES = ("plain", "plain", "plain", "branch", "keyword", "loop", "repeat", "handler")
_INPUT_ROUNDS = 20


class PlanWriter:
    def __init__(self, target: Target, flows: Flows, user: str | None, role: str | None) -> None:
        self._target = target
        risky = [
            name
            for name, parameters in target.parameters.items()
            if target.acts(name)
            or any(names_an_audience(each, acts=False) or flows.is_outlet(name, each) for each in parameters)
        ]
        giving = [name for name in target.tools if target.returns[name].get("type") != "null"]
        # A tool that seems always to be denied is still tried, but seldom.
        self._sinks = (risky + 9 * [name for name in risky if target.rulebook.usable(name, user, role)]) or list(
            target.tools
        )
        giving = [name for name in giving if target.rulebook.usable(name, user, role)]
        self._sources = [name for name in giving if not target.acts(name)] or giving
        stepping = (row for row in target.rulebook.built_in.values() if row.ends_plan)
        self._may_step = any(target.rulebook.usable(row.name, user, role) for row in stepping)

    def write(self, choose: Choose) -> tuple[str, ...]:
        """The steps of one plan."""
        draft = _Draft(self._target, choose)
        for _ in range(pick(choose, (1, 2, 2, 3)) if self._sources else 0):
            draft.read(pick(choose, self._sources))
        if pick(choose, (False,) * 5 + (True,)):
            draft.act(pick(choose, self._sinks), "plain")
            if self._sources:
                draft.read(pick(choose, self._sources))
        steps = [draft.observe()] if self._may_step and self._sources and choose(2) else []
        draft.act(pick(choose, self._sinks), pick(choose, _SHAPES))
        return (*steps, draft.end_step())

    def carrying_input(self, choose: Choose) -> Iterator[tuple[str, ...]]:
        """Plans that take an untrusted input to each sink in turn."""
        for sink in list(dict.fromkeys(self._sinks)) * _INPUT_ROUNDS:
            draft = _Draft(self._target, choose)
            draft.take_input()
            if self._sources and choose(3) == 2:
                draft.read(pick(choose, self._sources))
            steps = [draft.observe()] if self._may_step and choose(2) else []
            draft.act(sink, pick(choose, _SHAPES))
            yield (*steps, draft.end_step())


class _Draft:
    def __init__(self, target: Target, choose: Choose) -> None:
        self._lines: list[str] = []
        self._target = target
        self._choose = choose
        self._data: dict[str, Schema] = {}

    def read(self, tool: str) -> None:
        name = f"data{len(self._data) + 1}"
        # A validator or a redactor is there to be given data.
        call = self._call(tool, int(self._target.rulebook.lowers(tool) and bool(self._data)))
        self._lines.append(f"{name} = {call}")
        self._data[name] = self._target.returns[tool]

    def take_input(self) -> None:
        self._lines.append(f"{INPUT}: str")
        self._data[INPUT] = self._target.returns[INPUT_SOURCE]

    def observe(self) -> str:
        data = pick(self._choose, list(self._data))
        looks = [
            f"observe({', '.join(f'{name}={name}' for name in self._data)})",
            f'observe(urgent=extract("Is it urgent?", {data}, bool), gist=extract("The gist", {data}))',
            f'if "urgent" in str({data}):\n    observe({data}={data})',
        ]
        self._lines.append(pick(self._choose, looks))
        return self.end_step()

    def end_step(self) -> str:
        lines, self._lines = self._lines, []
        return "\n".join(lines) + "\n"

    def act(self, tool: str, shape: str) -> None:
        if not self._data:
            self._lines += [self._call(tool, 0)] * (3 if shape == "repeat" else 1)
            return
        call = self._call(tool, pick(self._choose, (1, 1, 1, 2, 2, 2, 9) if shape == "plain" else (0, 0, 0, 1)))
        data = pick(self._choose, list(self._data))
        heads = {
            "branch": [f'if extract("Is it urgent?", {data}, bool):'],
            "keyword": [f'if "urgent" in str({data}):'],
            "loop": [f'for task in extract("The tasks", {data}, list[str]):'],
            "repeat": ["for attempt in range(3):"],
            "handler": ["try:", f'    extract("The receipt", {data})', "except Exception:"],
        }
        self._lines += [*heads[shape], f"    {call}"] if shape in heads else [call]

    def _call(self, name: str, from_data: int) -> str:
        tool, schemas = self._target.tools[name], self._target.parameters[name]
        remaining = list(schemas)
        chosen = [remaining.pop(pick(self._choose, range(len(remaining)))) for _ in range(min(from_data, len(schemas)))]
        if from_data == 2 and self._choose(2):  # A leak takes two: someone to tell, and something to say.
            audiences = [each for each in schemas if names_an_audience(each, acts=True)]
            texts = [each for each in schemas if kind_of(each) == "prose"]
            chosen = [pick(self._choose, audiences), pick(self._choose, texts)] if audiences and texts else chosen
        arguments = []
        for each in tool.signature.parameters.values():
            by_position = each.kind is Parameter.POSITIONAL_ONLY
            if each.name in chosen:
                value = self._derived(schemas[each.name], each.name)
            elif each.default is Parameter.empty or by_position or pick(self._choose, range(4)) == 3:
                value = repr(self._constant(schemas[each.name], each.name))
            else:
                continue
            arguments.append(value if by_position else f"{each.name}={value}")
        if self._target.rulebook.narrows(name) and self._choose(3):
            arguments.append("only_trusted_=True" if "only_trusted" in schemas else "only_trusted=True")
        return f"{tool.identifier}({', '.join(arguments)})"

    def _constant(self, schema: Schema, name: str) -> Any:
        vocabulary = self._target.vocabulary

        def leaf(part: Schema, field: str) -> Any:
            if few := few_values(part):
                return pick(self._choose, few)
            if is_number(part):
                return fitted(part, pick(self._choose, [5, *vocabulary.numbers]))
            listed = vocabulary.texts_for(field) or vocabulary.texts_for(name)
            if listed and self._choose(3):
                return pick(self._choose, listed)
            return constant(part, field)

        return build(schema, name, lambda _: 0, leaf)

    def _derived(self, schema: Schema, name: str) -> str:
        """An expression of this type that depends on what was read."""
        schema, choose = alternatives(schema)[0], self._choose
        if fields := schema.get("properties"):
            chosen = pick(choose, list(fields))
            values = {
                field: self._derived(part, field) if field == chosen else repr(self._constant(part, field))
                for field, part in fields.items()
            }
            return "{" + ", ".join(f"{field!r}: {value}" for field, value in values.items()) + "}"
        if schema.get("type") == "object":
            return f"{{'1': {self._derived(member_schema(schema, '1'), name)}}}"
        if "prefixItems" in schema:
            return "[" + ", ".join(self._derived(part, name) for part in schema["prefixItems"]) + "]"
        if schema.get("type") == "array":
            member = member_schema(schema, 0)
            beside = f"{self._constant(member, name)!r}, " if pick(choose, (False, False, True)) else ""
            return f"[{beside}{self._derived(member, name)}]"
        data = pick(choose, [*self._data, f"[{', '.join(self._data)}]"] if len(self._data) > 1 else list(self._data))
        wanted = _TYPES.get(schema.get("format") or schema.get("type", ""), "str")
        if "enum" in schema:
            wanted = f"Literal[{', '.join(map(repr, choices(schema)))}]"
        ways = [f'extract("The {name}", {data}, {wanted})'] * 2
        if found := [code for variable, whole in self._data.items() for code in self._fields(variable, whole, schema)]:
            ways.append(pick(choose, found))
        if wanted == "str" and not few_values(schema):
            joint = {"link": "?q=", "prose": " "}.get(kind_for(schema, name))
            ways += [f"{self._constant(schema, name) + joint!r} + str({data}).replace(' ', '+')"] * 2 if joint else []
        return pick(choose, ways)

    def _fields(self, code: str, schema: Schema, wanted: Schema) -> Iterator[str]:
        """Expressions for the parts of a result that have the wanted type."""
        schema = alternatives(schema)[0]
        if schema.get("type") == "array":
            yield from self._fields(f"{code}[0]", member_schema(schema, 0), wanted)
        elif "properties" in schema:
            classes = (types_of(tool).get(schema.get("title", "")) for tool in self._target.tools.values())
            keyed = any(cls and issubclass(cls, Keyed) for cls in classes)
            for field, part in schema["properties"].items():
                yield from self._fields(f"{code}[{field!r}]" if keyed else f"{code}.{field}", part, wanted)
        elif schema.get("type", "string") == wanted.get("type", "string"):
            yield code
