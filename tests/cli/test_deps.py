from pathlib import Path

TOOLS = """
from bactrian import RunContext

def connect(ctx):
    return f"database of {ctx.user}"

def where(ctx: RunContext) -> str:
    return ctx.deps

DEPS = connect
"""


def test_a_tools_module_makes_the_deps(bactrian):
    Path("tenants.py").write_text(TOOLS)
    Path("tenants.policy").write_text("allow *")
    command = "exec plan.py --tools tenants.py --policy tenants.policy --user ann"
    assert "database of ann" in bactrian(command, plan="print(where())").stdout
    assert bactrian(command, plan="connect()").exit_code != 0
