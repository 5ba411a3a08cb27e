"""What a condition found in a call, in plain sentences.

A value is quoted and clipped, since an outsider may have written it. One that is at fault for who may read it is named
and not shown, and a tagged one is never shown.
"""

import reprlib
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, NamedTuple

from bactrian.interpreter.labels import Label, Source, quoted
from bactrian.policies import conditions
from bactrian.policies.conditions import CONTEXT, USER, Test
from bactrian.policies.terms import Scope, Term, pieces_of
from bactrian.policies.value_tests import ValueTest
from bactrian.policies.values import comparable, flatten

CALLED = "be called"
"""The deed of a finding that concerns no argument."""
_MOST_SHOWN = 3
_LONGEST_CHAIN = 6
_LONGEST_VALUE = 160
_RELATIONS = {"<": "less than", "<=": "at most", ">": "more than", ">=": "at least", "==": "equal to", "!=": "not"}
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 120

_Telling = Callable[[Label], bool]
"""Whether a label has what is being explained."""


class Finding(NamedTuple):
    deed: str
    """What the call would do, to follow "would"."""
    facts: tuple[str, ...] = ()


def about_call(scope: Scope, names: Container[str]) -> list[Finding]:
    """Where no one test is at fault: the named arguments that an outsider may have written, or else the rest."""
    given = [slot for slot, one in scope.slots.items() if slot in names and _is_argument(slot) and flatten(one.value)]
    doubted = [slot for slot in given if not scope.slots[slot].label.trusted]
    shown = [slot for slot in given if scope.slots[slot].label.public][:_MOST_SHOWN]
    return [_with_values([slot], scope) for slot in doubted] or [_with_values(shown, scope)]


def about_test(test: Test, scope: Scope) -> Iterator[Finding]:
    if isinstance(test, conditions.CanRead) and not flatten(test.terms[0].value(scope)):
        yield Finding(CALLED, ("It names nobody who is to read it.",))
    elif isinstance(test, conditions.Trusted):
        yield from (_distrust(slot, scope) for slot in test.subjects if not scope.slots[slot].label.trusted)
    elif isinstance(test, conditions.LabelTest):
        yield from _disclosure(test, scope)
    else:
        slots = [slot for slot in test.slots if slot != USER and flatten(scope.slots[slot].value)]
        yield _with_values(slots, scope, *_objections(test, scope))


def _with_values(slots: Sequence[str], scope: Scope, *facts: str) -> Finding:
    values = [_assignment(slot, _shown([scope.slots[slot].value], [slot], scope)) for slot in slots]
    origins = [
        f"{'That value' if len(slots) == 1 else _name(slot)} {_came(slot, scope)} from {way}."
        for slot in slots
        if (way := _way(scope.slots[slot].label, _is_untrusted))
    ]
    return Finding(f"be called with {', '.join(values)}" if values else CALLED, (*origins, *facts))


def _came(slot: str, scope: Scope) -> str:
    return "was given by an approver, but keeps the label of one that came" if _is_amended(slot, scope) else "came"


def _is_amended(slot: str, scope: Scope) -> bool:
    """Whether it is an amended argument, or a loop's variable that holds a member of one."""
    if slot in scope.amended or _is_argument(slot):
        return slot in scope.amended
    held, wholes = scope.slots[slot], (scope.slots[name] for name in scope.amended)
    return any(held.label is whole.label and any(held.value is one for one in flatten(whole.value)) for whole in wholes)


def _distrust(slot: str, scope: Scope) -> Finding:
    if slot == CONTEXT:
        way = _way(scope.slots[slot].label, _is_untrusted)
        return Finding("be called on the word of untrusted data", (f"That data came from {way}.",))
    if _is_amended(slot, scope):
        return _with_values([slot], scope, "Amending a value does not make it trusted.")
    pieces = pieces_of(slot, scope)
    doubted = [piece.value for piece in pieces if piece.label.origins]
    if 0 < len(doubted) < len(pieces):
        return _with_values([slot], scope, f"An outsider may have chosen {_shown(doubted, [slot], scope)}.")
    return _with_values([slot], scope, "An outsider may have chosen it.")


def _disclosure(test: conditions.LabelTest, scope: Scope) -> Iterator[Finding]:
    """The context is mentioned only where no argument is at fault."""
    labels = {slot: label for slot in test.subjects if not test.passes(label := scope.slots[slot].label, scope)}
    slots = [slot for slot in labels if slot != CONTEXT] or list(labels)
    if not slots:
        return
    if isinstance(test, conditions.CanRead):
        outsiders = [member for slot in slots for member in test.outsiders(labels[slot], scope)]
        audience = _shown([*{comparable(one): one for one in outsiders}.values()], test.terms[0].slots, scope)
        what = f"private data to {audience}, who may not read it"
    elif isinstance(test, conditions.Untagged):
        what = f"data tagged {_some(sorted({tag for slot in slots for tag in test.tags & labels[slot].tags}))}"
    else:
        what = "private data"
    places: dict[str, list[str]] = {}
    for slot in slots:
        way = _way(labels[slot], lambda part: not test.passes(part, scope))
        places.setdefault(way, []).append("whether the call is made" if slot == CONTEXT else _name(slot))
    facts = [
        f"That data {'decides' if slots == [CONTEXT] else 'is in'} {' and '.join(names)}"
        + (f", and came from {way}." if way else ".")
        for way, names in places.items()
    ]
    facts += [
        f"{_name(slot)} was given by an approver, but keeps the label of the value that it replaced."
        for slot in slots
        if _is_amended(slot, scope)
    ]
    yield Finding(f"pass on {what}", tuple(facts))


