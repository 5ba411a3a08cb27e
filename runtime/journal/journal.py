"""The journal of one run: look a step up if it has happened, and write it down if it has not.

A journal holds every event, but not every payload. With a database it keeps the small ones, and others until they come
to a megabyte; the rest are read again, and checked against their hashes, whenever they are wanted. Without a database
it must keep them all, so it begins no new work once they pass its `capacity`.
"""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from operator import attrgetter
from typing import Self, TypeVar, cast, overload

from bactrian.interpreter.errors import Exhausted, Halt
from bactrian.journal import codec, kinds, owners
from bactrian.journal.class_names import AmbiguousClass
from bactrian.journal.errors import Busy, StoreError, UnknownRun, Unreplayable
from bactrian.journal.events import (
    FORMAT,
    SMALL,
    Event,
    Stored,
    damaged,
    decoded,
    first_break,
    is_payload,
    new_event,
    payload_of,
    set_payload,
)
from bactrian.journal.ids import CallId, Key, key_text
from bactrian.journal.kinds import D, Entry, K, Kind, NewEntry, V
from bactrian.journal.store_protocol import OPEN, QUEUED, RUNNING, RunInfo, Store

T = TypeVar("T")
_ONLY_WHEN_CAUGHT_UP = (kinds.PLANNING, kinds.PLAN, kinds.START, kinds.PAUSE, kinds.END)
_NEW_WORK = (kinds.PLANNING, kinds.DECISION, kinds.PREVIEW, kinds.START)
_ONLY_WITH_ROOM = (kinds.PLANNING, kinds.DECISION, kinds.PREVIEW)
"""INVARIANT once: a call that has been decided is made and recorded, however full the journal is."""
_HELD_BESIDE_A_DATABASE = 1_000_000


class JournalFull(Exhausted):
    help = 'give the agent a database, as with `store="sqlite:///runs.db"`, or raise `Limits(memory=...)`'

    def __init__(self) -> None:
        super().__init__("memory", "with no `store`, the run's arguments and results need too much memory")


class Interrupted(Halt):
    """The run cannot go on here and now. It is left as its journal has it, and can be resumed."""

    def __init__(self, cause: StoreError) -> None:
        super().__init__(str(cause))
        self.cause = cause


class interrupting:
    """For a run's other work with its store, which must stop the run if it fails, as a write to its journal does."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, StoreError):
            raise Interrupted(error) from error


@dataclass
class _Follower:
    run_id: str | None
    see: Callable[["Journal"], None]


_follower: ContextVar[_Follower | None] = ContextVar("follower", default=None)


@contextmanager
def following(run_id: str | None, see: Callable[["Journal"], None]) -> Iterator[None]:
    """Show `see` a run's journal whenever the block claims it or writes to it. None is the next run that it creates."""
    token = _follower.set(_Follower(run_id, see))
    try:
        yield
    finally:
        _follower.reset(token)


