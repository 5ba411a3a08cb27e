"""Puts the page together: what happened first, then the evidence."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator, Sequence
from hashlib import sha256
from importlib.resources import files

from bactrian.journal import kinds
from bactrian.journal.ids import FIRST_PLAN, PlanId
from bactrian.journal.journal import Journal
from bactrian.journal.records import stored_run
from bactrian.report.calls import approval_rows, describe, list_calls, moment
from bactrian.report.flow import draw_flow
from bactrian.report.markup import Child, Html, badge, clipped, counted, quoted, table, tag, tone
from bactrian.report.steps import Step, plan_name, read_steps
from bactrian.report.timeline import draw_timeline, duration
from bactrian.results import Run

_TEXT_LENGTH, _MESSAGE_LENGTH = 20_000, 4000


def render_report(journal: Journal) -> str:
    """The page runs no script and loads nothing. It holds the run's values, so guard it as you do the store."""
    run = stored_run(journal)
    steps = read_steps(journal, run)
    ending = journal.ending
    output_label = ending.values.get("output_label") if ending else None
    approvals = list(approval_rows(journal))
    sections: dict[str, tuple[str, Child]] = {
        "flow": ("Data flow", draw_flow(steps, run.output, output_label) if steps else None),
        "plans": ("Plans", list(_plans(journal, steps))),
        "calls": ("Decisions", list_calls(steps)),
        "approvals": ("Approvals", approvals and table(("Call", "Reason", "Answer"), approvals, "approvals")),
        "output": ("Output", run.output and [quoted(run.output, _TEXT_LENGTH), tag("div", describe(output_label))]),
        "timeline": ("Timeline", draw_timeline(journal)),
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
    outcome = None
    if error := run.error:
        place = f"Line {error.line}: " if error.line else ""
        outcome = tag(
            "div",
            tag("b", place, clipped(error.message, _MESSAGE_LENGTH)),
            error.help and tag("pre", clipped(error.help, _MESSAGE_LENGTH)),
            css="notice bad",
        )
    elif run.pending:
        waiting = run.pending[0]
        outcome = tag(
            "div",
            tag("b", f"Line {waiting.line}: `{waiting.tool}` is waiting for a person"),
            tag("pre", clipped(waiting.reason, _MESSAGE_LENGTH)),
            css="notice doubt",
        )
    return tag(
        "section",
        tag("h1", badge(journal.status), " ", clipped(request or "A plan given by the host", _MESSAGE_LENGTH)),
        tag("p", (tag("span", fact) for fact in facts), css="legend"),
        outcome,
    )


def _plans(journal: Journal, steps: Sequence[Step]) -> Iterator[Html]:
    calls: dict[tuple[PlanId, int], dict[str, list[Step]]] = defaultdict(lambda: defaultdict(list))
    for step in steps:
        calls[step.plan, step.call.line][step.call.outcome].append(step)
    for event in journal.every(kinds.PLAN):
        key = PlanId.parse(event.key)
        source = (event.values["source"] or "").replace("\r\n", "\n").replace("\r", "\n").rstrip()
        lines = [
            _line(key, number, text, calls.get((key, number), {})) for number, text in enumerate(source.split("\n"), 1)
        ]
        error = event.values["error"]
        yield tag(
            "article",
            tag("h3", plan_name(key).capitalize(), tag("span", _origin(journal, key, event), css="faint")),
            tag("div", lines, css="listing") if source else None,
            tag("pre", clipped(error["message"], _MESSAGE_LENGTH), css="notice bad") if error else None,
            id=f"plan-{event.key}",
        )


def _origin(journal: Journal, key: PlanId, plan: kinds.Planned) -> Child:
    if key.parent:
        return ["written from the text that ", tag("a", f"call {key.parent}", href=f"#call-{key.parent}"), " delegated"]
    if planning := journal.find(kinds.PLANNING, key):
        again = "" if key == FIRST_PLAN else f", after plan {key.number - 1} stopped"
        return f"written by {planning.details['model']}{again}"
    return "from the cache" if plan.values.get("cache_key") else ""


def _line(plan: PlanId, number: int, text: str, outcomes: dict[str, list[Step]]) -> Html:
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
