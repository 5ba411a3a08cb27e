"""Reads one operation of a document: the arguments that it takes, where each goes, and what it returns."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from bactrian.integrations.openapi.bodies import FORM, MULTIPART, Body
from bactrian.integrations.openapi.credentials import Credentials
from bactrian.integrations.openapi.document import Unsupported, object_at
from bactrian.integrations.openapi.paths import PLACEHOLDER
from bactrian.integrations.openapi.requests import Endpoint
from bactrian.integrations.openapi.server import Server
from bactrian.integrations.openapi.styles import STYLES, Slot, is_json
from bactrian.tools.schemas import SchemaError, SchemaTypes, member
from bactrian.tools.tool import Tool, schema_tool

_PATH = re.compile(r"/(?:[\w.~!$&'()*+,;=:@/-]|\{[^{}/]+\})*")
_RESERVED_HEADER = re.compile(
    r"accept(-encoding)?|authorization|connection|content-(length|type|encoding)|cookie|expect|forwarded|host|te"
    r"|transfer-encoding|upgrade|proxy-.*|x-forwarded-.*|x-(http-)?method(-override)?|x-(original|rewrite)-url"
)
_BYTES = {"type": "string", "format": "binary"}


class Operation(NamedTuple):
    """`definition` includes the parameters that it inherits from its path."""

    name: str
    method: str
    path: str
    servers: list[str]
    definition: dict[str, Any]


class _Input(NamedTuple):
    slot: Slot
    schema: Any
    is_required: bool


class Api:
    def __init__(
        self, document: Mapping[str, Any], credentials: Credentials, routes: Mapping[str, Collection[str]]
    ) -> None:
        self._document, self._credentials, self._routes = document, credentials, routes
        self._types = SchemaTypes(document, prefix=str(member(document, "info", dict).get("title", "Api"))[:24])

    def tool(self, operation: Operation, server: Server) -> Tool:
        name, method, path, _, definition = operation
        if not _PATH.fullmatch(path) or {".", ".."} & set(path.split("/")):
            raise Unsupported("a path must begin with `/` and hold no query, fragment, escape or `..`")
        credentials = self._credentials.for_operation(definition)
        body, carried = self._body(operation)
        inputs: dict[str, _Input] = {}
        for each in [*self._parameters(operation), *carried]:
            key = each.slot.name.strip("+*") if each.slot.place == "path" else each.slot.name
            while key in inputs:
                key = f"{'body' if each.slot.place == 'field' else each.slot.place}_{key}"
            inputs[key] = each
        slots = {key: each.slot for key, each in inputs.items()}
        sends_fields = not any(each.slot.place == "body" for each in carried)
        endpoint = Endpoint(method, path, self._routes, slots, credentials, body, sends_fields)

        async def call(**arguments: Any) -> Any:
            return await server.call(endpoint.request(arguments))

        texts = dict.fromkeys(filter(None, (member(definition, key, str) for key in ("summary", "description"))))
        parameters = {
            "properties": {key: each.schema for key, each in inputs.items()},
            "required": [key for key, each in inputs.items() if each.is_required],
        }
        output = self._output(definition)
        return schema_tool(name, "\n".join(texts), parameters, call, output, self._types)

    def _object(self, node: Any) -> dict[str, Any]:
        return object_at(node, self._document)

    def _parameters(self, operation: Operation) -> Iterator[_Input]:
        placeholders = {each.strip("+*"): each for each in PLACEHOLDER.findall(operation.path)}
        declared: dict[tuple[str, str], dict[str, Any]] = {("path", name): {} for name in placeholders.values()}
        for parameter in map(self._object, operation.definition["parameters"]):
            place, name = member(parameter, "in", str), member(parameter, "name", str)
            if place == "path" and name.strip("+*") not in placeholders:
                raise SchemaError(f"the path has no `{{{name}}}`")
            declared[place, placeholders[name.strip("+*")] if place == "path" else name] = parameter
        for (place, name), parameter in declared.items():
            is_reserved = place == "header" and _RESERVED_HEADER.fullmatch(name.lower())
            if is_reserved or (place, name.lower()) in self._credentials.places:
                continue
            if place == "header" and not re.fullmatch(r"[\w.-]+", name, re.ASCII):
                raise SchemaError(f"{name!r:.80} cannot name a header")
            is_required = place == "path" or parameter.get("required") is True
            if place not in STYLES:
                if is_required:
                    raise Unsupported(f"parameter `{name}` is in `{place}`, which is not supported")
                continue
            media, holder = next(iter(member(parameter, "content", dict).items()), ("", parameter))
            # The specification has no word for this. These are GitHub's, RFC 6570's and Amazon's.
            spans = parameter.get("x-multi-segment") is True or name != name.strip("+*")
            slot = replace(_styled(place, name, parameter), media=media, spans_segments=spans)
            schema = member(self._object(holder), "schema", dict) or {"type": "string"}
            note = {"description": parameter["description"]} if "description" in parameter else {}
            if self._types.flatten(schema).get("default") is not None:
                # Null cannot be written here, so the server would act on a default that the policy had not judged.
                schema = {"not": {"type": "null"}} | schema
            yield _Input(slot, schema | note, is_required)

    def _body(self, operation: Operation) -> tuple[Body | None, list[_Input]]:
        """The fields of a plain object become parameters, so that a policy can name each."""
        described = self._object(operation.definition.get("requestBody", {}))
        offered, is_required = self._contents(described), described.get("required") is True
        media = min(offered, key=lambda each: (not is_json(each), each not in (FORM, MULTIPART)), default="")
        if not media or (operation.method in ("GET", "HEAD") and not is_json(media)):
            return None, []
        schema = offered[media].get("schema", True)
        flat = self._types.flatten(schema)
        if not is_json(media) and media not in (FORM, MULTIPART):
            if media.startswith("multipart/"):
                raise Unsupported(f"its body is `{media}`, and only `{MULTIPART}` is supported")
            is_text = not _is_binary(flat) and re.search(r"^text/|[/+](xml|yaml)$", media)
            raw = (flat if flat.get("type") == "string" else {}) | ({"type": "string"} if is_text else _BYTES)
            return Body(",".join(offered), {}), [_Input(Slot("body", "body"), raw, is_required)]
        properties = dict.fromkeys(flat.get("required", ()), True) | flat.get("properties", {})
        if operation.method == "PATCH":  # A field that is left out keeps its value, so its default says nothing.
            properties = {
                key: part | {"default": None} if isinstance(part, dict) else part for key, part in properties.items()
            }
        encodings = member(offered[media], "encoding", dict)
        fields = [
            self._field(media, key, part, self._object(encodings.get(key, {})), key in flat["required"])
            for key, part in properties.items()
            if not self._types.flatten(part).get("readOnly")
        ]
        slots = {key: _encoded(key, self._object(each)) for key, each in encodings.items()}
        body = Body(media, slots | {each.slot.name: each.slot for each in fields})
        more = flat.get("additionalProperties")
        is_plain = not more if flat.get("properties") else more is False and not is_json(media)
        if not is_plain or {"anyOf", "oneOf"} & flat.keys():
            if media == MULTIPART and fields:
                schema = flat | {"properties": {each.slot.name: each.schema for each in fields}}
            return body, [_Input(Slot("body", "body"), schema, is_required)]
        return body if fields or is_required else None, fields

    def _field(self, media: str, name: str, schema: Any, encoding: dict[str, Any], is_required: bool) -> _Input:
        slot = _encoded(name, encoding)
        if media == MULTIPART:
            flat = self._types.flatten(schema)
            is_list = flat.get("type") == "array"
            item = self._types.flatten(flat.get("items", True)) if is_list else flat
            # Some documents, such as Stripe's, mark an upload by nothing but its name.
            is_named = item.get("type", "string") == "string" and name in ("file", "files")
            if _is_binary(item) or is_named:
                slot = replace(slot, is_file=True, media=slot.media or member(item, "contentMediaType", str))
                schema = flat | ({"items": _BYTES} if is_list else _BYTES)
        return _Input(slot, schema, is_required)

    def _contents(self, holder: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """By media type, without its parameters. Any type at all means JSON, unless the schema asks for a string."""
        contents: dict[str, dict[str, Any]] = {}
        for key, content in member(holder, "content", dict).items():
            media, content = key.partition(";")[0].strip().lower(), self._object(content)
            if not re.fullmatch(r"[\w.+*-]+/[\w.+*-]+", media, re.ASCII):
                continue
            is_any = media == "*/*" and self._types.flatten(content.get("schema", True)).get("type") != "string"
            contents.setdefault("application/json" if is_any or media.endswith("/*+json") else media, content)
        return contents

    def _output(self, definition: dict[str, Any]) -> dict[str, Any] | None:
        schemas = []
        try:
            for status, response in member(definition, "responses", dict).items():
                if str(status).startswith("2"):
                    contents = member(self._object(response), "content", dict)
                    found = (self._object(contents[media]) for media in contents if is_json(media) or media == "*/*")
                    schemas.append(next(found, {}).get("schema", {"type": "null"} if str(status) == "204" else True))
        except SchemaError:
            return None  # The type of a result only informs the planner.
        return {"anyOf": schemas} if schemas else None


def _styled(place: str, name: str, described: dict[str, Any]) -> Slot:
    styles = STYLES["query" if place == "field" else place]
    if (style := member(described, "style", str)) not in styles:
        style = styles[0]
    return Slot(place, name, style, bool(described.get("explode", style == "form")))


def _encoded(name: str, encoding: dict[str, Any]) -> Slot:
    """A form's field has a style only if its `encoding` speaks of one, and then its content type is ignored."""
    if {"style", "explode", "allowReserved"} & encoding.keys():
        return _styled("field", name, encoding)
    return Slot("field", name, media=member(encoding, "contentType", str))


def _is_binary(flat: dict[str, Any]) -> bool:
    return flat.get("format") == "binary" or ("contentMediaType" in flat and "contentEncoding" not in flat)
