"""Makes a tool of each operation in an OpenAPI 3 document.

The document says what can be called. The host says where, and holds the credentials, which are added after the gate
and so are in no plan, prompt or journal.
"""

import json
import math
import re
import warnings
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from bactrian.integrations import require_extra
from bactrian.integrations.json_schema import SchemaError, SchemaTooLarge, SchemaTypes, follow, member
from bactrian.integrations.openapi_document import read_document
from bactrian.tools.tool import Tool

require_extra("openapi", "httpx2", "yaml")

from bactrian.integrations.openapi_requests import Server, as_text, fill_path, header_value  # noqa: E402

__all__ = ["openapi_tools"]

_METHODS = ("get", "head", "post", "put", "patch", "delete", "options")
_PATH = re.compile(r"/(?:[\w.~!$&'()*+,;=:@/-]|\{[^{}/]+\})*")
_RESERVED_HEADER = re.compile(
    r"accept(-encoding)?|authorization|connection|content-(length|type|encoding)|cookie|expect|forwarded|host|te"
    r"|transfer-encoding|upgrade|proxy-.*|x-forwarded-.*|x-(http-)?method(-override)?|x-(original|rewrite)-url"
)
_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|"}


class _Unsupported(SchemaError):
    """The operation is well formed, but cannot be called from here."""


@dataclass(frozen=True, slots=True)
class _Slot:
    """Where in a request a value goes: `path`, `query`, `header`, `cookie`, `body`, or a `field` of the body."""

    place: str
    name: str
    style: str = ""
    explode: bool = True


@dataclass(frozen=True, slots=True)
class _Credential:
    slot: _Slot
    value: str = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)


def openapi_tools(
    document: str | PathLike[str] | Mapping[str, Any],
    *,
    base_url: str,
    credentials: Mapping[str, str | tuple[str, str]] | None = None,
    operations: Iterable[str] | None = None,
    timeout: float = 30,
    max_response_bytes: int = 4 << 20,
) -> list[Tool]:
    """Tools for a document: the path of a JSON or YAML file, or its data. Its `servers` are ignored.

    `credentials` gives, by the name of a security scheme, a key or token, or a user and password. `operations` names
    the tools to make; without it, those that cannot be called are left out with a warning.
    """
    if not (0 < timeout < math.inf and max_response_bytes > 0):
        raise ValueError("`timeout` and `max_response_bytes` must be positive")
    data = document if isinstance(document, Mapping) else read_document(Path(document))
    if not isinstance(data, Mapping) or not str(data.get("openapi")).startswith("3."):
        raise SchemaError("this is not an OpenAPI 3 document: it has no `openapi: 3.x`")
    api = _Api(data, credentials or {})
    secrets = [secret for credential in api.credentials.values() for secret in credential.secrets]
    server = Server(base_url, secrets, timeout, max_response_bytes)
    wanted = None if operations is None else set(operations)
    tools: dict[str, Tool] = {}
    for name, method, path, operation in api.operations():
        if wanted is not None and name not in wanted:
            continue
        try:
            if name in tools:
                raise SchemaError("another operation has the same name")
            tools[name] = api.tool(name, method, path, operation, server)
        except SchemaError as error:
            message = f"operation `{name}` ({method} {path!r:.100}): {error}"
            if wanted is not None or not isinstance(error, _Unsupported):
                raise SchemaError(message) from None
            warnings.warn(f"left out {message}", stacklevel=2)
    if unknown := (wanted or set()) - tools.keys():
        raise ValueError(f"the document has no operation `{min(unknown)}`")
    return list(tools.values())


