"""Keeps two turns that overlap from making the same effect.

Two turns overlap if one was open when the other began, as when a message arrives while a turn waits for approval. The
later planner may then ask for what the earlier turn has done or is yet to do. So before a turn makes an effect, it
claims the tool and the exact values for itself, by compare-and-swap. A claim is void once its call has certainly not
acted. The last good claim is enough to keep: a turn that is still open overlaps it, if it overlapped one before.

An effect is claimed both with its defaults and without them. A plan may spell one out, and a default may be new at each
call, or come with a deploy.
"""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import chain

from bactrian.interpreter.host import Request
from bactrian.journal import kinds
from bactrian.journal.errors import UnknownRun, Unreplayable
from bactrian.journal.events import digest
from bactrian.journal.fingerprints import fingerprint
from bactrian.journal.ids import CallId
from bactrian.journal.journal import Journal, interrupting
from bactrian.journal.records import judged
from bactrian.state.actions import Action

_Claim = tuple[str, int, str]
"""A run, its number in the conversation, and one of its calls."""


def old_claims(turns: Iterable[tuple[int, Journal]]) -> dict[str, str]:
    """The slots for the effects of numbered turns of the first release, which claimed nothing."""
    claims: dict[str, list[_Claim]] = {}
    for number, turn in turns:
        for key in dict.fromkeys(started.key for started in turn.every(kinds.START)):
            if decided := judged(turn, CallId.parse(key)):
                slot = _old_slot(decided.details["tool"], decided.values["arguments"])
                claims.setdefault(slot, []).append((turn.run_id, number, key))
    return {slot: json.dumps(each) for slot, each in claims.items()}


def _old_slot(tool: str, shown: kinds.Fields) -> str:
    """Their journals hold the values only as they were shown."""
    return f"old effect {digest(json.dumps([tool, shown], sort_keys=True))}"


@dataclass(frozen=True, slots=True)
class Claims:
    journal: Journal
    conversation: str
    number: int
    waiting: Collection[str]
    """The turns that were open when this one began."""

    def rival(self, key: CallId, action: Action, request: Request) -> str | None:
        """The run that is making this effect, or has made it. If there is none, it is now this run's to make."""
        values = action.values
        given = {name: values[name] for name in [*values][: len(request.positional)]}
        given |= {name: value for name, value in values.items() if name in request.keywords or name in action.amended}
        slots = dict.fromkeys(f"effect {fingerprint((action.call.tool, each))}" for each in (given, values))
        with interrupting():
            old = self.journal.store.slots.get(self.conversation, _old_slot(action.call.tool, action.shown))
            rivals = chain([self._overlapping(self._good(old))], (self._claim(key, slot) for slot in slots))
            return next(filter(None, rivals), None)

    def _claim(self, key: CallId, slot: str) -> str | None:
        slots, mine = self.journal.store.slots, (self.journal.run_id, self.number, str(key))
        while True:
            stored = slots.get(self.conversation, slot)
            good = [each for each in self._good(stored) if each != mine]
            if rival := self._overlapping(good):
                return rival
            if slots.swap(self.conversation, slot, stored, json.dumps([*good[-1:], mine]), {}):
                return None

    def _overlapping(self, claims: list[_Claim]) -> str | None:
        return next((run for run, number, _ in claims if number > self.number or run in self.waiting), None)

    def _good(self, stored: str | None) -> list[_Claim]:
        return [each for each in self._parse(stored) if not self._is_void(each[0], each[2])]

    def _parse(self, stored: str | None) -> list[_Claim]:
        try:
            return [
                (str(run), int(number), str(CallId.parse(call))) for run, number, call in json.loads(stored or "[]")
            ]
        except (ValueError, TypeError, AttributeError):
            if self.waiting:
                raise Unreplayable(f"the effects of the conversation `{self.conversation}` are damaged") from None
            return []

    def _is_void(self, run_id: str, call: str) -> bool:
        try:
            turn = self.journal if run_id == self.journal.run_id else Journal.read(self.journal.store, run_id)
        except (Unreplayable, UnknownRun):
            return False
        if result := turn.find(kinds.RESULT, key := CallId.parse(call)):
            return result.details["outcome"] == "failed"
        return turn.ended and not turn.find(kinds.START, key)
