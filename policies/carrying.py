"""What `source` lines say of the data that a call puts in a storage, beyond the labels of its arguments.

A writer may store what it fetched itself, so what is declared of its result is saved too.

A move takes data from under the lines that described it. So the labels that the storage's readers give the old name
are compared with those that they give the new one, and whatever the new name would lack is saved. A name may be a
folder, so a condition is asked about all that lies below it as well. It then holds for all of that, fails for all of
it, or is open. An open condition is tried both ways at each end, unless it must come out alike at both.

INVARIANT replay: no fact is asked here, since its answer would not be journalled. A condition that needs one is open.
"""

import re
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Literal

from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN, Label, join_all
from bactrian.policies import sources
from bactrian.policies.binding import Binding
from bactrian.policies.calls import Call, History
from bactrian.policies.conditions import Match, Test
from bactrian.policies.matchers import MATCHERS
from bactrian.policies.source_conditions import Lookup, When
from bactrian.policies.sources import NOBODY, Part
from bactrian.policies.storage import WHOLE, Storage, key_of, keys_meet
from bactrian.policies.terms import Scope
from bactrian.policies.value_tests import Matches
from bactrian.policies.values import Unevaluable, flatten

_MOST_VARIANTS = 256
_ANY_FOLDER = re.compile(r"(\(\?[a-z]+\))?\.\*[^/]*")
"""A pattern that looks for a name wherever it stands. What lies in a folder keeps its name when the folder moves."""

_Below = bool | Literal["open", "by name"]
"""How a test comes out for a name and all below it. `by name` does not depend on where the folder is."""


def carried(storage: Storage, call: Call) -> dict[str, Label]:
    """For each storage that the call writes, what to save there."""
    return {
        name: join_all([_fetched(storage, call, name), *_shed(storage, call, name)])
        for name in storage.written_by(call.tool)
    }


def fetched_part(storage: Storage, tool: str, name: str) -> Part:
    """What a writer's own `source` lines say of the data that it puts in this storage."""
    if (name, tool) in storage.echoes:
        return sources.TRANSPARENT
    return sources.build(tool, storage.binding.declarations[tool], undeclared=CLEAN)


def _fetched(storage: Storage, call: Call, name: str) -> Label:
    """A reply that is merely private, or not described at all, says nothing of what was written."""
    declared = fetched_part(storage, call.tool, name).settled(None, _scope(call.arguments)).strictest
    return declared if declared.origins or declared.tags else CLEAN


def _shed(storage: Storage, call: Call, name: str) -> Iterator[Label]:
    readers, destinations = storage.readers_of(name), storage.destinations(call, name)
    for origin, old in storage.origins(call):
        before = storage.readers_of(origin)
        if readers.keys() <= before.keys():
            for (tool, keys), new in product(readers.items(), destinations):
                if origin != name or old is None or old != new:
                    yield _Move(storage.binding, tool, keys or before[tool], old, new).lost()
        else:  # Other tools will show it, and their lines say nothing of where it came from.
            for tool in (before.keys() - storage.writers) or before:
                yield _Move(storage.binding, tool, before[tool], old, old).strictest()


class _Move:
    """The labels that one reader gives to data under its old name and its new one. None is a name that is not known."""

    def __init__(
        self, binding: Binding, tool: str, keys: Sequence[str], old: Argument | None, new: Argument | None
    ) -> None:
        self._root = binding.parts[tool]
        conditions = [declared.when for declared in binding.declarations[tool] if declared.when]
        parameters = binding.tools[tool].parameters.keys()
        read = parameters & {slot for when in conditions for test, _ in when.surely.tests() for slot in test.slots}
        keys = keys or (list(read) if len(read) == 1 else ())
        self._others = parameters - set(keys) if keys else set()
        self._old, self._new = (_scope(dict.fromkeys(keys, name) if name else {}) for name in (old, new))

    def lost(self) -> Label:
        return join_all(_lacking(old, new) for old, new in self._pairs(self._root, self._root))

    def strictest(self) -> Label:
        return join_all(old.label for old, _ in self._pairs(self._root, self._root))

    def _pairs(self, old: Part, new: Part) -> Iterator[tuple[Part, Part]]:
        """Each part of a result, as it may be declared at the two ends."""
        if old.variants and new.variants:
            ways = [self._ways(when) for when in old.variants.conditions]
            for count, way in enumerate(product(*ways)):
                if count == _MOST_VARIANTS:
                    yield from ((part, sources.TRANSPARENT) for part, _ in self._below(old, old))
                    return
                before, after = zip(*way, strict=True)
                yield from self._below(old.variants.part(before), new.variants.part(after))
        else:
            yield from self._below(old, new)

    def _below(self, old: Part, new: Part) -> Iterator[tuple[Part, Part]]:
        yield old, new
        for name, child in old.fields.items():
            yield from self._pairs(child, new.fields[name])
        if old.each and new.each:
            yield from self._pairs(old.each, new.each)

    def _ways(self, when: When) -> list[tuple[bool, bool]]:
        """How a condition may come out at the old name and the new."""
        either = (True, False)
        if when.fields:
            return list(product(either, either))
        ends = (self._old, self._new)
        before, after = ([_below(test, scope, self._others) for test, _ in when.surely.tests()] for scope in ends)
        old, new = (
            when.outcome(None, scope) if all(isinstance(each, bool) for each in found) else None
            for scope, found in zip(ends, (before, after), strict=True)
        )
        if old is None and before == after and "open" not in before:
            return [(True, True), (False, False)]
        return list(product(either if old is None else (old,), either if new is None else (new,)))


def _below(test: Test, scope: Scope, others: Collection[str]) -> _Below:
    if all(slot in others for slot in test.slots):
        return "by name"
    if not isinstance(test, Lookup) or len(test.slots) != 1 or not (name := scope.slots.get(test.slots[0])):
        return "open"
    lookup, key = test.test, key_of(name.value)
    is_under = isinstance(lookup, Match) and lookup.matcher is MATCHERS["under"]
    is_spelled_freely = bool(name.label.origins) and not is_under
    try:
        if key == WHOLE or is_spelled_freely or test.terms[0].value(scope) != name.value:
            return "open"
        if isinstance(lookup, Matches):
            is_anywhere = all(_ANY_FOLDER.fullmatch(pattern.readings[0].pattern) for pattern in lookup.patterns)
            return "by name" if is_anywhere and lookup.accepts(name.value, scope) is False else "open"
        if isinstance(lookup, Match) and not is_under:
            return "open"
        if is_under and replace(lookup, doubt=False).holds(scope):
            return True
        return "open" if any(keys_meet(key, key_of(each)) for each in flatten(test.terms[1].value(scope))) else False
    except Exception:
        return "open"


def _lacking(old: Part, new: Part) -> Label:
    """As much of the old label as the new one may not cover."""
    by_argument = any(group.slots for group in new.readers or ())
    keeps_readers = not new.label.public and not by_argument
    if new.named_readers:
        keeps_readers &= old.named_readers and old.readers == new.readers
    return Label(
        NOBODY if new.label.origins else old.label.origins,
        None if keeps_readers else old.label.readers,
        old.label.tags - new.label.tags,
    )


def _scope(arguments: Mapping[str, Argument]) -> Scope:
    def no_fact(name: str, given: tuple[Hashable, ...], compute: Callable[[], Any]) -> Any:
        raise Unevaluable(f"`{name}` is not asked before a write")

    return Scope(dict(arguments), History(fetch_fact=no_fact))
