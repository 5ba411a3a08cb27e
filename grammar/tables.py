"""Build LALR tables with Lark, once, and keep them in the user's cache folder.

Lark's own cache is a pickle in the shared temporary folder, which would let another user run code here. Ours is JSON
in a private folder, named by a digest of all that decides its content and headed by a checksum. A cache that is
missing, damaged, writable by others or impossible to write costs a rebuild, and nothing more.
"""

import hashlib
import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_cache_path

if TYPE_CHECKING:
    from lark import Lark

_FORMAT = 1
_building = threading.Lock()


@cache
def lark_parser(grammar_name: str, **options: Any) -> "Lark":
    """Return the thread-safe parser of a grammar in this folder. `options` are Lark's, as plain values."""
    from lark import Lark
    from lark.grammar import Rule
    from lark.lexer import TerminalDef

    def build(grammar: str) -> object:
        return Lark(grammar, parser="lalr", **options).memo_serialize([TerminalDef, Rule])

    data, memo = json.loads(cached_tables(grammar_name, build, variant=repr(options)), object_hook=_with_integer_keys)
    parser: Lark = Lark._load_from_dict(data, memo)  # type: ignore[no-untyped-call]
    return parser


def cached_tables(grammar_name: str, build: Callable[[str], object], *, variant: str) -> bytes:
    """Return `build(text of the grammar)` as JSON. `variant` must change whenever `build` does."""
    grammar = Path(__file__).with_name(grammar_name).read_text(encoding="utf-8")
    key = _digest(repr((_FORMAT, grammar, variant, _lark_release(), sys.version_info[:2])).encode())
    with _building:
        with suppress(OSError, RuntimeError, ValueError):
            return _read(_cache_file(grammar_name, key))
        tables = json.dumps(build(grammar), separators=(",", ":")).encode()
        with suppress(OSError, RuntimeError):
            _write(_cache_file(grammar_name, key), tables)
        return tables


def _cache_file(grammar_name: str, key: bytes) -> Path:
    return user_cache_path("bactrian", appauthor=False) / "tables" / f"{grammar_name}-{key[:24].decode()}.json"


def _lark_release() -> bytes:
    """Identify Lark by the file that holds its version, which is far quicker than importing it."""
    spec = find_spec("lark")
    return Path(spec.origin).read_bytes() if spec and spec.origin and spec.has_location else b""


def _read(path: Path) -> bytes:
    with path.open("rb") as stream:
        status = os.fstat(stream.fileno())
        if sys.platform != "win32" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
            raise PermissionError(f"someone else could have written {path}")
        checksum, _, tables = stream.read().partition(b"\n")
    if checksum != _digest(tables):
        raise ValueError(f"{path} is damaged")
    return tables


def _write(path: Path, tables: bytes) -> None:
    from tempfile import mkstemp

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = mkstemp(dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(_digest(tables) + b"\n" + tables)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


def _with_integer_keys(mapping: dict[str, Any]) -> dict[str | int, Any]:
    """Undo what JSON does to the numbers that Lark gives its states and rules."""
    return {int(key) if key.isdecimal() else key: value for key, value in mapping.items()}


def _after_fork_in_child() -> None:
    """The thread that was building, if any, stayed with the parent."""
    global _building
    _building = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
