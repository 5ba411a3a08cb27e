"""One entry of a journal, and the hash chain that links the entries of a run."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from hashlib import sha256
from secrets import token_hex
from typing import Any

from bactrian.interpreter.values.to_host import to_json
from bactrian.journal import codec

FORMAT = 1
"""The version of entries, of their hashes and of the encoding of values."""
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


@dataclass(frozen=True, kw_only=True)
class Event:
    """One step of a run. Only `values` can hold data from a tool; a plan, in `details`, may quote the request."""

    run_id: str
    sequence: int
    kind: str
    key: str
    """What it is about: `2` is the second plan, `2.5` its fifth call, and `2.5.1` a call that this one delegated."""
    time: str
    details: Mapping[str, Any]
    values_hash: str
    hash: str
    """Covers all of the above, and the hash of the event before."""
    _payload: str = field(repr=False)

    @cached_property
    def values(self) -> Mapping[str, Any]:
        return to_json(codec.decode(self._payload)[1])  # type: ignore[no-any-return]

    def export(self, *, values: bool = False) -> dict[str, Any]:
        """The event as a line of an audit log."""
        line = {"format": FORMAT, **_covered(self), "hash": self.hash}
        return line | {"values": self.values} if values else line


def _covered(event: Event) -> dict[str, Any]:
    return {
        name: getattr(event, name) for name in ("run_id", "sequence", "kind", "key", "time", "details", "values_hash")
    }


def digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()


def _link(previous: str, covered: Mapping[str, Any]) -> str:
    return digest(previous + _canonical(covered))


def new_event(
    run_id: str, previous: Event | None, kind: str, key: str, details: Mapping[str, Any], values: Mapping[str, Any]
) -> Event:
    # The salt keeps a guessable value from being found by its hash in an export.
    payload = codec.encode([token_hex(16), values])
    covered: dict[str, Any] = {
        "run_id": run_id,
        "sequence": previous.sequence + 1 if previous else 1,
        "kind": kind,
        "key": key,
        "time": now(),
        "details": details,
        "values_hash": digest(payload),
    }
    return Event(**covered, hash=_link(previous.hash if previous else "", covered), _payload=payload)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def first_break(lines: Iterable[Mapping[str, Any]]) -> int | None:
    """The number of the first exported event of a run that does not follow from those before it."""
    previous = ""
    for number, line in enumerate(lines, 1):
        covered = {name: value for name, value in line.items() if name not in ("format", "hash", "values")}
        if line.get("sequence") != number or line.get("hash") != _link(previous, covered):
            return number
        previous = line["hash"]
    return None
