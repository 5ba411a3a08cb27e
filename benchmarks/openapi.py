"""How much of an OpenAPI document loads, and the processor time to load it and to run a first plan.

Give it the paths of documents in JSON, which may be gzipped. No request is sent.
"""

import gzip
import json
import sys
import time
import warnings
from pathlib import Path

from bactrian import Agent, Policy
from bactrian.integrations.openapi import openapi_tools


def measure(path: Path) -> str:
    document = json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
    schemes = document.get("components", {}).get("securitySchemes", {})
    credentials = {name: ("user", "key") if each.get("scheme") == "basic" else "key" for name, each in schemes.items()}
    start = time.process_time()
    with warnings.catch_warnings(record=True) as left_out:
        warnings.simplefilter("always")
        tools = openapi_tools(document, base_url="http://127.0.0.1", credentials=credentials)
    loaded = time.process_time()
    run = Agent(tools=tools, policy=Policy.parse("allow *")).execute("print(1)")
    ran = time.process_time()
    assert run.output == "1\n", run.error
    for warning in left_out:
        print(warning.message, file=sys.stderr)
    return f"| {path.name} | {len(tools)} of {len(tools) + len(left_out)} | {loaded - start:.2f} | {ran - loaded:.2f} |"


def main() -> None:
    print("| Document | Operations loaded | Load, s | First run, s |\n|---|--:|--:|--:|")
    for path in sys.argv[1:]:
        print(measure(Path(path)), flush=True)


if __name__ == "__main__":
    main()
