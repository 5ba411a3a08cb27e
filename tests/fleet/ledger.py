"""The workers' tools. Each effect is a line in the file `ledger` of their folder, which nothing ever removes."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from bactrian import Tool

_PAUSE = 0.02


def _record(line):
    time.sleep(_PAUSE)
    with Path("ledger").open("a") as ledger:
        ledger.write(line + "\n")
    time.sleep(_PAUSE)


def invoice(number: int) -> str:
    """The text of an invoice."""
    time.sleep(_PAUSE)
    return f"confidential-payee-{number}"


def post(entry: str) -> None:
    _record(f"post {entry}")


def pay(to: str) -> None:
    _record(f"pay {to}")


def archive(entry: str, idempotency_key: str) -> None:
    """As a service that honours keys: the record and the key are one atomic step."""
    time.sleep(_PAUSE)
    with suppress(FileExistsError):
        Path(f"archive-{idempotency_key}").symlink_to(entry)


def save(name: str, text: str) -> None:
    """Kills its process once the text is there, if the test wants that."""
    Path(f"file-{name}").write_text(text)
    _record(f"save {name}")
    with suppress(FileNotFoundError):
        Path(f"die-in-{name}").unlink()
        os.kill(os.getpid(), signal.SIGKILL)


def load(name: str) -> str:
    path = Path(f"file-{name}")
    return path.read_text() if path.exists() else ""


def hold(name: str) -> None:
    """Goes on only once the test has made the file `name`."""
    _record(f"hold {name}")
    while not Path(name).exists():
        time.sleep(_PAUSE)
    _record(f"released {name}")


def crash(entry: str) -> None:
    _record(f"crash {entry}")
    os.kill(os.getpid(), signal.SIGKILL)


def is_open() -> list[str]:
    """A fact, which is asked for just before an effect. It stops its process, once, if the test wants that."""
    with suppress(FileNotFoundError):
        Path("freeze-next").unlink()
        os.kill(os.getpid(), signal.SIGSTOP)
    return ["open"]


def guarded(door: str) -> None:
    _record(f"guarded {os.getpid()}")


TOOLS = [invoice, post, pay, Tool(archive, idempotent=True), save, load, hold, crash, guarded]
FACTS = {"is_open": is_open}
