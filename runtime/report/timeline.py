"""When each thing happened, and how long it took."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from bactrian.grammar.diagnostics import counted
from bactrian.journal import kinds
from bactrian.journal.approvals import open_questions
from bactrian.journal.events import Event
from bactrian.journal.ids import CallId, PlanId
from bactrian.journal.journal import Journal
from bactrian.journal.outline import Outline
from bactrian.report.labelled_calls import first_answer, verdict_of
from bactrian.report.markup import Child, Html, table, tag, tone

_ROWS_AT_EACH_END = 30


class Span(NamedTuple):
    start: float
    end: float
    what: Child
    mood: str = ""


def draw_timeline(journal: Journal, outline: Outline) -> Html:
    spans = sorted(_spans(journal, outline), key=lambda span: span.start)
    total = max((span.end for span in spans), default=0) or 1
    rows = [_row(span, total) for span in spans]
    if (hidden := len(rows) - 2 * _ROWS_AT_EACH_END) > 0:
        rows[_ROWS_AT_EACH_END:-_ROWS_AT_EACH_END] = [["…", f"{counted(hidden, 'row')} left out", "", ""]]
    return table(("At", "What", "Took", ""), rows, "timeline")


def _spans(journal: Journal, outline: Outline) -> Iterator[Span]:
    began = datetime.fromisoformat(journal.events[0].time)
    still_open = {question.sequence for question in open_questions(journal)}

    def at(event: Event) -> float:
        return max((datetime.fromisoformat(event.time) - began).total_seconds(), 0)

    for event in journal.events:
        now = at(event)
        if kinds.PLAN.matches(event):
            plan, is_ok = PlanId.parse(event.key), event.details["ok"]
            name = tag("a", outline.plan(plan).name.capitalize(), href=f"#plan-{plan}")
            what = [name, " checked" if is_ok else " rejected"]
            yield Span(at(journal.find(kinds.PLANNING, plan) or event), now, what, "" if is_ok else "bad")
        elif kinds.MODEL.matches(event):
            yield Span(max(now - event.details["seconds"], 0), now, ["Model ", tag("code", event.details["model"])])
        elif kinds.DECISION.matches(event):
            key, verdict = CallId.parse(event.key), event.details["verdict"]
            result = journal.find(kinds.RESULT, key) if event is journal.find(kinds.DECISION, key) else None
            call = tag("a", tag("code", event.details["tool"]), f" {key}", href=f"#call-{key}")
            yield Span(now, at(result or event), [call, f": {verdict}"], tone(verdict))
        elif kinds.ASK.matches(event) and not event.details.get("wants_result"):
            answer = first_answer(journal, event)
            said = verdict_of(answer, is_open=event.sequence in still_open)
            yield Span(now, at(answer or event), f"A person is asked: {said}", "doubt")
        elif kinds.REVIEW.matches(event):
            reviewed = "accepted" if event.details["accepted"] else "refused"
            yield Span(now, now, f"Review of {outline.plan(PlanId.parse(event.key)).name}: {reviewed}", tone(reviewed))
        elif kinds.is_ending(event):
            yield Span(now, now, f"Run {event.details['status']}", tone(event.details["status"]))


def _row(span: Span, total: float) -> list[Child]:
    length = max(span.end - span.start, 0)
    left, width = f"{99 * span.start / total:.2f}%", f"{max(99 * length / total, 0.6):.2f}%"
    bar = tag("svg", tag("rect", x=left, width=width, height=10, rx=2), css=span.mood, aria_hidden="true")
    return [duration(span.start), span.what, duration(length) if length else "", bar]


def duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"
