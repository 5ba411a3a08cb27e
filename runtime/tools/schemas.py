"""Python types for JSON schemas, which planners read in stubs and policies are checked against. They validate nothing.

Schemas come from outside, so types are built as objects and no text of a schema is ever evaluated. A nested object
becomes a typed dictionary, which keeps its keys as they are written. A part that is too large or malformed is `Any`.

INVARIANT: a class has the same name in every process. Names are given in the order of building, so the types of a
document are built together, in the order in which its tools were made, when the first of them is needed.
"""

import re
from collections.abc import Callable, Mapping
from threading import RLock
from types import GenericAlias, NoneType
from typing import Annotated, Any, Literal, NotRequired, Union, cast

from pydantic import ConfigDict, Field
from typing_extensions import TypedDict

from bactrian.tools.schema_document import MAX_DEPTH, MAX_PARTS, MAX_TEXT, SchemaDocument, types_in
from bactrian.tools.schema_document import SchemaError as SchemaError
from bactrian.tools.schema_document import SchemaTooLarge as SchemaTooLarge
from bactrian.tools.schema_document import follow as follow
from bactrian.tools.schema_document import member as member

_PARTS_OF_SCHEMA, _PARTS_OF_API = 50_000, 2_000_000
_RANGE = {"minimum": "ge", "maximum": "le", "exclusiveMinimum": "gt", "exclusiveMaximum": "lt"}
_LENGTH = {"minLength": "min_length", "maxLength": "max_length"}
_COUNT = {"minItems": "min_length", "maxItems": "max_length"}


