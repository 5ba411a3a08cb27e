"""`pin`."""

from dataclasses import replace
from difflib import unified_diff
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from bactrian.cli import options, terminal
from bactrian.cli.errors import EXIT_CODES, SetupError
from bactrian.cli.flags import read_settings
from bactrian.cli.loading import open_servers

app = typer.Typer()


@app.command("pin")
def pin_tools(context: typer.Context, config: options.Config = None, mcp: options.Mcp = None) -> None:
    """Accept what the MCP servers now say about their tools.

    It shows what changes, and at a terminal it asks first.
    """
    settings = read_settings(context)
    lock = settings.mcp_lock
    if not settings.mcp or lock is None:
        raise SetupError("there are no MCP servers whose tools to pin", "add `--mcp FILE`")
    try:
        # The servers are asked once, for a draft, so that what is shown is exactly what is pinned.
        with TemporaryDirectory(dir=lock.parent, prefix=".pin-") as scratch:
            draft, before = Path(scratch, lock.name), b""
            if lock.exists():
                draft.write_bytes(before := lock.read_bytes())
            with open_servers(replace(settings, mcp_lock=draft), update_lock=True):
                after = draft.read_bytes() if draft.exists() else b""
            if after == before:
                terminal.write(f"{lock} is up to date.")
                return
            _show_changes(before, after)
            if terminal.is_interactive() and not terminal.confirm("The planner will trust this text. Pin it?"):
                raise typer.Exit(EXIT_CODES["rejected"])
            draft.replace(lock)
    except OSError as error:
        raise SetupError(f"cannot update {lock}: {str(error.strerror).lower()}") from None
    terminal.write(f"Pinned in {lock}.")


def _show_changes(before: bytes, after: bytes) -> None:
    old, new = (content.decode(errors="replace").splitlines() for content in (before, after))
    for line in unified_diff(old, new, "pinned", "now", lineterm=""):
        terminal.write((line, {"+": "good", "-": "bad"}.get(line[0], "faint")))
