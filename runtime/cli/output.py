"""Prints a run's output as it settles."""

from typing import TextIO

from bactrian.cli import terminal
from bactrian.journal.errors import StoreError
from bactrian.journal.journal import Journal
from bactrian.journal.output import pieces_after, settled_output
from bactrian.results import Run


class LiveOutput:
    """For one run. It leaves out what the run had printed before this command took it up."""

    def __init__(self, file: TextIO | None = None) -> None:
        self._file = file
        self._events: int | None = None
        self._pieces = 0
        self._is_mid_line = False

    def follow(self, journal: Journal) -> None:
        if self._file is None:
            return
        try:
            if self._events is None:
                self._events, self._pieces = len(journal.events), len(settled_output(journal.events))
            for event in journal.events[self._events :]:
                pieces = pieces_after(self._pieces, event)
                self._print("".join(text for text, _ in pieces), self._file)
                self._events, self._pieces = event.sequence, self._pieces + len(pieces)
            if journal.status == "paused":  # A question may come next.
                self.end_line()
        except (OSError, StoreError):  # The run goes on without its reader.
            self._file = None

    def finish(self, run: Run) -> None:
        self._print("".join(text for text, _ in run.pieces[self._pieces :]))
        self.end_line()

    def end_line(self) -> None:
        """So that what is written next cannot pass for the rest of a line of output, nor the other way round."""
        if self._is_mid_line and terminal.is_interactive():
            terminal.write(err=True)
        self._is_mid_line = False

    def _print(self, text: str, file: TextIO | None = None) -> None:
        if text:
            terminal.write(text, end="", file=file)
            self._is_mid_line = not text.endswith("\n")
