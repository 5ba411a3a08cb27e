"""Makes tools from JSON schemas.

Schemas come from outside, so types are built as objects and no text of a schema is ever evaluated. A nested object
becomes a typed dictionary, which keeps its keys as they are written. Types, enums, required keys and bounds are
enforced; other keywords, such as `pattern`, are left to whoever receives the call.
"""

import inspect
import json
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import date, time
from inspect import Parameter
from keyword import iskeyword
from types import GenericAlias, NoneType
from typing import Annotated, Any, Literal, NotRequired, Union, cast
from urllib.parse import unquote

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, TypeAdapter
from pydantic_core import to_jsonable_python
from typing_extensions import TypedDict

from bactrian.tools.annotations import ToolDefinitionError

MAX_PARTS = 5_000
MAX_DEPTH = 32
MAX_TEXT = 2_000
"""Characters in a name, an enum's member or a property's description."""

_RANGE = {"minimum": "ge", "maximum": "le", "exclusiveMinimum": "gt", "exclusiveMaximum": "lt"}
_LENGTH = {"minLength": "min_length", "maxLength": "max_length"}
_COUNT = {"minItems": "min_length", "maxItems": "max_length"}


class SchemaError(ToolDefinitionError):
    """A schema is malformed, too large, or refers to something outside its document."""


class SchemaTooLarge(SchemaError):
    """A schema has too many parts or levels."""


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(to_jsonable_python(value), allow_nan=False))


def _dates_as_text(value: Any) -> Any:
    return value.isoformat() if isinstance(value, date | time) else value


# Both convert during validation, so that the policy judges the JSON that is sent.
_ANY_JSON: Any = Annotated[Any, AfterValidator(_as_json)]
_TEXT: Any = Annotated[str, BeforeValidator(_dates_as_text)]


def follow(node: Any, document: Any) -> Any:
    """The part of the document at the end of a chain of `$ref`s, or the node itself if it is none."""
    for _ in range(MAX_DEPTH):
        if not isinstance(node, Mapping) or "$ref" not in node:
            return node
        reference, node = node["$ref"], document
        if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
            raise SchemaError(f"`$ref` {reference!r:.80} is not local; copy what it names into the document")
        for step in unquote(reference).split("/")[1:]:
            try:
                node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
            except (LookupError, TypeError, ValueError):
                raise SchemaError(f"`$ref` {reference!r:.80} names nothing in the document") from None
    raise SchemaError(f"`$ref` {reference!r:.80} leads round in a circle")


def member(node: Mapping[str, Any], key: str, kind: type) -> Any:
    """A keyword's value, which must be of this kind; an empty one if it is absent."""
    value = node.get(key)
    if value is not None and not isinstance(value, kind):
        raise SchemaError(f"`{key}` must be a {kind.__name__}, not {type(value).__name__}")
    return kind() if value is None else value


