"""One entry of a journal, and the hash chain that links the entries of a run."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from os import urandom
from typing import Any, Protocol

from bactrian.interpreter.values.from_host import MAX_DEPTH
from bactrian.interpreter.values.to_host import to_json
from bactrian.journal import codec
from bactrian.journal.errors import Unreplayable

FORMAT = 1
"""The version of entries, of their hashes and of the encoding of values."""
SMALL = 4096
"""A payload of up to this many characters is always held in memory. A longer one may be left in its database."""
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


class _Source(Protocol):
    @property
    def name(self) -> str: ...
    def payload(self, run_id: str, sequence: int, /) -> str | None: ...


class Stored:
    """Stands for a payload that is left in its database."""

    def __init__(self, store: _Source, run_id: str, sequence: int, values_hash: str) -> None:
        self.store, self.run_id, self.sequence, self.values_hash = store, run_id, sequence, values_hash

    def read(self) -> str:
        text = self.store.payload(self.run_id, self.sequence)
        if text is None:
            raise Unreplayable(
                f"the values of event {self.sequence} of run `{self.run_id}` are no longer in its store; "
                "large values are read from there, so read them before the run is pruned"
            )
        if not is_payload(text, self.values_hash):
            raise damaged(self.run_id, self.sequence, self.store.name)
        return text

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """A copy of an event may go where its database is out of reach."""
        return str, (self.read(),)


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
    _payload: str | Stored = field(repr=False, compare=False)

    @property
    def values(self) -> Mapping[str, Any]:
        """Large ones are read from the database each time, which can raise `StoreError`."""
        values: Mapping[str, Any] | None = vars(self).get("_values")
        if values is None:
            values, is_small = decoded(self), 0 < held_size(self) <= SMALL
            if not (is_small and codec.is_as_shown(payload_of(self))):
                values = to_json(values, -2 * MAX_DEPTH)  # What was accepted must be shown, however deep it lies.
            if is_small:
                vars(self)["_values"] = values
        return values

    def export(self, *, values: bool = False) -> dict[str, Any]:
        """The event as a line of an audit log."""
        line = {"format": FORMAT, **_covered(self), "hash": self.hash}
        return line | {"values": self.values} if values else line


def held_size(event: Event) -> int:
    """How much of its payload is in memory: all or nothing."""
    return 0 if isinstance(payload := event._payload, Stored) else len(payload)


def payload_of(event: Event) -> str:
    return payload.read() if isinstance(payload := event._payload, Stored) else payload


def set_payload(event: Event, payload: str | Stored) -> None:
    """In place, for whoever has the event. It is the same payload, held in another way."""
    vars(event)["_payload"] = payload


def is_payload(text: object, values_hash: str) -> bool:
    return isinstance(text, str) and digest(text) == values_hash


def decoded(event: Event, classes: Mapping[str, type] | None = None) -> Any:
    """A new copy of its values."""
    return codec.decode(payload_of(event), classes, event.details.get("tool"))[1]


def damaged(run_id: str, sequence: int, store: str) -> Unreplayable:
    place = f", in the store {store}" if store else ""
    return Unreplayable(f"the journal of run `{run_id}` is damaged: event {sequence} is missing or was changed{place}")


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
    payload = codec.encode([urandom(16).hex(), values])
    covered: dict[str, Any] = {
        "run_id": run_id,
        "sequence": previous.sequence + 1 if previous else 1,
        "kind": kind,
        "key": key,
        "time": now(),
        "details": details,
        "values_hash": digest(payload),
    }
    event = object.__new__(Event)  # The `__init__` of a frozen class is slow.
    vars(event).update(covered, hash=_link(previous.hash if previous else "", covered), _payload=payload)
    return event


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def first_break(lines: Iterable[Mapping[str, Any]]) -> int | None:
    """The number of the first exported event of a run that does not follow from those before it."""
    previous = ""
    for number, line in enumerate(lines, 1):
        covered = {name: value for name, value in line.items() if name not in ("format", "hash", "values")}
        try:
            if line.get("sequence") != number or line.get("hash") != _link(previous, covered):
                return number
        except (TypeError, ValueError, RecursionError):  # A damaged row can hold what JSON cannot.
            return number
        previous = line["hash"]
    return None
