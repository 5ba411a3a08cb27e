"""Reads an OpenAPI document, in JSON or YAML, as plain JSON data of bounded size."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from bactrian.tools.schemas import SchemaError, follow

MAX_BYTES = 16 << 20
_MAX_VALUES = 1_000_000


class Unsupported(SchemaError):
    """The operation is well formed, but cannot be called from here."""


def read_document(source: str | PathLike[str] | Mapping[str, Any]) -> Mapping[str, Any]:
    data = source if isinstance(source, Mapping) else _from_file(Path(source))
    if isinstance(data, Mapping) and "swagger" in data:
        raise SchemaError(
            "this is a Swagger 2 (OpenAPI 2) document; convert it to OpenAPI 3, as `swagger2openapi` does"
        )
    if not isinstance(data, Mapping) or not str(data.get("openapi")).startswith("3."):
        raise SchemaError("this is not an OpenAPI 3 document: it has no `openapi: 3.x`")
    return data


def object_at(node: Any, document: Mapping[str, Any]) -> dict[str, Any]:
    """The object that a node is, or refers to."""
    node = follow(node, document)
    if not isinstance(node, dict):
        raise SchemaError(f"the document has a {type(node).__name__} where an object belongs")
    return node


def _from_file(path: Path) -> Any:
    import yaml

    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise SchemaError(f"`{path}` is larger than {MAX_BYTES:,} bytes")
    try:
        return json.loads(data) if path.suffix == ".json" else _from_yaml(data)
    except (ValueError, yaml.YAMLError) as error:
        raise SchemaError(f"`{path}` cannot be read: {error}") from None
    except RecursionError:
        raise SchemaError(f"`{path}` is nested too deeply") from None


def _from_yaml(data: bytes) -> Any:
    """Keys, dates and words such as `no` stay text, as OpenAPI asks, and each use of an alias is counted."""
    import yaml

    scalars = yaml.constructor.SafeConstructor()
    built: dict[Any, tuple[Any, int]] = {}
    count = 0

    def convert(node: Any) -> Any:
        nonlocal count
        before = count
        if node not in built:
            built[node] = build(node), count - before + 1
        value, size = built[node]
        if (count := before + size) > _MAX_VALUES:
            raise ValueError(f"it has more than {_MAX_VALUES:,} values once its aliases are written out")
        return value

    def build(node: Any) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return [convert(item) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            if not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
                raise ValueError(f"a key of the mapping at line {node.start_mark.line + 1} is not text")
            own = {key.value: convert(value) for key, value in node.value}
            merged = own.pop("<<", [])
            for base in merged if isinstance(merged, list) else [merged]:
                if not isinstance(base, dict):
                    raise ValueError(f"`<<` in the mapping at line {node.start_mark.line + 1} names no mapping")
                own = base | own
            return own
        if node.tag.endswith((":int", ":float", ":null")):
            return scalars.construct_object(node)
        return (
            {"true": True, "false": False}.get(node.value.lower(), node.value)
            if node.tag.endswith(":bool")
            else node.value
        )

    root = yaml.compose(data, yaml.SafeLoader)
    return None if root is None else convert(root)