class SchemaTypes(SchemaDocument):
    """The Python types for the schemas of one document. Tools that share it share its classes."""

    def __init__(self, document: Any, *, prefix: str) -> None:
        super().__init__(document)
        self.prefix = _camel_case(prefix)
        self._classes: dict[int, tuple[Any, type]] = {}  # Holds each schema, so that its id is not reused.
        self._named: dict[str, type] = {}
        self._waiting: list[Callable[[], None]] = []
        self._unfilled: list[tuple[Any, dict[str, Any]]] = []
        self._lock = RLock()
        self._parts, self._parts_left = 0, _PARTS_OF_API if self.is_openapi else _PARTS_OF_SCHEMA

    def within(self, document: Any) -> "SchemaTypes":
        """For another document, whose classes must not take the names of these."""
        other = SchemaTypes(document, prefix=self.prefix)
        other._named = self._named
        return other

    def defer(self, build: Callable[[], None]) -> None:
        self._waiting.append(build)

    def built(self) -> Mapping[str, type]:
        """Builds what was deferred, and gives every class by its name."""
        with self._lock:
            while self._waiting:
                self._waiting.pop(0)()
        return self._named

    def may_name(self, name: str) -> bool:
        return name.startswith((self.prefix, f"Type{self.prefix}"))

    def annotation(self, schema: Any, name: str) -> Any:
        annotation = self._whole(schema, name, ())
        while self._unfilled:
            self._fill(*self._unfilled.pop(), ())
        return annotation

    def description(self, schema: Any) -> str:
        """A property's own, or else that of what it refers to, holds or may be."""
        if not isinstance(schema, Mapping):
            return ""
        choices = [
            each for key in ("allOf", "anyOf", "oneOf") if isinstance(schema.get(key), list) for each in schema[key]
        ]
        try:
            parts = [schema, follow(schema, self.document), schema.get("items"), *choices]
        except SchemaError:
            parts = [schema]
        texts = (part.get("description") for part in parts if isinstance(part, Mapping))
        return next((text[:MAX_TEXT] for text in texts if text and isinstance(text, str)), "")

    def _whole(self, schema: Any, name: str, parents: tuple[int, ...]) -> Any:
        """The type of one parameter, field or result."""
        outer, self._parts = self._parts, 0
        try:
            return self._convert(schema, name, parents)
        except SchemaError:
            return Any
        finally:
            self._parts = outer

    def _count(self, parts: int) -> None:
        self._parts += parts
        self._parts_left -= parts
        if self._parts > MAX_PARTS or self._parts_left < 0:
            raise SchemaTooLarge

    def _convert(self, schema: Any, name: str, parents: tuple[int, ...]) -> Any:
        self._count(1)
        flat, target = self.flatten(schema), follow(schema, self.document)
        if target is not schema and not {"properties", "required", "allOf"} & schema.keys():
            name = schema["$ref"].rpartition("/")[2]
        else:
            target = schema
        if (id(target) in parents and id(target) not in self._classes) or len(parents) > 2 * MAX_DEPTH:
            return Any  # Only a class can name itself.
        parents = (*parents, id(target))
        if "const" in flat or "enum" in flat:
            options = [self._choice([flat["const"]] if "const" in flat else member(flat, "enum", list))]
        elif (choices := member(flat, "anyOf", list) or member(flat, "oneOf", list)) and not flat["properties"]:
            options = [self._convert(choice, name, parents) for choice in choices]
        else:
            implied = "object" if flat["properties"] else "array" if "items" in flat else ""
            options = [self._typed(kind, flat, target, name, parents) for kind in types_in(flat) or [implied]]
        return union([*options, NoneType] if flat.get("nullable") is True else options)

    def _choice(self, values: list[Any]) -> Any:
        self._count(len(values) // 4)
        is_plain = all(isinstance(each, str | int | float | None) and len(str(each)) <= MAX_TEXT for each in values)
        return cast(Any, Literal)[tuple(values)] if values and is_plain else Any

    def _typed(self, kind: str, flat: dict[str, Any], target: Any, name: str, parents: tuple[int, ...]) -> Any:
        match kind:
            case "string" if self.is_openapi and flat.get("format") == "binary":
                return bytes | str
            case "string":
                return _bounded(str, flat, _LENGTH)
            case "integer":
                return _bounded(int, flat, _RANGE)
            case "number":
                return _bounded(int | float, flat, _RANGE)
            case "boolean":
                return bool
            case "null":
                return NoneType
            case "array":
                is_tuple = "prefixItems" in flat or isinstance(flat.get("items"), list)
                item = Any if is_tuple else self._convert(flat.get("items", True), f"{name} item", parents)
                return _bounded(GenericAlias(list, item), flat, _COUNT)
            case "object" if flat["properties"]:
                return self._record(flat, target, name, parents)
            case "object":
                others = True if "patternProperties" in flat else flat.get("additionalProperties", True)
                return GenericAlias(dict, (str, self._convert(others, f"{name} value", parents)))
        return Any

    def _record(self, flat: dict[str, Any], target: Any, name: str, parents: tuple[int, ...]) -> type:
        if id(target) in self._classes:
            return self._classes[id(target)][1]
        required = frozenset(flat["required"]) - self.read_only(flat)
        name = f"{self.prefix}{_camel_case(name)[-60:] or 'Object'}"
        stem = name = name if name[0].isalpha() else f"Type{name}"
        while name in self._named:
            name = f"{stem}{len(self._named)}" if name == stem else f"{name}_"
        # The class exists before its fields do, so that they can refer to it without a name to evaluate.
        cls = self._named[name] = cast(Any, TypedDict)(name, {})
        self._classes[id(target)] = target, cls
        cls.__required_keys__, cls.__optional_keys__ = required, frozenset(properties_of(flat)) - required
        cls.__pydantic_config__ = ConfigDict(extra="allow")
        if len(parents) > MAX_DEPTH:  # A chain of references can be longer than Python's stack is deep.
            self._unfilled.append((cls, flat))
        else:
            self._fill(cls, flat, parents)
        return cast(type, cls)

    def _fill(self, cls: Any, flat: dict[str, Any], parents: tuple[int, ...]) -> None:
        properties = properties_of(flat)
        for key, schema in properties.items():
            annotation = self._whole(schema, key, parents)
            cls.__annotations__[key] = (
                annotation if key in cls.__required_keys__ else cast(Any, NotRequired)[annotation]
            )
        cls.__field_descriptions__ = {key: self.description(schema) for key, schema in properties.items()}


def properties_of(flat: Mapping[str, Any]) -> dict[str, Any]:
    described = flat.get("properties", {})
    return {**described, **{key: True for key in flat.get("required", ()) if key not in described}}


def union(options: list[Any]) -> Any:
    return cast(Any, Union)[tuple(options)]


def _bounded(annotation: Any, flat: Mapping[str, Any], keywords: Mapping[str, str]) -> Any:
    # pydantic takes only whole bounds for an integer, and only machine-sized ones for a length.
    kinds = (int,) if annotation is int or keywords is not _RANGE else (int, float)
    bounds = {option: flat[key] for key, option in keywords.items() if type(flat.get(key)) in kinds}
    bounds = {option: bound for option, bound in bounds.items() if keywords is _RANGE or 0 <= bound < 2**31}
    return Annotated[annotation, Field(**bounds)] if bounds else annotation


def _camel_case(text: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", text))
