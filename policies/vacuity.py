"""What `all` and `any` still ask of a value that has no members.

An empty list, or a `None`, gives a loop nothing to go through, yet that it is empty may be a secret or an outsider's
choice. So a loop that guards a call also judges each such value, by the *residue* of its body: the tests of the
variable's label that can stand in the call's way. A test of the variable's value has nothing to object to, so it
counts for the call. A test of something else is kept only as an alternative, where it may excuse a label.

`doubt` is, as in `conditions`, the outcome that works against the call.
"""

from dataclasses import replace

from bactrian.policies.conditions import CONTEXT, Condition, Junction, LabelTest, Loop, Negation, Test
from bactrian.policies.terms import constant


def guarded(loop: Loop, doubt: bool) -> Loop:
    """The loop with its residue, if one member is enough to turn it against the call."""
    return replace(loop, residue=_residue(loop.body, {loop.variable}, doubt) if loop.decisive is doubt else None)


def _residue(condition: Condition, absent: set[str], doubt: bool) -> Condition | None:
    """None if the labels of the `absent` variables cannot turn the condition against the call."""
    if not _mentions(condition, absent):
        return None
    match condition:
        case Negation():
            operand = _residue(condition.operand, absent, not doubt)
            return operand and replace(condition, operand=operand)
        case Junction() if condition.decisive is doubt:
            hurdles = tuple(filter(None, (_residue(one, absent, doubt) for one in condition.operands)))
            return replace(condition, operands=hurdles) if hurdles else None
        case Junction():
            ways = [_residue(one, absent, doubt) if _mentions(one, absent) else one for one in condition.operands]
            return replace(condition, operands=tuple(filter(None, ways))) if all(ways) else None
        case Loop() if absent.isdisjoint(condition.collection.slots):
            body = _residue(condition.body, absent, doubt)
            return body and guarded(replace(condition, body=body), doubt)
        case Loop():
            inner = _residue(condition.body, absent | {condition.variable}, doubt)
            nothing = replace(constant(None, None), slots=condition.collection.slots)
            return inner and replace(condition, collection=nothing, decisive=doubt, residue=inner)
        case LabelTest() if not doubt and all(absent.isdisjoint(term.slots) for term in condition.terms):
            return replace(condition, subjects=tuple(slot for slot in condition.subjects if slot in {*absent, CONTEXT}))
    return None


def _mentions(condition: Condition, slots: set[str]) -> bool:
    match condition:
        case Negation():
            return _mentions(condition.operand, slots)
        case Junction():
            return any(_mentions(operand, slots) for operand in condition.operands)
        case Loop():
            return not slots.isdisjoint(condition.collection.slots) or _mentions(condition.body, slots)
    assert isinstance(condition, Test)
    return not slots.isdisjoint([*condition.slots, *(slot for term in condition.terms for slot in term.slots)])
