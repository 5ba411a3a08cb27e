"""Builds and walks JSON values by their JSON schema, which describes tools' types and extractions alike."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

Schema = dict[str, Any]
Path = tuple[str | int, ...]
Choose = Callable[[int], int]
"""Picks one of so many options. The first is always the most ordinary."""

ABSENT: Any = object()
_LENGTHS = (1, 2, 3, 0)
_FEW: dict[str, tuple[Any, ...]] = {"boolean": (False, True), "null": (None,)}
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


def schema_of(annotation: Any) -> Schema:
    """The empty schema if the type has none."""
    try:
        return inlined(TypeAdapter(annotation).json_schema(by_alias=False))
    except PydanticUserError:
        return {}


def inlined(root: Schema) -> Schema:
    """Without references. A type that contains itself ends in null, or in an empty list."""

    def copy(node: Any, within: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [copy(member, within) for member in node]
        if not isinstance(node, dict):
            return node
        if isinstance(node.get("$ref"), str):
            name = node["$ref"].rpartition("/")[2]
            return {"type": "null"} if name in within else copy(root["$defs"][name], (*within, name))
        return {key: copy(member, within) for key, member in node.items() if key != "$defs"}

    return dict(copy(root, ()))


def alternatives(schema: Schema) -> list[Schema]:
    """The members of a union, null last."""
    members = schema.get("anyOf") or schema.get("oneOf")
    found = [option for member in members for option in alternatives(member)] if members else [schema]
    return sorted(found, key=lambda option: option.get("type") == "null")


def choices(schema: Schema) -> list[Any]:
    """Every value, if there are few."""
    if "const" in schema:
        return [schema["const"]]
    return list(schema.get("enum") or _FEW.get(schema.get("type", ""), ()))


def build(
    schema: Schema, name: str, choose: Choose, leaf: Callable[[Schema, str], Any], keys: Sequence[str] = ()
) -> Any:
    """A value whose single parts come from `leaf`, given their field's name. A free-form object gets `keys`."""
    options = alternatives(schema)
    schema = options[choose(len(options) + 1) % len(options)] if len(options) > 1 else options[0]
    if "prefixItems" in schema:
        return [build(member, name, choose, leaf, keys) for member in schema["prefixItems"]]
    if schema.get("type") == "array":
        member = member_schema(schema, 0)
        length = 0 if member.get("type") == "null" else _LENGTHS[choose(len(_LENGTHS))]
        length = min(max(length, schema.get("minItems", 0)), schema.get("maxItems", length + schema.get("minItems", 0)))
        return [build(member, name, choose, leaf, keys) for _ in range(length)]
    if schema.get("type") == "object":
        names = schema.get("properties", choices(schema.get("propertyNames", {})) or keys or ["1"])
        return {key: build(member_schema(schema, key), key, choose, leaf, keys) for key in names}
    return leaf(schema, name)


def member_schema(schema: Schema, key: str | int) -> Schema:
    if isinstance(key, int):
        fixed = schema.get("prefixItems", ())
        found = fixed[key] if key < len(fixed) else schema.get("items")
    else:
        found = schema.get("properties", {}).get(key) or schema.get("additionalProperties")
    return found if isinstance(found, dict) else {}


def parts(value: Any, schema: Schema, path: Path = ()) -> Iterator[tuple[Path, Any, Schema]]:
    """Every part of a value, containers before their members, each with the schema that it follows."""
    kind = _TYPES.get(type(value), "null")
    kinds = (kind, "number") if kind == "integer" else (kind,)
    fitting = [option for option in alternatives(schema) if option.get("type") in kinds]
    if isinstance(value, dict):
        fitting.sort(key=lambda option: option.get("properties", {}).keys() != value.keys())
    schema = fitting[0] if fitting else {"type": kind}
    yield path, value, schema
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from parts(member, member_schema(schema, key), (*path, key))


def leaves(value: Any, schema: Schema | None = None) -> Iterator[tuple[Path, Any, Schema]]:
    return (part for part in parts(value, schema or {}) if not isinstance(part[1], dict | list))


def part_at(value: Any, path: Path) -> Any:
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        return ABSENT
    return value


def replaced(value: Any, path: Path, part: Any) -> Any:
    """A copy with another part at the path, or with none if that is `ABSENT`."""
    if not path:
        return part
    copy = value.copy()
    if len(path) == 1 and part is ABSENT:
        del copy[path[0]]
    else:
        copy[path[0]] = replaced(part_at(value, path[:1]), path[1:], part)
    return copy


def field_name(path: Path, default: str) -> str:
    return next((key for key in reversed(path) if isinstance(key, str)), default)


def spell(path: Path) -> str:
    return "".join(f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]" for key in path)