class _Api:
    def __init__(self, document: Mapping[str, Any], credentials: Mapping[str, str | tuple[str, str]]) -> None:
        self._document = document
        self._types = SchemaTypes(document, prefix=str(member(document, "info", dict).get("title", "Api"))[:24])
        schemes = member(member(document, "components", dict), "securitySchemes", dict)
        if unknown := credentials.keys() - schemes.keys():
            raise ValueError(f"the document has no security scheme `{min(unknown)}`; it has {sorted(schemes)}")
        self.credentials = {
            name: _credential(name, self._object(schemes[name]), given) for name, given in credentials.items()
        }

    def operations(self) -> Iterator[tuple[str, str, str, dict[str, Any]]]:
        for path, item in member(self._document, "paths", dict).items():
            item = {} if path.startswith("x-") else self._object(item)
            for method in filter(item.__contains__, _METHODS):
                operation = self._object(item[method])
                name = member(operation, "operationId", str) or f"{method} {re.sub('[^A-Za-z0-9]+', ' ', path)}"
                parameters = [*member(item, "parameters", list), *member(operation, "parameters", list)]
                name = re.sub(r"[^\w.:/-]+", "_", name).strip("_.:/-")[:128]
                yield name, method.upper(), path, operation | {"parameters": parameters}

    def tool(self, name: str, method: str, path: str, operation: dict[str, Any], server: Server) -> Tool:
        if not _PATH.fullmatch(path) or {".", ".."} & set(path.split("/")):
            raise _Unsupported("a path must begin with `/` and hold no query, fragment, escape or `..`")
        credentials = self._security(operation)
        media, inputs = self._body(method, operation)
        slots: dict[str, _Slot] = {}
        properties, required = {}, []
        for slot, schema, is_required in [*self._parameters(path, operation), *inputs]:
            key = slot.name
            while key in slots:
                key = f"{'body' if slot.place == 'field' else slot.place}_{key}"
            slots[key], properties[key] = slot, schema
            required += [key] if is_required else []
        has_fields = any(slot.place == "field" for slot in slots.values())

        async def call(arguments: dict[str, Any]) -> Any:
            values = {slots[key]: value for key, value in arguments.items()}
            values |= {credential.slot: credential.value for credential in credentials}
            places: dict[str, dict[str, Any]] = {place: {} for place in ("path", "header", "cookie", "body", "field")}
            query, taken = [], {slot.name for slot in (*slots.values(), *values) if slot.place == "query"}
            for slot, value in values.items():
                if slot.place == "query":
                    query += _query_pairs(slot, value, taken)
                else:
                    places[slot.place][slot.name] = value
            headers = {key: header_value(key, value) for key, value in places["header"].items() if value is not None}
            if places["cookie"]:
                headers["cookie"] = "; ".join(map("=".join, places["cookie"].items()))
            body = None
            if has_fields or places["body"]:
                body, headers["content-type"] = json.dumps(places["body"].get("body", places["field"])).encode(), media
            headers["accept"] = "application/json, */*;q=0.5"
            return await server.call(method, fill_path(path, places["path"]), query, headers, body)

        texts = dict.fromkeys(filter(None, (member(operation, key, str) for key in ("summary", "description"))))
        return self._types.tool(
            call,
            name=name,
            schema={"properties": properties, "required": required},
            description="\n".join(texts),
            returns=self._result(name, operation),
            timeout=None,
        )

    def _object(self, node: Any) -> dict[str, Any]:
        node = follow(node, self._document)
        if not isinstance(node, dict):
            raise SchemaError(f"the document has a {type(node).__name__} where an object belongs")
        return node

    def _security(self, operation: dict[str, Any]) -> list[_Credential]:
        """The first alternative that the host can meet, and none only if there is no other."""
        listed = member(operation if "security" in operation else self._document, "security", list)
        alternatives = sorted(map(self._object, listed), key=lambda schemes: not schemes)
        for schemes in alternatives or [{}]:
            if schemes.keys() <= self.credentials.keys():
                return [self.credentials[name] for name in schemes]
        raise _Unsupported(f"it needs `credentials` for {list(alternatives[0])}")

    def _parameters(self, path: str, operation: dict[str, Any]) -> Iterator[tuple[_Slot, Any, bool]]:
        placeholders = re.findall(r"\{([^{}]+)\}", path)
        declared: dict[tuple[str, str], dict[str, Any]] = {("path", name): {} for name in placeholders}
        for parameter in map(self._object, operation["parameters"]):
            declared[member(parameter, "in", str), member(parameter, "name", str)] = parameter
        hosts = {(each.slot.place, each.slot.name.lower()) for each in self.credentials.values()}
        for (place, name), parameter in declared.items():
            is_required, style = place == "path" or parameter.get("required") is True, member(parameter, "style", str)
            if (place, name.lower()) in hosts or (place == "header" and _RESERVED_HEADER.fullmatch(name.lower())):
                continue
            if place == "path" and name not in placeholders:
                raise SchemaError(f"the path has no `{{{name}}}`")
            if place == "header" and not re.fullmatch(r"[\w.-]+", name, re.ASCII):
                raise SchemaError(f"{name!r:.80} cannot name a header")
            if place not in ("path", "query", "header") or style in ("matrix", "label") or "content" in parameter:
                if is_required:
                    raise _Unsupported(f"the place or style of parameter `{name}` is not supported")
                continue
            schema = member(parameter, "schema", dict) or {"type": "string"}
            note = {"description": parameter["description"]} if "description" in parameter else {}
            explode = bool(parameter.get("explode", style not in _SEPARATORS))
            yield _Slot(place, name, style, explode), schema | note, is_required

    def _body(self, method: str, operation: dict[str, Any]) -> tuple[str, list[tuple[_Slot, Any, bool]]]:
        """The fields of a plain object become parameters, so that a policy can name each."""
        body = self._object(operation.get("requestBody", {}))
        media, schema = self._json_content(body)
        is_required = body.get("required") is True
        if not media:
            if body and method not in ("GET", "HEAD"):
                raise _Unsupported("its body is not JSON")
            return "", []
        flat = self._types.flatten(schema)
        if not flat.get("properties") or flat.get("additionalProperties") or {"anyOf", "oneOf"} & flat.keys():
            return media, [(_Slot("body", "body"), schema, is_required)]
        # A default would overwrite a field that a PATCH means to leave alone.
        override = {"default": None} if method == "PATCH" else {}
        return media, [
            (_Slot("field", key), part | override if isinstance(part, dict) else part, key in flat["required"])
            for key, part in (dict.fromkeys(flat["required"], True) | flat["properties"]).items()
            if not self._types.flatten(part).get("readOnly")
        ]

    def _json_content(self, holder: dict[str, Any]) -> tuple[str, Any]:
        for media, content in member(holder, "content", dict).items():
            if found := re.match(r"application/([a-z0-9.-]+\+)?json\b(?!-)|\*/\*", media):
                return found[0].replace("*/*", "application/json"), self._object(content).get("schema", True)
        return "", None

    def _result(self, name: str, operation: dict[str, Any]) -> Any:
        schemas = []
        for status, response in member(operation, "responses", dict).items():
            if str(status).startswith("2"):
                media, schema = self._json_content(self._object(response))
                schemas.append(schema if media else {"type": "null"} if str(status) == "204" else True)
        try:
            return self._types.annotation({"anyOf": schemas}, f"{name} result")
        except SchemaTooLarge:
            return Any  # The type of a result only informs the planner.


