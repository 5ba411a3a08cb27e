"""Puts the page together: what happened first, then the evidence."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator, Sequence
from hashlib import sha256
from importlib.resources import files

from bactrian.grammar.diagnostics import counted
from bactrian.journal import kinds
from bactrian.journal.approvals import open_questions
from bactrian.journal.ids import PlanId
from bactrian.journal.journal import Journal
from bactrian.journal.outline import Outline, PlanPlace
from bactrian.journal.records import stored_run
from bactrian.report.calls import approval_rows, describe, list_calls, moment, wording
from bactrian.report.flow import draw_flow
from bactrian.report.labelled_calls import LabelledCall, read_calls
from bactrian.report.markup import Child, Html, badge, clipped, quoted, table, tag, tone
from bactrian.report.timeline import draw_timeline, duration
from bactrian.results import Run

_TEXT_LENGTH, _MESSAGE_LENGTH = 20_000, 4000


def render_report(journal: Journal) -> str:
    """The page runs no script and loads nothing. It holds the run's values, so guard it as you do the store."""
    run, outline = stored_run(journal), Outline(journal.events)
    calls = read_calls(journal, run, outline)
    ending = journal.ending
    output_label = ending.values.get("output_label") if ending else None
    approvals = list(approval_rows(journal))
    has_questions = any(event.details.get("wants_answer") for event in journal.every(kinds.ASK))
    asked = "Questions and approvals" if has_questions else "Approvals"
    sections: dict[str, tuple[str, Child]] = {
        "flow": ("Data flow", draw_flow(calls, run.output, output_label) if calls else None),
        "plans": ("Plans", list(_plans(journal, outline, calls))),
        "calls": ("Decisions", list_calls(calls)),
        "approvals": (asked, approvals and table(("Call", "Reason", "Answer"), approvals, "approvals")),
        "output": ("Output", run.output and [quoted(run.output, _TEXT_LENGTH), tag("div", describe(output_label))]),
        "timeline": ("Timeline", draw_timeline(journal, outline)),
        "usage": ("Tokens and cost", _usage(run)),
    }
    sections = {name: section for name, section in sections.items() if section[1]}
    links = tag("nav", (tag("a", title, href=f"#{name}") for name, (title, _) in sections.items()))
    body = tag(
        "body",
        tag("header", tag("span", tag("b", "Bactrian"), " run ", tag("code", run.id)), links),
        tag(
            "main",
            _overview(journal, run),
            (tag("section", tag("h2", title), content, id=name) for name, (title, content) in sections.items()),
        ),
        tag("footer", f"{counted(len(journal.events), 'event')}, ending in ", tag("code", journal.events[-1].hash)),
    )
    return "<!doctype html>\n" + tag("html", _head(f"Run {run.id}: {journal.status}"), body, lang="en") + "\n"


def _head(title: str) -> Html:
    style = files("bactrian.report").joinpath("style.css").read_text("utf-8")
    digest = b64encode(sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    return tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", Html(style)),
    )


def _overview(journal: Journal, run: Run) -> Html:
    first, usage = journal.first, run.usage
    request = first.values.get("request") if first.values.get("plan") is None else None
    facts = [moment(first.time), counted(len(run.calls), "call"), duration(usage.seconds)]
    if usage.tokens or usage.cost:
        facts += [counted(usage.tokens, "token"), f"cost {usage.cost:,.4f}"]
    facts += usage.models
    facts += [f"{name} {who}" for name, who in (("user", first.values["user"]), ("role", first.details["role"])) if who]
    outcome: Child
    if error := run.error:
        place = f"Line {error.line}: " if error.line else ""
        outcome = tag(
            "div",
            tag("b", place, clipped(error.message, _MESSAGE_LENGTH)),
            error.help and tag("pre", clipped(error.help, _MESSAGE_LENGTH)),
            css="notice bad",
        )
    else:
        outcome = [_waiting(question) for question in open_questions(journal)]
    return tag(
        "section",
        tag("h1", badge(journal.status), " ", clipped(request or "A plan given by the host", _MESSAGE_LENGTH)),
        tag("p", (tag("span", fact) for fact in facts), css="legend"),
        outcome,
    )


