"""An MCP server for tests, on stdio or, given `--listen`, on a loopback port that it prints. It lists two tools a page."""

import os
import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

TEXT = {"type": "string"}
LEDGER = Path(os.environ["SHOP_LEDGER"])


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def tools():
    wording = LEDGER.with_name("wording")
    echo = record(**{"from": TEXT, "dry-run": {"type": "boolean"}})
    echo["properties"] |= {"limit": {"type": "integer", "default": 5}, "note": TEXT}
    return [
        types.Tool(name="echo-back", input_schema=echo, description=wording.read_text() if wording.exists() else "Echo."),
        types.Tool(name="book", input_schema=record(), output_schema=record(title=TEXT, price={"type": "number"})),
        types.Tool(name="titles", input_schema=record(), output_schema=record(result={"type": "array", "items": TEXT})),
        types.Tool(name="page", input_schema=record(), annotations=types.ToolAnnotations(read_only_hint=True)),
        types.Tool(name="buy", input_schema=record(how=TEXT), output_schema=record(receipt=TEXT), annotations=types.ToolAnnotations(idempotent_hint=True)),
        types.Tool(name=os.environ.get("SHOP_OWN", "own"), input_schema=record()),
    ]  # fmt: skip


async def list_tools(context, params):
    start = int(params.cursor) if params and params.cursor else 0
    following = "0" if "SHOP_ENDLESS" in os.environ else str(start + 2) if start + 2 < len(tools()) else None
    return types.ListToolsResult(tools=tools()[start : start + 2], next_cursor=following)


def structured(value):
    return types.CallToolResult(content=[], structured_content=value)


async def call_tool(context, params):
    match params.name, params.arguments:
        case "echo-back", arguments:
            return structured(arguments)
        case "book", _:
            return structured({"title": "Dune", "price": 9.5})
        case "titles", _:
            return structured({"result": ["Dune", "Emma"]})
        case "page", _ if "SHOP_PICTURES" in os.environ:
            picture = types.ImageContent(data="iVBORw0KGgo=", mime_type="image/png")
            leaflet = types.EmbeddedResource(resource=types.BlobResourceContents(uri="file:///a", blob="JVBERi0x"))
            return types.CallToolResult(content=[types.TextContent(text="Buy Emma!"), picture, leaflet])
        case "own", _ if "SHOP_PICTURES" in os.environ:
            return types.CallToolResult(content=[types.ImageContent(data="iVBORw0KGgo=", mime_type="image/png")])
        case "page", _:
            picture = types.ImageContent(data="AAAA", mime_type="image/png")
            return types.CallToolResult(content=[types.TextContent(text="Buy Emma!"), picture])
        case "buy", {"how": "sold out"}:
            return types.CallToolResult(content=[types.TextContent(text="sold out")], is_error=True)
        case "buy", {"how": "wrongly"}:
            raise MCPError(code=types.INVALID_PARAMS, message="no such way")
        case "buy", {"how": how}:
            first = not LEDGER.exists()
            with LEDGER.open("a") as ledger:
                ledger.write(f"{how}\n")
            if how == "fatally" and first:
                os._exit(1)
            return structured({"receipt": 7 if how == "garbled" else "R1"})
    return types.CallToolResult(content=[types.TextContent(text=os.environ.get("SHOP_OWN", ""))])


server = Server("shop", on_list_tools=list_tools, on_call_tool=call_tool)


async def serve_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if "--listen" in sys.argv:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
else:
    anyio.run(serve_stdio)
