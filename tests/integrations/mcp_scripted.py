"""An MCP server on stdio that lists the tools in its argument, well formed or not. A tool's `reply` is its result."""

import json
import sys

TOOLS = json.loads(sys.argv[1])

for message in map(json.loads, sys.stdin):
    match message:
        case {"method": "initialize"}:
            about = {"name": "scripted", "version": "0"}
            answer = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
        case {"method": "tools/list"}:
            answer = {"result": {"tools": TOOLS}}
        case {"method": "tools/call", "params": {"name": name}} if name != "hang":
            (tool,) = (each for each in TOOLS if each.get("name") == name)
            answer = {"result": {"content": [{"type": "text", "text": name}]} | tool.get("reply", {})}
        case {"method": method, "id": _} if method != "tools/call":
            answer = {"error": {"code": -32601, "message": "unknown"}}
        case _:
            continue
    sys.stdout.write(json.dumps(answer | {"jsonrpc": "2.0", "id": message["id"]}) + "\n")
    sys.stdout.flush()
