"""Tools that run code and commands under bubblewrap, on Linux.

Every call gets a new sandbox whose only writable folders are in memory and end with it. Nothing passes from one call
to the next, so a result depends on no data but its own arguments, whose labels the gate joins onto it.
"""

import math
import os
import re
import selectors
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, fields

from bactrian.grammar.errors import BactrianError

__all__ = ["Sandbox", "SandboxResult", "SandboxUnavailable"]

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/scratch", "LANG": "C.UTF-8"}
_NOBODY = 65534
_MAX_FILES = 100
_FILE_NAME = re.compile(r"\w[\w. -]{0,59}")
_STARTED = b"+"
"""Printed once the sandbox and its caps are in place, which tells their failure from the program's."""


class SandboxUnavailable(BactrianError):
    """The sandbox cannot be set up here, so nothing was run."""


@dataclass(frozen=True)
class SandboxResult:
    exit_code: int
    stdout: str
    stderr: str


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    """Caps for `run_python` and `run_command`, the two methods to give an agent as tools. Sizes are in bytes."""

    seconds: float = 10
    memory: int = 512 << 20
    """The address space of each process."""
    processes: int = 16
    """Threads count too."""
    scratch: int = 64 << 20
    """The size of each writable folder, and of a call's input."""
    output: int = 1 << 20

    def __post_init__(self) -> None:
        for field in fields(self):
            value, kinds = getattr(self, field.name), (int, float) if field.name == "seconds" else (int,)
            if type(value) not in kinds or not 0 < value < math.inf:
                raise ValueError(f"`{field.name}` must be a positive {kinds[-1].__name__}, not {value!r:.40}")
        self._run("/bin/sh", "", {})  # The host learns now, not in the middle of a run, that there is no sandbox.

    def run_python(self, code: str, files: dict[str, str] | None = None) -> SandboxResult:
        """Run a Python program with no network, in a new folder that holds only `files` (name: text).

        Nothing is kept between calls, so print what you need.
        """
        return self._run("python3", code, files or {})

    def run_command(self, command: str, files: dict[str, str] | None = None) -> SandboxResult:
        """Run a shell command with no network, in a new folder that holds only `files` (name: text).

        Pass data in `files`, never inside the command. Nothing is kept between calls, so print what you need.
        """
        return self._run("/bin/sh", command, files or {})

    def _run(self, interpreter: str, program: str, files: Mapping[str, str]) -> SandboxResult:
        bubblewrap = shutil.which("bwrap") if sys.platform == "linux" else None
        if bubblewrap is None:
            raise SandboxUnavailable("the sandbox needs Linux and `bwrap`: apt install bubblewrap")
        contents = self._contents(program, files)
        with ExitStack() as stack:
            descriptors = {path: _in_memory(data, stack) for path, data in contents.items()}
            # The kernel does not count root's processes, so root starts the sandbox as nobody.
            user = _NOBODY if os.getuid() == 0 else None
            try:
                process = subprocess.Popen(
                    [bubblewrap, *self._walls(descriptors), "--", *self._launcher(), interpreter, "/program"],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    pass_fds=tuple(descriptors.values()),
                    env=_ENVIRONMENT,
                    cwd="/",
                    user=user,
                    group=user,
                    extra_groups=[] if user else None,
                )
            except OSError as error:
                raise SandboxUnavailable(f"`{bubblewrap}` cannot be started: {error}") from None
            stack.enter_context(process)
            stack.callback(process.kill)  # Its namespace, and every process in that, ends with it.
            stdout, stderr = self._collect(process)
        if not stdout.startswith(_STARTED):
            raise SandboxUnavailable(
                f"the sandbox could not be set up ({_text(stderr).strip()[:300]}); "
                "it needs bubblewrap 0.8 or later, `prlimit`, and user namespaces for ordinary users"
            )
        return SandboxResult(process.returncode, _text(stdout.removeprefix(_STARTED)), _text(stderr))

    def _contents(self, program: str, files: Mapping[str, str]) -> dict[str, bytes]:
        if len(files) > _MAX_FILES:
            raise ValueError(f"at most {_MAX_FILES} files can be given, not {len(files):,}")
        for name in files:
            if not _FILE_NAME.fullmatch(name):
                raise ValueError(f"{name!r:.80} cannot name a file; use a short plain name such as `data.csv`")
        contents = {"/program": program.encode()} | {f"/scratch/{name}": text.encode() for name, text in files.items()}
        if sum(map(len, contents.values())) > self.scratch:
            raise ValueError(f"the program and its files are larger than {self.scratch:,} bytes")
        return contents

    def _walls(self, descriptors: Mapping[str, int]) -> list[str]:
        options = ["--unshare-all", "--unshare-user", "--disable-userns", "--die-with-parent", "--new-session"]
        options += ["--cap-drop", "ALL", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
        for path in _SYSTEM:
            options += ["--ro-bind-try", path, path]
        for folder in ("/scratch", "/tmp", "/dev/shm"):
            options += ["--size", str(self.scratch), "--tmpfs", folder]
        for name, descriptor in descriptors.items():
            options += ["--file", str(descriptor), name]
        # These two are held in memory and have no size of their own.
        return [*options, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/scratch"]

    def _launcher(self) -> list[str]:
        # One more process, for bubblewrap's own first one.
        caps = {"as": self.memory, "nproc": self.processes + 1, "fsize": self.scratch, "nofile": 256, "core": 0}
        announce = f'printf {_STARTED.decode()}; exec "$@"'
        return ["prlimit", *(f"--{name}={cap}" for name, cap in caps.items()), "/bin/sh", "-c", announce, "sh"]

    def _collect(self, process: "subprocess.Popen[bytes]") -> tuple[bytes, bytes]:
        deadline = time.monotonic() + self.seconds
        overdue = TimeoutError(f"the program ran for more than {self.seconds:g} seconds")
        streams = {pipe.fileno(): bytearray() for pipe in (process.stdout, process.stderr) if pipe}
        with selectors.DefaultSelector() as selector:
            for descriptor in streams:
                os.fchmod(descriptor, 0o622)  # Lets nobody open `/dev/stdout` when the pipe is root's.
                selector.register(descriptor, selectors.EVENT_READ)
            while selector.get_map():
                if (left := deadline - time.monotonic()) <= 0:
                    raise overdue
                for key, _ in selector.select(left):
                    if chunk := os.read(key.fd, 1 << 16):
                        streams[key.fd] += chunk
                    else:
                        selector.unregister(key.fd)
                if sum(map(len, streams.values())) > self.output + len(_STARTED):
                    raise ValueError(f"the program printed more than {self.output:,} bytes")
        try:
            process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            raise overdue from None
        stdout, stderr = map(bytes, streams.values())
        return stdout, stderr


def _in_memory(data: bytes, stack: ExitStack) -> int:
    """A descriptor to read the data from, which then shows neither on disk nor in the list of processes."""
    file = stack.enter_context(os.fdopen(os.memfd_create("input"), "w+b"))
    file.write(data)
    file.seek(0)
    return file.fileno()


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
