"""Turns a JSON schema that pydantic wrote back into a type. No text of it is evaluated or imported.

Each class is made in its old name and kind, so that a plan which was written for the host's own still runs.
"""

import dataclasses
from collections.abc import Mapping
from copy import deepcopy
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from types import GenericAlias, NoneType
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, Union, cast
from uuid import UUID
from weakref import WeakSet

from pydantic import AfterValidator, AnyUrl, ConfigDict, EmailStr, Field, RootModel, TypeAdapter, create_model
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import TypedDict

from bactrian.interpreter.values.records import mirror
from bactrian.journal.class_names import remember
from bactrian.journal.kinds import Fields

ClassKind = Literal["model", "root model", "dataclass", "typed dict", "named tuple", "enum"]

_PLAIN = {"string": str, "integer": int, "number": float, "boolean": bool, "null": NoneType}
_FORMATS = {"date": date, "date-time": datetime, "time": time, "duration": timedelta, "binary": bytes}
_FORMATS |= {"uuid": UUID, "uri": AnyUrl, "email": EmailStr, "decimal": Decimal}
_RULES = {"minimum": "ge", "maximum": "le", "exclusiveMinimum": "gt", "exclusiveMaximum": "lt"}
_RULES |= {"minLength": "min_length", "maxLength": "max_length", "minItems": "min_length", "maxItems": "max_length"}
_RULES |= {"minProperties": "min_length", "maxProperties": "max_length", "multipleOf": "multiple_of"}
_RULES |= {"pattern": "pattern", "description": "description"}
_made: WeakSet[type] = WeakSet()


class StoredClass(TypedDict):
    name: str
    kind: ClassKind
    members: list[str]
    """The names of an enum's members or a named tuple's items, which a schema leaves out."""
    fingerprint: str


class TellingSchema(GenerateJsonSchema):
    """Marks decimals, which would otherwise come back as floats."""

    def decimal_schema(self, schema: Any) -> Fields:
        return {**super().decimal_schema(schema), "format": "decimal"}


def is_rebuilt(cls: type) -> bool:
    return cls in _made


class Rebuilder:
    def __init__(self, schema: Fields, classes: Mapping[str, StoredClass], loaded: Mapping[str, type]) -> None:
        """Both mappings go by the keys of `$defs`."""
        self._schema, self._classes = schema, classes
        self._built: dict[str, Any] = dict(loaded)
        self._begun: set[str] = set()

    def whole(self) -> Any:
        return self._type(self._schema)

    def _type(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return Any
        # Of a number or its text, the first choice has the bounds.
        source = {**node.get("anyOf", [{}])[0], **node} if node.get("format") == "decimal" else node
        rules = {rule: source[keyword] for keyword, rule in _RULES.items() if keyword in source}
        return Annotated[self._bare(node), Field(**rules)] if rules else self._bare(node)

    def _bare(self, node: Fields) -> Any:
        if "$ref" in node:
            return self._named(node["$ref"].rpartition("/")[2])
        if "const" in node or "enum" in node:
            return cast(Any, Literal)[tuple(node.get("enum") or [node["const"]])]
        if node.get("format") in _FORMATS:
            return _FORMATS[node["format"]]
        if choices := node.get("anyOf") or node.get("oneOf"):
            return cast(Any, Union)[tuple(map(self._type, choices))]
        if "prefixItems" in node:
            return GenericAlias(tuple, tuple(map(self._type, node["prefixItems"])))
        if node.get("type") == "array":
            return GenericAlias(set if node.get("uniqueItems") else list, self._type(node.get("items")))
        if node.get("type") == "object":
            return GenericAlias(
                dict, (self._type(node.get("propertyNames")), self._type(node.get("additionalProperties")))
            )
        return _PLAIN.get(node.get("type", ""), Any)

    def _named(self, key: str) -> Any:
        if key in self._built:
            return self._built[key]
        if key in self._begun:  # It refers to itself, so it can be looked up only later.
            return Annotated[Any, AfterValidator(lambda value: TypeAdapter(self._built[key]).validate_python(value))]
        self._begun.add(key)
        node, stored = self._schema["$defs"][key], self._classes.get(key)
        self._built[key] = self._class(node, stored) if stored else self._type(node)
        return self._built[key]

    def _class(self, node: Fields, stored: StoredClass) -> type:
        module, _, path = stored["name"].partition(":")
        cls = self._of_kind(path.rpartition(".")[2], node, stored)
        cls.__module__, cls.__qualname__ = module, path
        _made.add(cls)
        remember(cls if issubclass(cls, Enum) else mirror(cls))  # For the values that the journal holds by its name.
        return cls

    def _of_kind(self, name: str, node: Fields, stored: StoredClass) -> type:
        parts, required, members = node.get("properties", {}), node.get("required", ()), stored["members"]
        types = {field: self._type(part) for field, part in parts.items()}
        defaults = {field: part.get("default") for field, part in parts.items() if field not in required}
        # The schema does not say what a factory makes, but it is usually an empty container.
        defaults |= {field: _empty(parts[field]) for field in defaults if "default" not in parts[field]}
        more = node.get("additionalProperties")
        config = ConfigDict(extra="ignore" if more is None else "allow" if more else "forbid")
        made: Any
        match stored["kind"]:
            case "enum":
                base = _PLAIN.get(node.get("type", ""))
                made = cast(Any, Enum)(name, dict(zip(members, node["enum"], strict=True)), type=base)
            case "named tuple":
                made = cast(Any, NamedTuple)(name, zip(members, map(self._type, node["prefixItems"]), strict=True))
            case "root model":
                made = create_model(name, __base__=cast(Any, RootModel)[self._type(node)])
            case "typed dict":
                optional = {field: cast(Any, NotRequired)[types[field]] for field in defaults}
                made = cast(Any, TypedDict)(name, types | optional)
                made.__pydantic_config__ = config
            case "dataclass":
                makers = {field: partial(deepcopy, value) for field, value in defaults.items()}
                late = [(field, types[field], dataclasses.field(default_factory=makers[field])) for field in makers]
                made = dataclasses.make_dataclass(name, [*((field, types[field]) for field in required), *late])
            case "model":
                fields: Fields = {field: (types[field], defaults.get(field, ...)) for field in types}
                made = create_model(name, __config__=config, **fields)
        return cast(type, made)


def _empty(node: Fields) -> Any:
    return [] if node.get("type") == "array" else {} if node.get("type") == "object" else None
