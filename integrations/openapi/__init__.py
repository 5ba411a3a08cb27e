"""Makes a tool of each operation in an OpenAPI 3 document.

The document says what can be called. The host says where, and holds the credentials, which are added after the gate
and so are in no plan, prompt or journal.
"""

import math
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from typing import Any

from bactrian.integrations import require_extra
from bactrian.tools.annotations import ToolDefinitionError
from bactrian.tools.schemas import SchemaError, member
from bactrian.tools.tool import Tool

require_extra("openapi", "httpx2", "yaml")

from bactrian.integrations.openapi.credentials import Credentials  # noqa: E402
from bactrian.integrations.openapi.document import Unsupported, object_at, read_document  # noqa: E402
from bactrian.integrations.openapi.operations import Api, Operation  # noqa: E402
from bactrian.integrations.openapi.server import Server  # noqa: E402

__all__ = ["openapi_tools"]

_METHODS = ("get", "head", "post", "put", "patch", "delete", "options")


def openapi_tools(
    document: str | PathLike[str] | Mapping[str, Any],
    *,
    base_url: str,
    credentials: Mapping[str, str | tuple[str, str]] | None = None,
    operations: Iterable[str] | None = None,
    timeout: float = 30,
    max_response_bytes: int = 4 << 20,
    servers: Mapping[str, str] | None = None,
) -> list[Tool]:
    """Tools for a document: the path of a JSON or YAML file, or its data.

    `credentials` gives, by the name of a security scheme, a key or token, or a user and password. `operations` names
    the tools to make; without it, those that cannot be made are left out with a warning. Every request goes to
    `base_url`, unless `servers` maps the URL of one of the operation's own servers to another address.
    """
    if not (0 < timeout < math.inf and max_response_bytes > 0):
        raise ValueError("`timeout` and `max_response_bytes` must be positive")
    data = read_document(document)
    held = Credentials(data, credentials or {})
    base = Server(base_url, held.secrets, timeout, max_response_bytes)
    others = {url.rstrip("/"): base.at(address) for url, address in (servers or {}).items()}
    faults: list[SchemaError] = []
    routes: dict[str, set[str]] = {}
    found = list(_operations(data, routes, faults))
    if unknown := others.keys() - {url for each in found for url in each.servers}:
        raise ValueError(f"no operation of the document has the server `{min(unknown)}`")
    if operations is not None:
        wanted = set(operations)
        if unknown := wanted - {each.name for each in found}:
            raise ValueError("; ".join([f"the document has no operation `{min(unknown)}`", *map(str, faults[:3])]))
        found, faults = [each for each in found if each.name in wanted], []
    api = Api(data, held, routes)
    tools: dict[str, Tool] = {}
    for each in found:
        try:
            tool = api.tool(each, next((others[url] for url in each.servers if url in others), base))
            if tools.setdefault(tool.identifier, tool) is not tool:
                raise SchemaError("another operation has the same name")
        except ToolDefinitionError as error:
            kind = Unsupported if isinstance(error, Unsupported) else SchemaError
            faults.append(kind(f"operation `{each.name}` ({each.method} {each.path!r:.100}): {error}"))
    for fault in faults:
        if operations is not None or not (tools or isinstance(fault, Unsupported)):
            raise fault
        warnings.warn(f"left out {fault}", stacklevel=2)
    return list(tools.values())


def _operations(
    document: Mapping[str, Any], routes: dict[str, set[str]], faults: list[SchemaError]
) -> Iterator[Operation]:
    """Also fills in `routes`, with the methods of each path, and `faults`, with what cannot be read."""
    for path, node in member(document, "paths", dict).items():
        try:
            item = {} if path.startswith("x-") else object_at(node, document)
        except SchemaError as error:
            routes[path] = set(map(str.upper, _METHODS))
            faults.append(SchemaError(f"path {path!r:.100}: {error}"))
            continue
        for method in filter(item.__contains__, _METHODS):
            routes.setdefault(path, set()).add(method.upper())
            try:
                own = object_at(item[method], document)
                name = member(own, "operationId", str) or f"{method} {re.sub('[^A-Za-z0-9]+', ' ', path)}"
                name = re.sub(r"[^\w.:/-]+", "_", name).strip("_.:/-")[:128]
                parameters = [*member(item, "parameters", list), *member(own, "parameters", list)]
                listed = member(own, "servers", list) or member(item, "servers", list)
                servers = [member(object_at(each, document), "url", str).rstrip("/") for each in listed]
                yield Operation(name, method.upper(), path, servers, own | {"parameters": parameters})
            except SchemaError as error:
                faults.append(SchemaError(f"operation {method.upper()} {path!r:.100}: {error}"))
