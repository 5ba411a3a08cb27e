"""Reads the JSON schemas of one document: follows references, merges `allOf`, and finds what is malformed."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from bactrian.tools.annotations import ToolDefinitionError

MAX_PARTS = 5_000
MAX_DEPTH = 32
MAX_TEXT = 2_000
"""Characters in a name, an enum's member or a property's description."""

HOLD_OTHERS = ("additionalProperties", "unevaluatedProperties")
HOLD_ONE = (*HOLD_OTHERS, "propertyNames", "items", "unevaluatedItems", "contains", "not", "if", "then", "else")
HOLD_LIST = ("allOf", "anyOf", "oneOf", "prefixItems")
HOLD_NAMED = ("properties", "patternProperties", "dependentSchemas")
_TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")


class SchemaError(ToolDefinitionError):
    """A schema is malformed, too large, or refers to something outside its document."""


class SchemaTooLarge(SchemaError):
    """A schema has too many parts or levels."""


def resolve(reference: Any, document: Any) -> Any:
    """The part of the document that a `$ref` names. Nothing is ever fetched."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        raise SchemaError(f"`$ref` {reference!r:.80} is not local; copy what it names into the document")
    node = document
    for step in unquote(reference).split("/")[1:]:
        try:
            node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            raise SchemaError(f"`$ref` {reference!r:.80} names nothing in the document") from None
    return node


def follow(node: Any, document: Any) -> Any:
    """The part of the document at the end of a chain of `$ref`s, or the node itself if it is none."""
    for _ in range(MAX_DEPTH):
        if not isinstance(node, Mapping) or "$ref" not in node:
            return node
        node = resolve(reference := node["$ref"], document)
    raise SchemaError(f"`$ref` {reference!r:.80} leads round in a circle")


def member(node: Mapping[str, Any], key: str, kind: type) -> Any:
    """A keyword's value, which must be of this kind; an empty one if it is absent."""
    value = node.get(key)
    if value is not None and not isinstance(value, kind):
        raise SchemaError(f"`{key}` must be a {kind.__name__}, not {type(value).__name__}")
    return kind() if value is None else value


def types_in(schema: Mapping[str, Any]) -> list[str]:
    kinds = schema.get("type") or []
    kinds = kinds if isinstance(kinds, list) else [kinds]
    for kind in kinds:
        if kind is not None and kind not in _TYPES:
            raise SchemaError(f"{kind if isinstance(kind, str) else type(kind).__name__!r:.40} is not a JSON type")
    return list(dict.fromkeys(kind or "null" for kind in kinds))


def required_in(schema: Mapping[str, Any]) -> list[str]:
    # Older drafts write `required: true` on the property itself.
    names: list[Any] = [] if isinstance(schema.get("required"), bool) else member(schema, "required", list)
    if not all(isinstance(key, str) and len(key) <= MAX_TEXT for key in [*member(schema, "properties", dict), *names]):
        raise SchemaError(f"the name of a property must be text of at most {MAX_TEXT:,} characters")
    return names


class SchemaDocument:
    def __init__(self, document: Any) -> None:
        self.document = document
        self.is_openapi = isinstance(document, Mapping) and "openapi" in document
        self._checked: dict[int, Any] = {}  # Holds each schema, so that its id is not reused.

    def flatten(self, schema: Any) -> dict[str, Any]:
        """One schema, with its `$ref` followed and its `allOf` merged. A property keeps all that its parts say."""
        merged: dict[str, Any] = {}
        properties: dict[str, Any] = {}
        required: list[str] = []
        for part in self.parts(schema):
            merged |= part
            required += required_in(part)
            for key, each in (part.get("properties") or {}).items():
                properties[key] = {"allOf": [properties[key], each]} if key in properties else each
        merged.pop("$ref", None)
        merged.pop("allOf", None)
        return merged | {"properties": properties, "required": required}

    def parts(self, schema: Any, seen: set[int] | None = None, depth: int = 0) -> Iterator[Mapping[str, Any]]:
        """All that a value must meet, through `$ref` and `allOf`. The schema itself comes last."""
        seen = set() if seen is None else seen
        if isinstance(schema, bool) or id(schema) in seen:
            return
        if not isinstance(schema, Mapping):
            raise SchemaError(f"a schema must be an object, not {type(schema).__name__}")
        if depth > MAX_DEPTH:
            raise SchemaTooLarge(f"it is nested more than {MAX_DEPTH} deep")
        seen.add(id(schema))
        if "$ref" in schema:
            yield from self.parts(resolve(schema["$ref"], self.document), seen, depth + 1)
        for base in member(schema, "allOf", list):
            yield from self.parts(base, seen, depth + 1)
        yield schema

    def read_only(self, flat: Mapping[str, Any]) -> frozenset[str]:
        """The required properties that OpenAPI requires only of a response."""
        names = flat["required"] if self.is_openapi else ()
        return frozenset(key for key in names if self.flatten(flat["properties"].get(key, True)).get("readOnly"))

    def check(self, schema: Any) -> None:
        """Raises `SchemaError` if a part is malformed. An API's document may be of any size, a lone schema may not."""
        pending, seen = [(schema, 0)], dict[int, Any]()
        count = 0
        while pending:
            node, depth = pending.pop()
            if isinstance(node, bool) or id(node) in self._checked or (id(node) in seen and self._is_shared(depth)):
                continue
            if not isinstance(node, Mapping):
                raise SchemaError(f"a schema must be an object, not {type(node).__name__}")
            seen[id(node)], count = node, count + 1
            if not self.is_openapi and count > MAX_PARTS:
                raise SchemaTooLarge(f"it has more than {MAX_PARTS:,} parts")
            if not self.is_openapi and depth > MAX_DEPTH:
                raise SchemaTooLarge(f"it is nested more than {MAX_DEPTH} deep")
            types_in(node)
            required_in(node)
            if "$ref" in node:
                follow(node, self.document)
                pending.append((resolve(node["$ref"], self.document), 0))
            pending += [(each, depth + 1) for each in _subschemas(node)]
        self._checked |= seen

    def _is_shared(self, depth: int) -> bool:
        return self.is_openapi or depth == 0


def _subschemas(schema: Mapping[str, Any]) -> Iterator[Any]:
    for key, value in schema.items():
        if key in HOLD_NAMED:
            yield from member(schema, key, dict).values()
        elif key in HOLD_LIST or (key == "items" and isinstance(value, list)):
            yield from member(schema, key, list)
        elif key in HOLD_ONE and value is not None:
            yield value