def _objections(test: Test, scope: Scope) -> Iterator[str]:
    """What is the matter with the values, whichever way the test came out."""
    holds = test.holds(scope)
    if isinstance(test, conditions.Comparison):
        yield _comparison(test, holds, scope)
    elif isinstance(test, conditions.Membership | ValueTest) and not flatten(test.terms[0].value(scope)):
        yield f"No value is given for `{test.span.text}`."
    elif isinstance(test, conditions.Membership):
        yield from _membership(test, holds, scope)
    elif isinstance(test, ValueTest):
        groups: dict[bool | None, list[Any]] = {}
        for member, answer in test.answers(scope):
            if answer is holds or answer is None:
                groups.setdefault(answer, []).append(member)
        for answer, members in groups.items():
            verb = "may or may not be" if answer is None else _is(members) if answer else f"{_is(members)} not"
            yield f"{_shown(members, test.slots, scope)} {verb} {test.wording}."
    else:
        yield f"`{test.span.text}` {'holds' if holds else 'does not hold'}."


def _membership(test: conditions.Membership, holds: bool, scope: Scope) -> Iterator[str]:
    given, group = test.terms
    members = flatten(given.value(scope))
    if holds:
        yield f"{_shown(members, given.slots, scope)} {_is(members)} in {group.name}."
        return
    strangers, doubted = test.strangers(members, scope), group.doubted(scope)
    if absent := [member for member in strangers if comparable(member) not in doubted]:
        yield f"{_shown(absent, given.slots, scope)} {_is(absent)} not in {group.name}."
    if echoes := [member for member in strangers if comparable(member) in doubted]:
        yield (
            f"The tool did return {_shown(echoes, given.slots, scope)}, but an outsider may have put that there: "
            "the call followed untrusted data, or that part of the result is not surely a trusted one."
        )


def _comparison(test: conditions.Comparison, holds: bool, scope: Scope) -> str:
    def shown(term: Term) -> str:
        return _shown([term.value(scope)], term.slots, scope)

    left, right = test.terms
    if missing := [term for term in test.terms if not term.constant and term.value(scope) is None]:
        return f"{missing[0].name} is missing."
    relation = _RELATIONS[test.operator if holds else _OPPOSITES[test.operator]]
    bound = shown(right) if right.constant else f"{right.name} ({shown(right)})"
    if left.constant:
        return f"{shown(left)} is {relation} {bound}."
    return f"{left.name} would be {shown(left)}, which is {relation} {bound}."


def _way(label: Label, telling: _Telling) -> str:
    """Where the `telling` part of a label began, then the calls that it passed through. Empty if nothing says."""
    through: list[str] = []
    found = _sources(label, telling)
    # Only the first chain is followed back, which keeps the text short.
    while found and not telling(found[0].declared) and len(through) < _LONGEST_CHAIN:
        through.insert(0, _place(found[0]))
        label = found[0].inputs
        found = _sources(label, telling)
    starts = list(dict.fromkeys(_place(source) for source in found if telling(source.declared)))
    if not starts and telling is _is_untrusted:
        starts = [quoted(origin) for origin in sorted(label.origins)]
    if not starts and through:  # A label that was saved with stored data has no trail.
        starts = ["an earlier call or run"]
    start = " and ".join(starts[:_MOST_SHOWN]) + (" and more" if len(starts) > _MOST_SHOWN else "")
    return ", by way of ".join(filter(None, [start, " and ".join(through)]))


def _sources(label: Label, telling: _Telling) -> list[Source]:
    """The innermost parts that have it, those that had it from the policy first."""
    found = [source for source in label.trail if telling(source.declared) or telling(source.inputs)]
    found = [source for source in found if not any(_is_within(other, source) for other in found)]
    return sorted(found, key=lambda source: not telling(source.declared))


def _is_within(inner: Source, outer: Source) -> bool:
    same_call = inner.tool == outer.tool and inner.line == outer.line
    return same_call and inner.path.startswith((outer.path + ".", outer.path + "["))


def _is_untrusted(label: Label) -> bool:
    return not label.trusted


def _place(source: Source) -> str:
    part = quoted(source.tool + source.path)
    if source.author:
        return f"text written by {_show(source.author)} ({part}{f', line {source.line}' if source.line else ''})"
    return f"{part} (line {source.line})" if source.line else part


def _is_argument(slot: str) -> bool:
    return slot not in (CONTEXT, USER) and "\n" not in slot


def _name(slot: str) -> str:
    return f"`{slot.splitlines()[0]}`"


def _assignment(slot: str, value: str) -> str:
    """A loop's variable is the policy's own name, and would tell a person nothing."""
    return f"{_name(slot)} = {value}" if _is_argument(slot) else value


def _is(members: Sequence[Any]) -> str:
    return "is" if len(members) == 1 else "are"


def _shown(values: Sequence[Any], slots: Sequence[str], scope: Scope) -> str:
    """Values that were made from these slots."""
    tags = sorted({tag for slot in slots for tag in scope.slots[slot].label.tags})
    return f"<data tagged {_some(tags)}>" if tags else _some(values)


def _some(values: Sequence[Any]) -> str:
    more = f" and {len(values) - _MOST_SHOWN} more" if len(values) > _MOST_SHOWN else ""
    return ", ".join(map(_show, values[:_MOST_SHOWN])) + more


def _show(value: Any) -> str:
    try:
        text = str(value) if type(value).__name__ == "Decimal" else _brief.repr(value)
    except ValueError:  # an integer with too many digits to print
        return "a very large number"
    if len(text) > _LONGEST_VALUE and type(value) in (list, tuple, set, frozenset, dict):
        return f"<{len(value)} {'item' if len(value) == 1 else 'items'}, too long to show here>"
    return text
