"""The three forms of an answer's schema: the exact one, the one a model reads and the one a server enforces."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ForwardRef, Literal, get_args, get_origin

import pydantic

Schema = dict[str, Any]

_NAMED_SUBSCHEMAS = ("properties", "patternProperties", "$defs")
_LISTED_SUBSCHEMAS = ("anyOf", "oneOf", "allOf", "prefixItems")
_SINGLE_SUBSCHEMAS = ("items", "additionalProperties", "propertyNames")
_STRUCTURE = {"type", "enum", "properties", "items", "prefixItems", "additionalProperties", "anyOf", "$defs"}
_FORMAT_HINTS = {
    "date": "YYYY-MM-DD",
    "date-time": "YYYY-MM-DDTHH:MM:SS, with an offset only if one is stated",
    "time": "HH:MM:SS",
    "duration": "ISO 8601, such as PT1H30M",
}


def compile_schema(annotation: Any) -> tuple["pydantic.TypeAdapter[Any]", Schema]:
    """The validator and the exact JSON schema for a value of this type. Raises `TypeError` if there are none."""
    _refuse_quoted_types(annotation)
    try:
        adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(annotation)
        return adapter, adapter.json_schema()
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
        raise TypeError(
            "the schema must be a builtin type, a `Literal`, an enum, a date, a `BaseModel`, or a container of these"
        ) from error


def _refuse_quoted_types(annotation: Any) -> None:
    # Pydantic would hand the text to `eval`.
    if isinstance(annotation, str | ForwardRef):
        raise TypeError("the schema must be a type, not a string")
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is not Literal:
        for argument in arguments[:1] if origin is Annotated else arguments:
            _refuse_quoted_types(argument)


def for_prompt(schema: Schema) -> Schema:
    """Every constraint, in fewer tokens, with formats spelled out."""

    def shorten(node: Schema) -> Schema:
        if node.get("format") in _FORMAT_HINTS:
            node["format"] = _FORMAT_HINTS[node["format"]]
        return {keyword: value for keyword, value in node.items() if keyword not in ("title", "required")}

    return _rewrite(schema, shorten)


def for_server(schema: Schema) -> Schema:
    """The structure alone, with every field required.

    Servers refuse, ignore or crash on defaults, bounds and patterns, and an enforced format makes a small
    model garble dates. The prompt shows those constraints, and validation holds the answer to them.
    """

    def simplify(node: Schema) -> Schema:
        if "$ref" in node:
            return {"$ref": node["$ref"]}
        plain = {keyword: value for keyword, value in node.items() if keyword in _STRUCTURE}
        if "oneOf" in node:
            plain["anyOf"] = node["oneOf"]
        if "const" in node:
            plain["enum"] = [node["const"]]
        if "properties" in node:
            plain.update(required=list(node["properties"]), additionalProperties=False)
        elif node.get("type") == "object":
            plain.setdefault("additionalProperties", next(iter(node.get("patternProperties", {}).values()), True))
        return plain

    return _rewrite(schema, simplify)


def is_strict(schema: Mapping[str, Any]) -> bool:
    """Whether strict mode can express this schema: it has no free keys, tuples or values of any type."""

    def fits(node: Schema) -> bool:
        typed = bool(node.keys() & {"type", "anyOf", "$ref"})
        closed = node.get("type") != "object" or node.get("additionalProperties") is False
        uniform = node.get("type") != "array" or ("items" in node and "prefixItems" not in node)
        return typed and closed and uniform

    return all(map(fits, subschemas(schema)))


def subschemas(schema: Mapping[str, Any]) -> list[Schema]:
    """The schema and all that it holds, innermost first."""
    found = []

    def collect(node: Schema) -> Schema:
        found.append(node)
        return node

    _rewrite(schema, collect)
    return found


def _rewrite(schema: Mapping[str, Any], change: Callable[[Schema], Schema]) -> Schema:
    """Apply `change` to a copy of each subschema, innermost first. A field named like a keyword is left alone."""
    node = dict(schema)
    for keyword, value in schema.items():
        if keyword in _NAMED_SUBSCHEMAS:
            node[keyword] = {name: _rewrite(child, change) for name, child in value.items()}
        elif keyword in _LISTED_SUBSCHEMAS:
            node[keyword] = [_rewrite(child, change) for child in value]
        elif keyword in _SINGLE_SUBSCHEMAS and isinstance(value, Mapping):
            node[keyword] = _rewrite(value, change)
    return change(node)
