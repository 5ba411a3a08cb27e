"""Vary a call's circumstances in ways that the solver's examples do not: an undeclared role, and time between calls."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from bactrian.interpreter.host import Argument
from bactrian.policies.calls import Call, Decision, History
from bactrian.policies.ledger import MemoryLedger, seconds
from bactrian.policies.tooling.analysis.changes import Version, show_call
from bactrian.policies.tooling.analysis.witnesses import Witness

_GAPS = (None, "2m", "2h", "2d", "60d")
_SCALES = (1, 10, 100, 1000, 10_000)
_MOST_EARLIER = 25


def scenarios(witness: Witness, strict: Version, loose: Version) -> Iterator[tuple[str, Decision, Decision]]:
    """Each with the decisions of both. The witness is a call that `loose` lets through."""
    call, history = witness.play(loose.binding)
    versions = (strict, loose)
    for role in (history.role, "_".join(["not", *sorted(strict.binding.roles)])):
        played = witness.play(loose.binding)[1]
        played.role = role
        first, second = (one.rulebook.decide(call, played) for one in versions)
        yield _noted(call, *witness.given, f"in the role {role}" if role else ""), first, second
    counted = {tool for one in versions for tool in (*one.binding.known.totals, *one.binding.known.measures)}
    for tool, gap, scale in product(dict.fromkeys([call.tool, *sorted(counted)]), _GAPS, _SCALES):
        scaled = {
            name: Argument(one.value * scale, one.label) if type(one.value) in (int, float) else one
            for name, one in call.arguments.items()
        }
        plain = loose.sample(tool).arguments
        earlier = Call(tool=tool, arguments={name: scaled.get(name, one) for name, one in plain.items()})
        last = replace(call, arguments=scaled)
        stories = zip(*(_story(one, history, earlier, gap, last) for one in versions), strict=False)
        for count, (first, second) in enumerate(stories, 1):
            past = f"after {count} of {show_call(earlier)}" + (f", {gap} ago in another conversation" if gap else "")
            yield (
                _noted(last, *witness.given, f"in the role {history.role}" if history.role else "", past),
                first,
                second,
            )


def _story(version: Version, history: History, earlier: Call, gap: str | None, last: Call) -> Iterator[Decision]:
    """The decision on `last` after one earlier call, after two, and so on while those get through."""
    ledger, rulebook = MemoryLedger(user=history.user, clock=lambda: 0), version.rulebook
    before = replace(history, ledger=ledger)
    later = replace(ledger, clock=lambda: seconds(gap) or 0, conversation="another")
    after = replace(history, ledger=later) if gap else before
    for _ in range(_MOST_EARLIER):
        if rulebook.decide(earlier, before).verdict == "deny":
            return
        rulebook.record(earlier, before)
        yield rulebook.decide(last, after)


def _noted(call: Call, *notes: str) -> str:
    return show_call(call) + (f"  [{'; '.join(filter(None, notes))}]" if any(notes) else "")
