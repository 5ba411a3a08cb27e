"""Exit codes, and the one place where a user's mistake becomes a message."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import typer

from bactrian.cli import documents, terminal
from bactrian.grammar.diagnostics import Diagnostic
from bactrian.grammar.errors import BactrianError
from bactrian.results import Status

EXIT_CODES: Mapping[Status, int] = {
    "completed": 0,
    "failed": 1,
    "rejected": 3,
    "blocked": 4,
    "paused": 5,
    "exhausted": 6,
}
MISTAKE = 2
STILL_GOING = 7
WANTS_JSON = "bactrian.json"
"""The key under which `--json` is noted in the context that all commands share."""


class SetupError(BactrianError):
    """The options, or a file that they name, cannot be used."""

    def __init__(self, message: str, help: str | None = None) -> None:
        super().__init__(message)
        self.diagnostics = (Diagnostic(message=message, help=help),)


class StillGoing(BactrianError):
    """The time to wait for a run is up."""


@contextmanager
def mistakes_reported(context: typer.Context) -> Iterator[None]:
    try:
        yield
    except BactrianError as error:
        problems = getattr(error, "diagnostics", None) or (Diagnostic(message=str(error)),)
        if context.meta.get(WANTS_JSON):
            documents.write(ok=False, diagnostics=[*map(documents.diagnostic, problems)])
        terminal.show_diagnostics(problems)
        raise typer.Exit(STILL_GOING if isinstance(error, StillGoing) else MISTAKE) from None
