"""The only way to the terminal. All text is escaped here, and none of it is ever read as markup."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from io import BufferedWriter, FileIO, TextIOWrapper
from typing import TYPE_CHECKING, Any, TextIO

import typer

from bactrian.grammar.diagnostics import Diagnostic, render, visible

if TYPE_CHECKING:
    from rich.status import Status

Piece = str | tuple[str, str]
"""Text, or text and its tone."""

_NARROWEST = 30
_TONES: dict[str, dict[str, Any]] = {
    "plain": {},
    "strong": {"bold": True},
    "faint": {"dim": True},
    "good": {"fg": "green", "bold": True},
    "doubt": {"fg": "yellow", "bold": True},
    "alarm": {"fg": "red", "bold": True, "reverse": True},
    "bad": {"fg": "red", "bold": True},
}


def write(*pieces: Piece, err: bool = False, end: str = "\n", file: TextIO | None = None) -> None:
    stream = file or (sys.stderr if err else sys.stdout)
    coloured = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    parts = []
    for piece in pieces:
        text, tone = (piece, "plain") if isinstance(piece, str) else piece
        parts.append(typer.style(visible(text), **_TONES[tone]) if coloured and _TONES[tone] else visible(text))
    encoding = stream.encoding or "utf-8"
    line = ("".join(parts) + end).encode(encoding, "backslashreplace").decode(encoding)
    typer.echo(line, file=stream, nl=False)


def note(text: str) -> None:
    write((text, "faint"), err=True)


def quote(text: str, *, margin: str = "  > ", err: bool = False) -> None:
    """Set text off with a margin, so that none of its lines can pass for one of ours. A terminal gets it wrapped."""
    width = max(shutil.get_terminal_size().columns - len(margin), _NARROWEST)
    wraps = (sys.stderr if err else sys.stdout).isatty()
    for line in visible(text).rstrip("\n").split("\n"):
        rows = textwrap.wrap(line, width, subsequent_indent="    ", break_on_hyphens=False) if wraps else [line]
        for row in rows or [""]:
            write((margin, "faint"), row, err=err)


def show_diagnostics(diagnostics: Iterable[Diagnostic], *, err: bool = True) -> None:
    if text := render(diagnostics):
        write(text, err=err)


def show_log(name: str) -> None:
    """Write a logger's lines to standard error. They may quote a tool's exception, so they are escaped too."""
    import logging

    class Escaping(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            write(self.format(record).replace("\n", "\n    "), err=True)

    handler, logger = Escaping(), logging.getLogger(name)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False


def is_interactive() -> bool:
    """Whether a person can both see a question and answer it."""
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def confirm(question: str) -> bool:
    return ask(f"{question} [y/N]") in ("y", "yes")


def ask(question: str) -> str:
    """The answer, in lower case."""
    return ask_for_line(question).strip().lower()


def ask_for_line(question: str) -> str:
    """Empty at the end of the input."""
    _discard_typed_ahead()
    return read_line(question)


def read_line(prompt: str) -> str:
    """Empty at the end of the input."""
    write((f"{prompt} ", "strong"), err=True, end="")
    line: str = sys.stdin.readline()
    if not line.endswith("\n"):
        write(err=True)
    return line


def _discard_typed_ahead() -> None:
    """An answer typed before the question was shown is not an answer to it."""
    if sys.platform != "win32":
        import termios

        with suppress(OSError, termios.error):
            termios.tcflush(sys.stdin, termios.TCIFLUSH)


@contextmanager
def stdout_reserved() -> Iterator[TextIO]:
    """Send to standard error whatever the host's code prints, and whatever its subprocesses do. Gives the real one."""
    real = sys.stdout
    with ExitStack() as stack:
        with suppress(OSError):  # a stream need not have a descriptor
            out, err = sys.stdout.fileno(), sys.stderr.fileno()
            sys.stdout.flush()
            saved = os.dup(out)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, out)
            stack.callback(sys.stdout.flush)
            os.dup2(err, out)
            raw = FileIO(saved, "w", closefd=False)
            real = TextIOWrapper(BufferedWriter(raw), real.encoding)
            stack.callback(raw.close)  # What a broken pipe left in the buffer must not go to a later file.
        stack.enter_context(redirect_stdout(sys.stderr))
        yield real


class Spinner:
    """Shows that something slow is going on, where there is a terminal to show it."""

    def __init__(self) -> None:
        self._status: Status | None = None

    def start(self, text: str) -> None:
        self.stop()
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.text import Text

            self._status = Console(file=sys.stderr).status(Text(visible(text), style="dim"))
            self._status.start()

    def stop(self) -> None:
        if self._status:
            self._status.stop()
            self._status = None