class SchemaTypes:
    """The Python types for the schemas of one document. Tools that share it share its classes."""

    def __init__(self, document: Any, *, prefix: str) -> None:
        self._document = document
        self._prefix = _camel_case(prefix)
        self._classes: dict[int, tuple[Any, type]] = {}  # Holds each schema, so that its id is not reused.
        self._names: set[str] = set()
        self._parts = 0

    def within(self, document: Any) -> "SchemaTypes":
        """For another document, whose classes must not take the names of these."""
        other = SchemaTypes(document, prefix=self._prefix)
        other._names = self._names
        return other

    def annotation(self, schema: Any, name: str) -> Any:
        self._parts, known = 0, dict(self._classes)
        try:
            return self._convert(schema, name, ())
        except SchemaError:
            self._classes = known  # The new ones may be half built.
            raise

    def flatten(self, schema: Any, depth: int = 0) -> dict[str, Any]:
        """One schema, with its `$ref` followed and its `allOf` merged."""
        self._count(1, depth)
        if isinstance(schema, bool):
            return {}
        if not isinstance(schema, Mapping):
            raise SchemaError(f"a schema must be an object, not {type(schema).__name__}")
        bases = [*([follow(schema, self._document)] if "$ref" in schema else []), *member(schema, "allOf", list)]
        merged: dict[str, Any] = {}
        for part in [*(self.flatten(base, depth + 1) for base in bases), schema]:
            properties = {**merged.get("properties", {}), **member(part, "properties", dict)}
            # Older drafts write `required: true` on the property itself.
            required = [] if isinstance(part.get("required"), bool) else member(part, "required", list)
            merged |= {**part, "properties": properties, "required": [*merged.get("required", []), *required]}
        if not all(isinstance(key, str) and len(key) <= MAX_TEXT for key in [*properties, *merged["required"]]):
            raise SchemaError(f"the name of a property must be text of at most {MAX_TEXT:,} characters")
        return {key: value for key, value in merged.items() if key not in ("$ref", "allOf")}

    def typed(self, function: Callable[..., Any], schema: Any, returns: Any) -> Callable[..., Any]:
        self._parts = 0
        flat = self.flatten(schema)
        if flat.get("type", "object") != "object":
            raise SchemaError("the arguments must be described by a schema of type `object`")
        properties, required = _properties(flat), set(flat.get("required", ()))
        keys = _parameter_names(properties)
        parameters = [self._parameter(word, properties[key], key in required) for word, key in keys.items()]
        parameters.sort(key=lambda parameter: parameter.default is not Parameter.empty)
        signature = inspect.Signature(parameters, return_annotation=returns)
        omissible = {parameter.name for parameter in parameters if parameter.default is None}

        def arguments(values: dict[str, Any]) -> Any:
            given = {keys[word]: value for word, value in values.items() if value is not None or word not in omissible}
            return _as_json(given)

        def call(*positional: Any, **named: Any) -> Any:
            return function(**arguments(signature.bind(*positional, **named).arguments))

        async def call_async(*positional: Any, **named: Any) -> Any:
            return await call(*positional, **named)

        wrapper: Any = call_async if inspect.iscoroutinefunction(function) else call
        wrapper.__signature__ = signature
        return cast(Callable[..., Any], wrapper)

    def _parameter(self, name: str, schema: Any, required: bool) -> Parameter:
        try:
            annotation, flat = self._convert(schema, name, ()), self.flatten(schema)
            default = Parameter.empty if required else self._default(flat.get("default"), annotation)
            note = member(flat, "description", str)[:MAX_TEXT] or self._description(schema)
        except SchemaError as error:
            raise SchemaError(f"in `{name}`, {error}") from None
        annotation = _union([annotation, NoneType]) if default is None else annotation
        annotation = Annotated[annotation, Field(description=note)]
        return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=annotation)

    def _description(self, schema: Any) -> str:
        """A property's own, or else that of what it refers to, holds or may be. It counts against no limit."""
        if not isinstance(schema, Mapping):
            return ""
        choices = [
            each for key in ("allOf", "anyOf", "oneOf") if isinstance(schema.get(key), list) for each in schema[key]
        ]
        parts = [schema, follow(schema, self._document), schema.get("items"), *choices]
        texts = (part.get("description") for part in parts if isinstance(part, Mapping))
        return next((text[:MAX_TEXT] for text in texts if text and isinstance(text, str)), "")

    def _default(self, value: Any, annotation: Any) -> Any:
        """None for a default that its own schema refuses, which is a common slip."""
        pending = [(value, 0)]
        while pending:
            part, depth = pending.pop()
            inner = list(part.values()) if isinstance(part, dict) else part if isinstance(part, list) else []
            self._count(len(inner), depth)
            pending += [(item, depth + 1) for item in inner]
        try:
            return None if value is None else TypeAdapter(annotation).validate_python(value)
        except ValueError:
            return None

    def _count(self, parts: int, depth: int) -> None:
        self._parts += parts
        if self._parts > MAX_PARTS:
            raise SchemaTooLarge(f"it has more than {MAX_PARTS:,} parts")
        if depth > MAX_DEPTH:
            raise SchemaTooLarge(f"it is nested more than {MAX_DEPTH} deep")

    def _convert(self, schema: Any, name: str, parents: tuple[int, ...]) -> Any:
        self._count(0, len(parents))
        flat, target = self.flatten(schema), follow(schema, self._document)
        if target is not schema and not {"properties", "required", "allOf"} & schema.keys():
            name = schema["$ref"].rpartition("/")[2]
        else:
            target = schema
        if id(target) in parents and id(target) not in self._classes:
            return _ANY_JSON  # Only a class can name itself.
        parents = (*parents, id(target))
        if "const" in flat or "enum" in flat:
            options = [self._choice([flat["const"]] if "const" in flat else member(flat, "enum", list))]
        elif (choices := member(flat, "anyOf", list) or member(flat, "oneOf", list)) and not flat["properties"]:
            options = [self._convert(choice, name, parents) for choice in choices]
        else:
            implied = "object" if flat.get("properties") else "array" if "items" in flat else None
            kinds = flat.get("type") or implied
            kinds = kinds if isinstance(kinds, list) else [kinds]
            self._count(len(kinds) - 1, 0)
            options = [self._typed(kind, flat, target, name, parents) for kind in kinds]
        return _union([*options, NoneType] if flat.get("nullable") is True else options)

    def _choice(self, values: list[Any]) -> Any:
        self._count(len(values) // 4, 0)
        if any(isinstance(value, str) and len(value) > MAX_TEXT for value in values):
            raise SchemaError(f"a member of an enum is longer than {MAX_TEXT:,} characters")
        is_plain = values and all(isinstance(value, str | int | float | None) for value in values)
        return cast(Any, Literal)[tuple(values)] if is_plain else _ANY_JSON

    def _typed(self, kind: Any, flat: dict[str, Any], target: Any, name: str, parents: tuple[int, ...]) -> Any:
        match kind:
            case "string":
                return _bounded(_TEXT, flat, _LENGTH)
            case "integer":
                return _bounded(int, flat, _RANGE)
            case "number":
                return _bounded(int | Annotated[float, Field(allow_inf_nan=False)], flat, _RANGE)
            case "boolean":
                return bool
            case "null":
                return NoneType
            case "array":
                is_tuple = "prefixItems" in flat or isinstance(flat.get("items"), list)
                item = _ANY_JSON if is_tuple else self._convert(flat.get("items", True), f"{name} item", parents)
                return _bounded(GenericAlias(list, item), flat, _COUNT)
            case "object" if flat["properties"]:
                return self._record(flat, target, name, parents)
            case "object":
                values = self._convert(flat.get("additionalProperties", True), f"{name} value", parents)
                return GenericAlias(dict, (str, values))
            case None:
                return _ANY_JSON
        raise SchemaError(f"{kind if isinstance(kind, str) else type(kind).__name__!r:.40} is not a JSON type")

    def _record(self, flat: dict[str, Any], target: Any, name: str, parents: tuple[int, ...]) -> type:
        if id(target) in self._classes:
            return self._classes[id(target)][1]
        name = f"{self._prefix}{_camel_case(name)[-60:] or 'Object'}"
        stem = name = name if name[0].isalpha() else f"Type{name}"
        while name in self._names:
            name = f"{stem}{len(self._names)}" if name == stem else f"{name}_"
        self._names.add(name)
        # The class exists before its fields do, so that they can refer to it without a name to evaluate.
        cls = cast(Any, TypedDict)(name, {})
        self._classes[id(target)] = target, cls
        properties, required = _properties(flat), frozenset(flat["required"])
        for key, schema in properties.items():
            annotation = self._convert(schema, key, parents)
            cls.__annotations__[key] = annotation if key in required else cast(Any, NotRequired)[annotation]
        cls.__field_descriptions__ = {key: self._description(schema) for key, schema in properties.items()}
        cls.__required_keys__, cls.__optional_keys__ = required, frozenset(properties) - required
        is_open = flat.get("additionalProperties", False) is not False or "anyOf" in flat or "oneOf" in flat
        cls.__pydantic_config__ = ConfigDict(extra="allow" if is_open else "forbid")
        return cast(type, cls)


def _properties(flat: Mapping[str, Any]) -> dict[str, Any]:
    described = flat.get("properties", {})
    return {**described, **{key: True for key in flat.get("required", ()) if key not in described}}


def _union(options: list[Any]) -> Any:
    return cast(Any, Union)[tuple(options)]


def _bounded(annotation: Any, flat: Mapping[str, Any], keywords: Mapping[str, str]) -> Any:
    # pydantic takes only whole bounds for an integer, and only machine-sized ones for a length.
    kinds = (int,) if annotation is int or keywords is not _RANGE else (int, float)
    bounds = {option: flat[key] for key, option in keywords.items() if type(flat.get(key)) in kinds}
    bounds = {option: bound for option, bound in bounds.items() if keywords is _RANGE or 0 <= bound < 2**31}
    return Annotated[annotation, Field(**bounds)] if bounds else annotation


def _camel_case(text: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", text))


def _parameter_names(keys: Iterable[str]) -> dict[str, str]:
    """Each property by the name that plans and policies use. One that is valid as it stands is never displaced."""

    def is_usable(word: str) -> bool:
        # `Tool` would hide a parameter called `idempotency_key` and fill it in.
        return word.isascii() and word.isidentifier() and not iskeyword(word) and word != "idempotency_key"

    taken, names = set(filter(is_usable, keys)), {}
    for key in keys:
        word = key
        if not is_usable(key):
            word = re.sub(r"[^A-Za-z0-9_]+", "_", key).strip("_") or "argument"
            word = f"n{word}" if word[0].isdigit() else word
            while word in taken or not is_usable(word):
                word += "_"
            taken.add(word)
        names[word] = key
    return names
