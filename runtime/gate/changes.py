"""Compares a replayed call with its record, when its tool may have changed in between.

A new parameter, or a new field of one, adds its default to the arguments. The policy judges a call that has not begun
with that default. If it is empty, such as `None` or `False`, it tells the tool nothing, and an approval stands.
Any other is a value that the person was not shown, so they are asked again.
"""

from collections.abc import Iterator
from typing import Any

from bactrian.interpreter.labels import LabelTree
from bactrian.journal import kinds
from bactrian.journal.ids import CallId
from bactrian.journal.records import Provenance, result_labels
from bactrian.policies import Call
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState

_DIFFERENT = object()


def require_as_judged(run: RunState, call: Call, shown: kinds.Fields, decided: kinds.Decided) -> None:
    before = decided.values["arguments"]
    if (decided.details["tool"], before) == (call.tool, shown):
        return
    problem = f"the call of `{call.tool}` on line {call.line} is not the one that it holds"
    if decided.details["tool"] != call.tool or call.tool not in run.deployment.changed:
        raise run.journal.mismatch(problem)
    if _DIFFERENT in _additions(before, shown):
        raise run.deployment.incompatible(call.tool, problem)


def unseen_defaults(action: Action, seen: kinds.Fields) -> bool:
    return any(_additions(seen, action.shown))


def _additions(old: Any, new: Any) -> Iterator[Any]:
    """The values under keys that only `new` has, and `_DIFFERENT` for each other difference."""
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() <= new.keys():
        for name, value in new.items():
            yield from _additions(old[name], value) if name in old else [value]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from _additions(*pair)
    elif old != new:
        yield _DIFFERENT


def require_labelled_as_before(run: RunState, key: CallId, tool: str, labels: LabelTree) -> None:
    """If a result's type may have changed, the policy's lines for the new type could miss the stored value."""
    if tool in run.deployment.unproven and (before := dict(result_labels(run.journal)).get(str(key))):
        provenance = Provenance()
        provenance.add_result(key, labels)
        now = provenance.results()[str(key)]
        is_wider = now.get("reader_count", float("inf")) > before.get("reader_count", float("inf"))
        if is_wider or any(set(before.get(part, ())) - set(now.get(part, ())) for part in ("origins", "tags")):
            raise run.deployment.incompatible(tool, "a stored result would get a lower label")
