"""Who has a run, and whether they are still there.

A wrong guess here costs no safety: an owner that was taken for dead is refused at its next write or call, and
every effect is written down before it is made.
"""

import os
import platform
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from secrets import token_hex
from weakref import WeakSet, WeakValueDictionary

from bactrian.journal.events import digest
from bactrian.journal.store_protocol import RunInfo
from bactrian.threads import Flag

LEASE_SECONDS = 30.0
active: set[str] = set()
"""The owners at work in this process."""
inherited: set[str] = set()
"""The owners that were at work when this process was forked. Their runs stay with the parent."""
stop_flags: WeakValueDictionary[str, Flag] = WeakValueDictionary()
"""By owner, the flag that stops its run in this process."""
_all_leases: "WeakSet[Leases]" = WeakSet()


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


def interrupt(owner: str) -> None:
    """Tell an owner that its run was cancelled. While it waits for a call it writes nothing, and so would not hear."""
    if owner in active and (flag := stop_flags.get(owner)):
        flag.set()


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


class Leases:
    """The leases that this process holds in one store. While there are any, a thread renews them."""

    def __init__(self, renew: Callable[[Mapping[str, str]], None]) -> None:
        """`renew` takes the runs' ids by owner."""
        self._renew = renew
        self.reset()
        _all_leases.add(self)

    def reset(self) -> None:
        self._runs: dict[str, str] = {}
        self._lock = threading.Lock()
        self._renewing = False

    def keep(self, run_id: str, owner: str) -> None:
        with self._lock:
            self._runs[owner] = run_id
            if not self._renewing:
                threading.Thread(target=self._keep_renewing, name="bactrian-leases", daemon=True).start()
                self._renewing = True

    def drop(self, owner: str) -> None:
        with self._lock:
            self._runs.pop(owner, None)

    def _keep_renewing(self) -> None:
        while True:
            time.sleep(LEASE_SECONDS / 4)
            with self._lock:
                runs = dict(self._runs)
                if not runs:
                    self._renewing = False
                    return
            self._renew(runs)


def _after_fork_in_child() -> None:
    """A child has none of its parent's threads, and must not keep the leases of a parent that dies."""
    inherited.update(active)
    active.clear()
    for leases in _all_leases:
        leases.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
