"""Who has a run, and whether they are still there.

A wrong guess here costs no safety: an owner that was taken for dead is refused at its next write or call, and
every effect is written down before it is made.
"""

import os
import platform
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from secrets import token_hex

from bactrian.journal.events import digest
from bactrian.journal.stores import RunInfo

LEASE_SECONDS = 30.0
active: set[str] = set()
"""The owners at work in this process."""


@cache
def _machine() -> str:
    """Names the set of processes whose ids mean the same here."""
    parts = [platform.node()]
    with suppress(OSError):
        parts += [Path("/proc/sys/kernel/random/boot_id").read_text(), str(Path("/proc/self/ns/pid").readlink())]
    return digest(" ".join(parts))[:16]


def new_owner() -> str:
    active.add(owner := f"{_machine()}:{os.getpid()}:{token_hex(8)}")
    return owner


def is_held(run: RunInfo) -> bool:
    if not run.owner:
        return False
    machine, process, _ = run.owner.split(":")
    if machine == _machine() and int(process) == os.getpid():
        return run.owner in active
    return time.time() < run.lease and (machine != _machine() or _exists(int(process)))


def _exists(process: int) -> bool:
    if os.name != "posix":
        return True
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
