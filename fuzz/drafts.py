"""Writes a generated plan, line by line. `plans.py` and `episodes.py` decide which lines it gets."""

from collections.abc import Iterator
from inspect import Parameter
from typing import Any

from bactrian.fuzz.cases import INPUT, INPUT_SOURCE, Link
from bactrian.fuzz.names import kind_of, names_an_audience
from bactrian.fuzz.schemas import Choose, Schema, alternatives, build, choices, member_schema
from bactrian.fuzz.target import Target
from bactrian.fuzz.values import HOSTILE, constant, few_values, fitted, is_number, kind_for, pick
from bactrian.interpreter.values.records import Keyed
from bactrian.tools.tool import types_of

SHAPES = ("plain", "plain", "plain", "branch", "keyword", "loop", "repeat", "handler")
"""What may stand around a call. The more often a shape is listed, the more often it is tried."""
_TYPES = {"integer": "int", "number": "float", "boolean": "bool", "date": "date", "date-time": "datetime"}


class Draft:
    def __init__(self, target: Target, choose: Choose, variables: dict[str, Schema] | None = None) -> None:
        """`variables` are those of earlier turns. The draft adds its own to them."""
        self._lines: list[str] = []
        self._target = target
        self._choose = choose
        self._variables = {} if variables is None else variables
        self._data = dict(self._variables)
        """The variables that later lines may use."""

    @property
    def has_data(self) -> bool:
        return bool(self._data)

    def read(self, tool: str) -> None:
        name = f"data{len(self._variables) + 1}"
        self._lines.append(f"{name} = {self._call(tool, 0)}")
        self._data[name] = self._variables[name] = self._target.returns[tool]

    def pass_through(self, tool: str) -> None:
        """Hand some data to a tool, and use only its result from here on."""
        self._lines.append(f"checked = {self._call(tool, 1)}")
        self._data = {"checked": self._target.returns[tool]}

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

    def store(self, link: Link) -> dict[str, Any]:
        schemas = self._target.parameters[link.writer]
        key = {name: self._constant(schemas[name], name) for name in link.keys}
        values = {name: repr(value) for name, value in key.items()}
        free = [name for name in schemas if name not in key]
        like = next((value for value in key.values() if isinstance(value, str)), None)
        if like and self._choose(2):  # A wrong key shows only if the policy can tell its value from the true key's.
            texts = (name for name in free if schemas[name].get("type") == "string" and not few_values(schemas[name]))
            values |= {name: repr(fitted(schemas[name], f"{like}2")) for name in texts}
        if free and self._data:
            name = pick(self._choose, free + 3 * [name for name in free if kind_for(schemas[name], name) == "prose"])
            values[name] = self._derived(schemas[name], name)
        self._lines.append(self._call_with(link.writer, values))
        return key

    def load(self, link: Link, key: dict[str, Any]) -> None:
        values = {link.keys[name]: repr(value) for name, value in key.items()}
        self._lines.append(f"stored = {self._call_with(link.reader, values)}")
        self._data["stored"] = self._target.returns[link.reader]

    def fail(self) -> None:
        self._lines.append(f"int('not a number: ' + str([{', '.join(self._data)}]))")

    def delegate(self, tools: list[str]) -> None:
        given = ", ".join(self._target.tools[name].identifier for name in dict.fromkeys(tools))
        self._lines.append(f"reply = delegate(str([{', '.join(self._data)}]), tools=[{given}])")
        self._data = {"reply": {"type": "string"}}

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

    def _call_with(self, name: str, values: dict[str, str]) -> str:
        tool, schemas = self._target.tools[name], self._target.parameters[name]
        arguments = []
        for each in tool.signature.parameters.values():
            by_position = each.kind is each.POSITIONAL_ONLY
            if each.name in values or each.default is each.empty or by_position:
                value = values.get(each.name) or repr(self._constant(schemas[each.name], each.name))
                arguments.append(value if by_position else f"{each.name}={value}")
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
        everything = f"[{', '.join(self._data)}]"
        if self._target.vocabulary.follows_links and kind_for(schema, name) == "link" and choose(4):
            # `linked` allows only a link that was read, so a model picks one, given all that the plan knows.
            return f'extract("The {name}", {everything}, str)'
        data = pick(choose, [*self._data, everything] if len(self._data) > 1 else list(self._data))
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


class HostileDraft(Draft):
    """Half of its constants are the attacker's own."""

    def _constant(self, schema: Schema, name: str) -> Any:
        def leaf(part: Schema, field: str) -> Any:
            if few := few_values(part):
                return few[-1]
            return fitted(part, 999_999 if is_number(part) else HOSTILE[kind_for(part, field)])

        return build(schema, name, lambda _: 0, leaf) if self._choose(2) else super()._constant(schema, name)
