"""What a plan gets of a tool's result. The output schema decides the type, so that the stub can state it."""

import json
import logging
from base64 import b64decode
from contextlib import suppress
from typing import Any

from mcp import types

from bactrian.quarantine.attachments import media_type

_ATTACHMENTS = "_attachments"
"""The field for the files and links beside a structured result. The host must ask for it, because a policy that trusts
all of a result but some fields would trust a new one."""

Part = str | bytes


def value_schema(output: dict[str, Any] | None, *, attach: bool) -> dict[str, Any]:
    if not output:
        return {"type": "string"}
    if attach:
        field = {"type": "array", "description": "Files and links sent with the result, as text or bytes."}
        return output | {"properties": output.get("properties", {}) | {_ATTACHMENTS: field}}
    return output if (inner := _wrapped(output)) is None else inner


def value_of(result: types.CallToolResult, output: dict[str, Any] | None, *, attach: bool) -> Any:
    if not output:
        return _joined(_parts(result))
    # With a schema, the text blocks are the same result over again, for clients that read nothing else.
    beside = [_part(block) for block in result.content if not isinstance(block, types.TextContent)]
    if attach and isinstance(result.structured_content, dict):
        return result.structured_content | {_ATTACHMENTS: beside}
    if beside:
        logging.getLogger("bactrian").warning("files beside an MCP result were left out; see the setting `attachments`")
    return result.structured_content if _wrapped(output) is None else result.structured_content["result"]


def error_text(result: types.CallToolResult) -> str:
    return "\n".join(part if isinstance(part, str) else "[file left out]" for part in _parts(result))


def _wrapped(output: dict[str, Any]) -> dict[str, Any] | None:
    """The schema of the value, if a server has wrapped it as `{"result": value}` to make an object of it."""
    match output:
        case {"type": "object", "properties": {"result": dict(inner), **others}, "required": ["result"]} if not others:
            return inner | {key: output[key] for key in ("$defs", "definitions") if key in output}
    return None


def _joined(parts: list[Part]) -> Part | list[Part]:
    """Text; or a lone image or PDF as bytes; or, if there is more than that, each part in order."""
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) == len(parts):
        return "\n".join(texts)
    return parts[0] if len(parts) == 1 else parts


def _parts(result: types.CallToolResult) -> list[Part]:
    parts, structured = list(map(_part, result.content)), result.structured_content
    if structured is None or _is_repeated(structured, [part for part in parts if isinstance(part, str)]):
        return parts
    return [*parts, json.dumps(structured)]


def _is_repeated(structured: Any, texts: list[str]) -> bool:
    """Whether the texts hold it already, as it is or without an object of one key around it."""
    bare = list(structured.values()) if isinstance(structured, dict) and len(structured) == 1 else []
    values = list(map(_parsed, texts))
    return bool(texts) and any(each in (*texts, *values, texts, values) for each in (structured, *bare))


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _part(block: types.ContentBlock) -> Part:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(uri=uri):
            return str(uri)
        case types.ImageContent(data=text) | types.EmbeddedResource(resource=types.BlobResourceContents(blob=text)):
            with suppress(ValueError):
                if media_type(data := b64decode(text)):
                    return data
                if block.type == "resource" and b"\0" not in data:
                    return data.decode("utf-8-sig")
    return f"[{block.type} left out]"
