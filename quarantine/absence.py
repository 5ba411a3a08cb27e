"""How a schema says "there is none", and what that makes of an answer with gaps.

A schema has an *empty value* if it allows `null`, a list or set with no members, or a dictionary with no keys; `null`
comes first. A record has one if some field does, and so does every field that it requires. Text, numbers and defaults
are never taken for empty, since a plan would mistake them for something that the data said.
"""

from collections.abc import Iterator
from typing import Any, Final

from bactrian.quarantine.schema import Schema, subschemas

NO_EMPTY_VALUE: Final = object()


class Absence:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.empty = self._empty(schema)
        """As JSON, or `NO_EMPTY_VALUE`."""
        self.fields: dict[str, bool] = {}
        """For the name of each field, at any depth, whether every field of that name may be empty."""
        for node in subschemas(schema):
            for name, field in node.get("properties", {}).items():
                self.fields[name] = self.fields.get(name, True) and self._empty(field) is not NO_EMPTY_VALUE

    def filled(self, answer: Any) -> Any:
        """The answer, with the empty value wherever it has `null` or nothing in place of one."""
        return self._field(answer, self._schema)

    def _field(self, value: Any, node: Schema) -> Any:
        if value is None:
            return None if (empty := self._empty(node)) is NO_EMPTY_VALUE else empty
        return self._within(value, node)

    def _within(self, value: Any, node: Schema) -> Any:
        kind = "array" if isinstance(value, list) else "object" if isinstance(value, dict) else None
        fitting = [choice for choice in self._choices(node) if choice.get("type") == kind] if kind else []
        if len(fitting) != 1:  # Among several records, filling in one's fields would decide which it is.
            return value
        node = fitting[0]
        if "properties" in node:
            return self._record(value, node)
        member = node.get("items") or node.get("additionalProperties")
        if not isinstance(member, dict):
            return value
        if isinstance(value, list):
            return [self._within(item, member) for item in value]
        return {key: self._within(item, member) for key, item in value.items()}

    def _record(self, given: dict[str, Any], node: Schema) -> dict[str, Any]:
        fields = node["properties"]
        if given.keys() <= fields.keys():  # Otherwise what seems to be left out may be misspelt.
            optional = (name for name in node.get("required", ()) if self._empty(fields[name]) is not NO_EMPTY_VALUE)
            given = given | {name: None for name in optional if name not in given}
        return {name: self._field(value, fields[name]) if name in fields else value for name, value in given.items()}

    def _empty(self, node: Schema, enclosing: frozenset[int] = frozenset()) -> Any:
        choices = [choice for choice in self._choices(node) if id(choice) not in enclosing]
        if any(choice.get("type") == "null" or None in choice.get("enum", ()) for choice in choices):
            return None
        for choice in choices:
            if "properties" in choice:
                inner = enclosing | {id(choice)}
                values = {name: self._empty(field, inner) for name, field in choice["properties"].items()}
                empties = {name: value for name, value in values.items() if value is not NO_EMPTY_VALUE}
                required = choice.get("required", ())
                if empties and empties.keys() >= set(required):
                    return {name: empties[name] for name in required}
            elif choice.get("type") == "array" and not choice.get("minItems"):
                return []
            elif choice.get("type") == "object" and not choice.get("minProperties"):
                return {}
        return NO_EMPTY_VALUE

    def _choices(self, node: Schema) -> Iterator[Schema]:
        """The members of a union, with references followed."""
        if "$ref" in node:
            yield from self._choices(self._schema.get("$defs", {}).get(node["$ref"].rpartition("/")[2], {}))
        elif members := node.get("anyOf") or node.get("oneOf"):
            for member in members:
                yield from self._choices(member)
        else:
            yield node