def _waiting(question: kinds.Question) -> Html:
    details = question.details
    awaited = "its result" if details.get("wants_result") else "a person"
    return tag(
        "div",
        tag("b", f"Line {details['line']}: `{details['tool']}` is waiting for {awaited}"),
        tag("div", wording(question.values)),
        tag("pre", clipped(question.values["reason"], _MESSAGE_LENGTH)),
        css="notice doubt",
    )


def _plans(journal: Journal, outline: Outline, calls: Sequence[LabelledCall]) -> Iterator[Html]:
    by_line: dict[tuple[PlanId, int], dict[str, list[LabelledCall]]] = defaultdict(lambda: defaultdict(list))
    for labelled in calls:
        # A sub-plan's error is observed on the line that raised it, which is not `done`.
        outcome = "observed" if labelled.is_observation and labelled.call.outcome == "done" else labelled.call.outcome
        by_line[labelled.plan, labelled.call.line][outcome].append(labelled)
    by_key = {labelled.key: labelled for labelled in calls}
    for event in journal.every(kinds.PLAN):
        key = PlanId.parse(event.key)
        source = (event.values["source"] or "").replace("\r\n", "\n").replace("\r", "\n").rstrip()
        lines = [
            _line(key, number, text, by_line.get((key, number), {}))
            for number, text in enumerate(source.split("\n"), 1)
        ]
        error, place = event.values["error"], outline.plan(key)
        yield tag(
            "article",
            tag("h3", place.name.capitalize(), tag("span", _origin(journal, place, event), css="faint")),
            _observation(by_key[place.after]) if place.after else None,
            tag("div", lines, css="listing") if source else None,
            tag("pre", clipped(error["message"], _MESSAGE_LENGTH), css="notice bad") if error else None,
            id=f"plan-{event.key}",
        )


def _observation(labelled: LabelledCall) -> Html:
    view = (labelled.result or {}).get("value")
    shown = [tag("small", "Its planner was shown:"), quoted(view, _MESSAGE_LENGTH)]
    return tag("div", shown if view else tag("small", "Its planner was shown no values."), css="observation")


def _origin(journal: Journal, place: PlanPlace, plan: kinds.Planned) -> Child:
    planning = journal.find(kinds.PLANNING, place.key)
    author = f"written by {planning.details['model']}" if planning else "written"
    if place.after:
        return [f"the next step, {author} after ", tag("a", f"call {place.after}", href=f"#call-{place.after}")]
    if place.within:
        call = place.within[-1]
        return ["written from the text that ", tag("a", f"call {call}", href=f"#call-{call}"), " delegated"]
    if planning:
        return author + (f", after plan {place.key.number - 1} stopped" if place.occasion == "replan" else "")
    return "from the cache" if plan.values.get("cache_key") else ""


def _line(plan: PlanId, number: int, text: str, outcomes: dict[str, list[LabelledCall]]) -> Html:
    marks = [
        tag("a", badge(outcome), f" {len(group):,} calls" if group[1:] else "", href=f"#call-{group[0].key}")
        for outcome, group in outcomes.items()
    ]
    mood = next((mood for mood in ("bad", "doubt") if mood in map(tone, outcomes)), None)
    code = tag("code", clipped(text, _TEXT_LENGTH))
    return tag("div", tag("span", str(number), css="number"), code, marks, id=f"line-{plan}-{number}", css=mood)


def _usage(run: Run) -> Child:
    rows = [
        [name, f"{used.calls:,}", f"{used.input_tokens:,}", f"{used.output_tokens:,}", f"{used.cost:,.4f}"]
        for name, used in run.usage.models.items()
    ]
    headings = ("Model", "Calls", "Tokens in", "Tokens out", "Cost")
    return table(headings, rows, "usage") if rows else tag("p", "No model was asked.", css="faint")