def _credential(name: str, scheme: dict[str, Any], given: str | tuple[str, str]) -> _Credential:
    kind = member(scheme, "scheme", str).lower() if scheme.get("type") == "http" else scheme.get("type")
    authorization = _Slot("header", "authorization")
    if kind == "basic":
        if not (isinstance(given, tuple) and list(map(type, given)) == [str, str]):
            raise ValueError(f"the credential for `{name}` must be a tuple of a user and a password")
        token = b64encode(":".join(given).encode()).decode()
        # Some services take a key as the user, with no password.
        return _Credential(authorization, f"Basic {token}", (token, given[1] or given[0]))
    if not isinstance(given, str) or not (secret := header_value(name, given)):
        raise ValueError(f"the credential for `{name}` must be text that is not empty")
    if kind in ("bearer", "oauth2", "openIdConnect"):
        return _Credential(authorization, f"Bearer {secret}", (secret,))
    if kind == "apiKey" and scheme.get("in") in ("header", "query", "cookie"):
        slot = _Slot(scheme["in"], member(scheme, "name", str))
        return _Credential(slot, secret, (secret, secret.rpartition(" ")[2]))  # It may be given as `Token abc`.
    raise SchemaError(f"the kind of security scheme `{name}` is not supported")


def _query_pairs(slot: _Slot, value: Any, taken: set[str]) -> list[tuple[str, str]]:
    if isinstance(value, dict) and slot.style == "deepObject":
        return [(f"{slot.name}[{key}]", as_text(item)) for key, item in value.items()]
    if isinstance(value, dict) and slot.explode:
        if clash := value.keys() & (taken - {slot.name}):
            raise ValueError(f"`{slot.name}` cannot have the key `{min(clash)}`, which is another parameter")
        return [(key, as_text(item)) for key, item in value.items()]
    if isinstance(value, dict):
        value = [part for pair in value.items() for part in pair]
    texts = [] if value is None else list(map(as_text, value if isinstance(value, list) else [value]))
    if texts and not slot.explode:
        texts = [_SEPARATORS.get(slot.style, ",").join(texts)]
    return [(slot.name, text) for text in texts]