class Journal:
    """Only its owner can write to it. Use it as a context manager, to give it up again."""

    def __init__(self, store: Store, info: RunInfo, events: list[Event], owner: str = "") -> None:
        self.store = store
        self.run_id = info.id
        self.conversation = info.conversation
        self.events: list[Event] = []
        self.status = info.status
        self.cancelled = info.cancelled
        self.was_abandoned = False
        """Whether its last owner died or froze with it."""
        self.listener: Callable[[Event], None] = lambda event: None
        self.is_leaving: Callable[[], bool] = lambda: False
        """Whether the owner wants to be gone: it records the calls under way, and begins no other."""
        self.capacity = math.inf
        """How many bytes of payloads it may hold, if there is no database to leave them in."""
        self._follower: _Follower | None = None
        self._held = 0
        self._owner = owner
        self._lease_renewed = 0.0
        self._latest: dict[str, dict[str, Event]] = defaultdict(dict)
        self._by_kind: dict[str, list[Event]] = defaultdict(list)
        for event in events:
            self._add(event)
        self._ahead = {event.key for event in self.every(kinds.START)}
        self._lock = threading.RLock()
        self._failure: StoreError | None = None

    @classmethod
    def create(
        cls, store: Store, run_id: str, conversation: str | None, details: kinds.Beginning, values: kinds.Work
    ) -> Self:
        """A run for a queue is left without an owner, for a worker to claim."""
        first = new_event(run_id, None, *kinds.RUN.new(None, {"format": FORMAT, **details}, values))
        is_queued = "queue" in details
        info = RunInfo(
            id=run_id,
            status=QUEUED if is_queued else RUNNING,
            conversation=conversation,
            created=first.time,
            updated=first.time,
            length=1,
            head=first.hash,
            owner="" if is_queued else owners.new_owner(),
        )
        try:
            store.create(info, first)
        except BaseException:
            owners.active.discard(info.owner)
            raise
        journal = cls(store, info, [first], info.owner)
        journal._hold_or_let_go(first, payload_of(first))
        if (follower := _follower.get()) and follower.run_id is None:
            follower.run_id = run_id
        return journal._followed()

    @classmethod
    def read(cls, store: Store, run_id: str, owner: str = "") -> Self:
        """Raises `StoreError` if the run is unknown, or its journal is not as it was written."""
        info = require_run(store, run_id)
        events = store.events(run_id)
        if info.length < len(events) <= require_run(store, run_id).length:  # Its owner has written more meanwhile.
            del events[info.length :]
        version = events[0].details.get("format") if events else None
        if isinstance(version, int) and version not in range(1, FORMAT + 1):
            raise StoreError(
                f"the run `{run_id}` is in an unknown format, perhaps of a newer Bactrian; upgrade to open it"
            )
        if broken := first_break(event.export() for event in events):
            raise damaged(run_id, broken, store.name)
        if not events or (len(events), events[-1].hash) != (info.length, info.head):
            raise damaged(run_id, min(len(events), info.length) + 1, store.name)
        journal = cls(store, info, events, owner)
        if journal.ended == (info.status in OPEN):
            raise Unreplayable(f"the run `{run_id}` is damaged: its status does not fit event {len(events)}, its last")
        for event in events:  # One payload at a time. One that is fetched is checked as it comes.
            if not isinstance(event._payload, Stored) and not is_payload(event._payload, event.values_hash):
                raise damaged(run_id, event.sequence, store.name)
            journal._hold_or_let_go(event, payload_of(event))
        return journal

    @classmethod
    def claim(cls, store: Store, run_id: str, known: Self | None = None) -> Self:
        """Take over an open run. One that has ended can only be read. Raises `Busy` if someone else has it.

        A journal that is `known` is not read again, if the run is still as it has it.
        """
        info = require_run(store, run_id)
        if info.status not in OPEN:
            return cls.read(store, run_id)._followed()
        owner = owners.new_owner()
        try:
            if owners.is_held(info) or not store.hand_over(run_id, info.owner, owner, info.lease):
                raise Busy(f"the run `{run_id}` is being carried on by another process or thread")
            if known and known._is_as(require_run(store, run_id)):
                known._owner = owner
                return known._followed()
            journal = cls.read(store, run_id, owner)
            journal.was_abandoned = bool(info.owner) and info.status != "paused"
            return journal._followed()
        except BaseException:
            _give_up(store, run_id, owner)
            raise

    def _followed(self) -> Self:
        follower = _follower.get()
        self._follower = follower if follower and follower.run_id == self.run_id else None
        if self._follower:
            self._follower.see(self)
        return self

    @property
    def is_followed(self) -> bool:
        """A fleet's worker cannot know who reads the store, so it takes it that somebody does."""
        return self._follower is not None or self.queue is not None

    def _is_as(self, info: RunInfo) -> bool:
        mine = (len(self.events), self.events[-1].hash, self.status)
        return (info.length, info.head, info.status) == mine and not info.cancelled

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            owner, self._owner = self._owner, ""
        if owner:
            _give_up(self.store, self.run_id, owner)

    @property
    def owner(self) -> str:
        return self._owner

    @property
    def ended(self) -> bool:
        return kinds.END in self._latest

    def has(self, kind: str) -> bool:
        return kind in self._latest

    @property
    def first(self) -> Entry[kinds.Header, kinds.Work]:
        return cast("Entry[kinds.Header, kinds.Work]", self.events[0])

    @property
    def ending(self) -> kinds.Ending | None:
        """Its end, or else its last pause."""
        return self.find(kinds.END) or self.find(kinds.PAUSE)

    @property
    def header(self) -> kinds.Header:
        """The details that the run began with. For one that was queued, the worker that accepted it added some."""
        accepted = self.find(kinds.ACCEPT)
        return {**self.first.details, **accepted.details} if accepted else self.first.details

    @property
    def queue(self) -> str | None:
        """The fleet's queue that the run was submitted to, if any."""
        return self.first.details.get("queue")

    @overload
    def find(self, kind: Kind[None, D, V]) -> Entry[D, V] | None: ...
    @overload
    def find(self, kind: Kind[K, D, V], key: K) -> Entry[D, V] | None: ...
    def find(self, kind: str, key: Key = None) -> Event | None:
        """The latest event of that kind with that key."""
        latest = self._latest.get(kind)  # Most kinds never occur in a run, and then the key need not be spelled.
        return latest.get(key_text(key)) if latest else None

    def every(self, kind: Kind[K, D, V]) -> list[Entry[D, V]]:
        return cast("list[Entry[D, V]]", self._by_kind[kind].copy())

    def among(self, *wanted: str) -> list[Event]:
        """The events of these kinds, in order."""
        return sorted((event for kind in wanted for event in self._by_kind[kind]), key=attrgetter("sequence"))

    def reach(self, key: CallId) -> None:
        """Note that the replay has come to this call."""
        self._ahead.discard(str(key))

    def forgo_replay(self) -> None:
        """Let the run be ended without coming to its calls again."""
        self._ahead.clear()

    def values(self, event: Entry[D, V], classes: Mapping[str, type]) -> V:
        """An event's values, exactly as they were written."""
        try:
            with interrupting():
                return decoded(event, classes)  # type: ignore[no-any-return]
        except AmbiguousClass as error:
            raise self.mismatch(str(error)) from None
        except codec.UnknownClass as name:
            raise self.mismatch(f"it holds a value of the class `{name}`, which is gone or has changed") from None

    def mismatch(self, reason: str) -> Interrupted:
        return Interrupted(Unreplayable(f"the run `{self.run_id}` cannot be replayed: {reason}"))

    def write(self, entry: NewEntry[D, V], status: str = RUNNING) -> Entry[D, V]:
        with self._lock:
            if self.ended or not self._owner:
                raise self.mismatch("it now does something that its journal does not record")
            # INVARIANT once: a replay that went another way is blind to the effects it missed, so could repeat them.
            if self._ahead and entry.kind in _ONLY_WHEN_CAUGHT_UP and not self.cancelled:
                raise self.mismatch(f"it stops short of call {min(self._ahead)}; has a validator or a limit changed?")
            if entry.kind in _NEW_WORK:
                self.require_staying()
            if entry.kind in _ONLY_WITH_ROOM and self._held > self.capacity and not self.store.is_durable:
                raise JournalFull
            event = new_event(self.run_id, self.events[-1], *entry)
            self.cancelled |= self._renewing_lease(self.store.append, event, self._owner, status)
            self._add(event)
            self.status = status
            self.listener(event)
            self._hold_or_let_go(event, payload_of(event))
            if self._follower:
                self._follower.see(self)
        return cast("Entry[D, V]", event)

    def _add(self, event: Event) -> None:
        self.events.append(event)
        self._latest[event.kind][event.key] = event
        self._by_kind[event.kind].append(event)

    def _hold_or_let_go(self, event: Event, payload: str) -> None:
        if self.store.is_durable and len(payload) > max(SMALL, _HELD_BESIDE_A_DATABASE - self._held):
            set_payload(event, Stored(self.store, self.run_id, event.sequence, event.values_hash))
        else:
            set_payload(event, payload)
            self._held += 0 if event.kind == kinds.SHADOW else len(payload)

    def require_staying(self) -> None:
        if self.is_leaving():
            raise Interrupted(Busy(f"the run `{self.run_id}` is left to another worker, as this one is stopping"))

    def is_lease_fresh(self) -> bool:
        return 0 <= time.time() - self._lease_renewed < owners.LEASE_SECONDS / 4

    def require_lease(self) -> None:
        """INVARIANT once: a process that stood still since its last write may have a successor, so it asks again."""
        while not self.is_lease_fresh():
            with self._lock:
                self._renewing_lease(self._keep_lease)

    def _keep_lease(self) -> None:
        if not self._owner or not self.store.hand_over(self.run_id, self._owner, self._owner):
            raise Busy(f"the run `{self.run_id}` was taken over by another process")

    def _renewing_lease(self, write: Callable[..., T], *arguments: object) -> T:
        asked = time.time()  # The answer may be old by the time it is heard.
        try:
            if self._failure:  # It is not known whether that write happened, so no other may follow.
                raise self._failure
            answer = write(*arguments)
        except StoreError as error:
            self._failure, self._lease_renewed = error, 0.0
            raise Interrupted(error) from error
        self._lease_renewed = asked
        return answer


def require_run(store: Store, run_id: str) -> RunInfo:
    if not isinstance(run_id, str):
        raise TypeError(f"a run is named by its `id`, not by a `{type(run_id).__name__}`")
    info = store.info(run_id) if run_id.isprintable() else None
    if info is None:
        raise UnknownRun(run_id)
    return info


def _give_up(store: Store, run_id: str, owner: str) -> None:
    with suppress(StoreError):  # The lease will run out instead.
        store.hand_over(run_id, owner, "")
    owners.active.discard(owner)
