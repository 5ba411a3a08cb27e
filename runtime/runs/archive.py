"""The stored parts of one conversation, each under the digest of its text.

They form a hash tree. A turn's journal holds the digest of the snapshot that it began from. That holds the digests of
the index's buckets and of the log, and a bucket holds those of its variables. So the journal's hash chain covers all
that the turn was given, nothing that a paused turn needs is ever overwritten, and an unchanged part is stored once.
"""

import json
from collections.abc import Iterator, Mapping

from bactrian.journal.errors import Unreplayable
from bactrian.journal.events import digest
from bactrian.journal.kinds import Fields
from bactrian.journal.slots import Slots
from bactrian.runs.snapshots import Entry, Snapshot

_BUCKETS = 64
_LOG_LENGTH = 4_000
"""How many characters of the log a snapshot holds itself."""


class Archive:
    def __init__(self, slots: Slots, name: str, room: int) -> None:
        self.slots, self.name, self._room = slots, name, room
        self._unsaved: dict[str, str] = {}
        self._known: set[str] = set()
        self._buckets: dict[str, dict[str, Entry]] = {}

    def add(self, text: str) -> str:
        """It is stored by the next `save` or `swap`."""
        if (key := digest(text)) not in self._known:
            self._unsaved[key] = text
        return key

    def read(self, key: str) -> str:
        text = self._unsaved.get(key) or self.slots.get(self.name, key)
        if text is None or digest(text) != key:
            raise Unreplayable(f"a stored part of the conversation `{self.name}` is missing or was changed")
        self._known.add(key)
        return text

    def save(self) -> None:
        if self._unsaved:
            self.slots.put(self.name, self._unsaved)
            self._unsaved = {}

    def swap(self, key: str, old: str | None, new: str) -> bool:
        if is_swapped := self.slots.swap(self.name, key, old, new, self._unsaved):
            self._unsaved = {}
        return is_swapped

    def entry(self, snapshot: Snapshot, name: str) -> Entry | None:
        return self._bucket(snapshot, _place(name)).get(name)

    def assign(self, snapshot: Snapshot, entries: Mapping[str, Entry | None]) -> None:
        """None removes a variable. Then the oldest values are dropped until the rest fit."""
        self._assign(snapshot, entries)
        if snapshot.size <= self._room:
            return
        every = [each for place in snapshot.buckets for each in self._bucket(snapshot, place).items()]
        snapshot.size = sum(entry.size for _, entry in every)
        for name, entry in sorted(every, key=lambda each: each[1].turn):
            if snapshot.size > self._room and entry.size:
                self._assign(snapshot, {name: entry._replace(digest="", size=0)})

    def _assign(self, snapshot: Snapshot, entries: Mapping[str, Entry | None]) -> None:
        buckets: dict[str, dict[str, Entry]] = {}
        for name, entry in entries.items():
            bucket = buckets.setdefault(_place(name), dict(self._bucket(snapshot, _place(name))))
            if name in bucket and (entry is None or bucket[name].yields_to(entry)):
                snapshot.size -= bucket.pop(name).size
            if entry and name not in bucket:
                bucket[name] = entry
                snapshot.size += entry.size
        snapshot.buckets |= {place: self.add(json.dumps(bucket)) for place, bucket in buckets.items()}

    def _bucket(self, snapshot: Snapshot, place: str) -> dict[str, Entry]:
        """A damaged one costs its variables."""
        if (key := snapshot.buckets.get(place)) is None:
            return {}
        if key not in self._buckets:
            try:
                self._buckets[key] = {each: Entry(*fields) for each, fields in json.loads(self.read(key)).items()}
            except Unreplayable:
                self._buckets[key] = {}
        return self._buckets[key]

    def append(self, snapshot: Snapshot, record: Fields) -> None:
        snapshot.log.append(record)
        if len(text := json.dumps([snapshot.log, snapshot.earlier_log])) > _LOG_LENGTH:
            snapshot.log, snapshot.earlier_log = [], self.add(text)

    def log(self, snapshot: Snapshot) -> Iterator[Fields]:
        """The newest first."""
        records, earlier = snapshot.log, snapshot.earlier_log
        yield from reversed(records)
        while earlier:
            records, earlier = json.loads(self.read(earlier))
            yield from reversed(records)


def _place(name: str) -> str:
    return str(int(digest(name)[:4], 16) % _BUCKETS)
