"""A journal's calls with their labels, in the shape that the page needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bactrian.journal import kinds
from bactrian.journal.ids import CallId, PlanId
from bactrian.journal.journal import Journal
from bactrian.journal.outline import CallPlace, Outline
from bactrian.journal.records import result_labels, result_of
from bactrian.results import Run, ToolCall

Described = Mapping[str, Any] | None
"""A label as `Provenance` wrote it, or None where the journal holds none."""

MARKS = {"trusted": "●", "untrusted": "▲", "unknown": "○"}


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelledCall:
    key: CallId
    call: ToolCall
    place: CallPlace
    plan_name: str
    labels: Mapping[str, Described]
    context: Described
    result: Mapping[str, Any] | None
    """The values of its `result` event."""
    result_label: Described

    @property
    def plan(self) -> PlanId:
        return self.key.plan

    @property
    def is_observation(self) -> bool:
        return bool(self.place.row and self.place.row.ends_plan)

    @property
    def notable(self) -> bool:
        return self.call.outcome not in ("done", "reused") or self.call.decision.verdict != "allow"


def read_calls(journal: Journal, run: Run, outline: Outline) -> list[LabelledCall]:
    results = dict(result_labels(journal))
    decisions = {CallId.parse(event.key): event.values for event in journal.every(kinds.DECISION)}
    calls = []
    for (key, values), call in zip(decisions.items(), run.calls, strict=True):
        result = result_of(journal, key)
        calls.append(
            LabelledCall(
                key=key,
                call=call,
                place=outline.call(key),
                plan_name=outline.plan(key.plan).name,
                labels={name: values.get("argument_labels", {}).get(name) for name in call.arguments},
                context=values.get("context_label"),
                result=result.values if result else None,
                result_label=results.get(str(key)),
            )
        )
    return calls


def first_answer(journal: Journal, question: kinds.Question) -> kinds.Answered | None:
    """A question that is asked again keeps its key, so the last answer under that key may be to a later asking."""
    later = (event for event in journal.events[question.sequence :] if kinds.ANSWER.matches(event))
    return next((answer for answer in later if answer.key == question.key), None)


def verdict_of(answer: kinds.Answered | None, *, is_open: bool) -> str:
    if answer is None:
        return "waiting" if is_open else "unanswered"
    said = kinds.said(answer)
    return "answered" if said == "granted" and "value" in answer.values else said


def trust(label: Described) -> str:
    return "unknown" if label is None else "untrusted" if label.get("origins") else "trusted"


def sources(label: Described) -> list[Mapping[str, Any]]:
    """Leaves out a container that is only the way to another source, unless it differs in trust."""
    found = label.get("sources", ()) if label else ()
    return [outer for outer in found if not any(_holds(outer, inner) for inner in found)]


def _holds(outer: Mapping[str, Any], inner: Mapping[str, Any]) -> bool:
    alike = all(outer[name] == inner[name] for name in ("call", "tool", "line", "trusted"))
    return alike and bool(inner["path"].startswith((outer["path"] + ".", outer["path"] + "[")))
