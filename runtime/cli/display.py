"""Shows a run to a person as it happens."""

import reprlib
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from bactrian.cli import batches, terminal
from bactrian.cli.output import LiveOutput
from bactrian.grammar.diagnostics import Diagnostic, counted
from bactrian.journal import kinds
from bactrian.journal.events import Event
from bactrian.journal.ids import FIRST_PLAN, CallId, PlanId, QuestionId
from bactrian.journal.outline import Outline, PlanPlace
from bactrian.results import Report, Run, Usage

_TONES = {
    "allow": "good",
    "always allowed": "good",
    "completed": "good",
    "approved": "good",
    "answered": "good",
    "refused": "bad",
    "expired": "bad",
    "in doubt": "alarm",
    "damaged": "bad",
    "deny": "bad",
    "always denied": "bad",
    "rejected": "bad",
    "blocked": "bad",
    "failed": "bad",
    "exhausted": "bad",
}
_ANSWERS = {"granted": "approved", "done": "said to have happened", "refused": "refused", "expired": "expired"}
_MARGIN = " " * 8
_CAUSES = {"step": "the next step, after the observation", "replan": "as the one before did not finish"}
_LIVE_LINES, _LIVE_WIDTH = 12, 300
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 44
_brief.maxlist = _brief.maxdict = 3
_brief.maxlevel = 2


def toned(word: str, width: int = 0) -> terminal.Piece:
    return word.ljust(width), _TONES.get(word, "doubt")


def show_forecast(report: Report, *, err: bool) -> None:
    if not report.forecast:
        return
    terminal.write(("Forecast", "strong"), err=err)
    digits = max(len(str(call.line)) for call in report.forecast)
    width = max(len(call.tool) for call in report.forecast)
    for call in report.forecast:
        rule = f"  {call.rule.place}" if call.rule else ""
        place = f"  line {call.line:<{digits}}  {call.tool:<{width}}  "
        terminal.write(place, toned(call.outlook, 15 if rule else 0), (rule, "faint"), err=err)


def show_plan(place: PlanPlace, source: str, remark: str = "", *, err: bool) -> None:
    margin = _indent(len(place.within))
    title = "Plan" if place.key == FIRST_PLAN else place.name.capitalize()
    cause = _CAUSES.get(place.occasion, "written from the delegated text" if place.within else "")
    remarks = ", ".join(filter(None, [cause, remark]))
    terminal.write(margin, (title, "strong"), (remarks and f"  {remarks}", "faint"), err=err)
    for number, line in enumerate(source.rstrip().split("\n"), 1):
        terminal.write(margin, (f"{number:>4} | ", "faint"), line, err=err)


def _indent(depth: int) -> str:
    return "    " * depth


def _abridged(text: str) -> str:
    lines = text.split("\n")
    kept = "\n".join(line[:_LIVE_WIDTH] for line in lines[:_LIVE_LINES])
    return text if kept == text else f"{kept}\n... (`runs show` has all of it)"


def warn_of_doubts(run: Run) -> None:
    for call in run.calls:
        if call.outcome == "in doubt":
            terminal.write(toned("in doubt"), f": `{call.tool}` (line {call.line}) began, and may have taken effect")


def spending(usage: Usage) -> str:
    spent = [counted(usage.tool_calls, "tool call")]
    spent += [counted(usage.model_calls, "model call")] if usage.model_calls else []
    spent += [counted(usage.tokens, "token")] if usage.tokens else []
    return f"{usage.seconds:.1f} s: {', '.join(spent)}"


def _gist(tool: str, arguments: Mapping[str, Any]) -> str:
    return f"{tool}({', '.join(f'{name}={_brief.repr(value)}' for name, value in arguments.items())})"


class RunDisplay:
    """Supplies an agent's `on_event` and `review`. It writes to standard error unless told otherwise."""

    def __init__(self, *, show_plan: bool = True, err: bool = True, earlier: Iterable[Event] = ()) -> None:
        """`earlier` are the events so far of a run that is to be resumed."""
        self.run_id: str | None = None
        self.plans = 0
        """How many the run has had, sub-plans aside."""
        self.resumed_id: str | None = None
        self.output = LiveOutput()
        self._show_plan = show_plan
        self._err = err
        self._spinner = terminal.Spinner()
        self._planned: set[str] = set()
        self._outline = Outline()
        self._ahead: dict[str, kinds.Question] = {}
        """By key, the calls that were asked about ahead, and that the run has not come to."""
        self._early_answers: dict[str, kinds.Answered] = {}
        """To those calls. Each is shown under its call."""
        self._question: kinds.Question | None = None
        self._has_calls = False
        self._lock = threading.Lock()
        for event in earlier:
            self.resumed_id = event.run_id
            self._follow(event)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._spinner.stop()

    def hooks(self, *, review: bool = False) -> dict[str, Any]:
        """The arguments that tie an `Agent` to this display. It has no approver: its runs pause for a person."""
        return {"review": self.review if review else None, "on_event": self.on_event, "batch_approvals": True}

    def on_event(self, event: Event) -> None:
        if event.kind in (kinds.MODEL, kinds.CLOCK, kinds.FACTS):
            return
        with self._lock:
            self._spinner.stop()
            if event.kind not in (kinds.OUTPUT, kinds.PAUSE, kinds.END):
                self.output.end_line()
            if event.run_id != self.run_id:
                self.run_id, self.plans, self._planned, self._has_calls = event.run_id, 0, set(), False
            self.show(event)

    def show(self, event: Event, *, live: bool = True) -> None:
        if event.kind in (kinds.PLANNING, kinds.PLAN):
            self.show_unmade()
        self._follow(event)
        if kinds.PLANNING.matches(event):
            self._planned.add(event.key)
            if live:
                self._spinner.start(f"{event.details['model']} is planning")
        elif kinds.PLAN.matches(event) and event.values["source"]:
            self._plan(event, event.values["source"])
        elif kinds.DECISION.matches(event):
            self._decision(event)
            self._early_answer(event.key)
            row = self._outline.call(CallId.parse(event.key)).row
            if live and event.details["verdict"] == "allow" and row and row.activity:
                self._spinner.start(row.activity)
        elif kinds.ASK.matches(event):
            # Whoever watches the run sees a question when it is put to them.
            self._question = event if event.details.get("wants_answer") and not live else None
        elif kinds.ANSWER.matches(event) and event.key not in self._ahead:
            self._answer(event)
        elif kinds.REUSE.matches(event):
            why = ": an earlier plan made this call, so it is not made again"
            self._remark(CallId.parse(event.key), ("reused", "good"), why)
        elif kinds.RESULT.matches(event):
            call, tool = CallId.parse(event.key), event.details["tool"]
            if event.details["outcome"] == "failed":
                self._remark(call, (f"`{tool}` failed", "bad"))
            elif event.details["outcome"] == "in doubt":
                self._remark(call, toned("in doubt"), f": `{tool}` may or may not have taken effect")
            elif (row := self._outline.call(call).row) and row.ends_plan:
                view = event.values["value"]
                self._remark(call, ("the planner is shown" + (":" if view else " no values"), "faint"))
                self._quote(call, _abridged(view) if live else view)

    def _follow(self, event: Event) -> None:
        if kinds.RUN.matches(event):
            self._outline, self._early_answers = Outline(), {}
        self._outline.add(event)
        if event.kind in (kinds.RUN, kinds.PLANNING, kinds.PLAN):
            self._ahead = {}
        elif kinds.ASK.matches(event) and event.details.get("ahead"):
            self._ahead[event.key] = event
        elif kinds.ANSWER.matches(event) and event.key in self._ahead:
            self._early_answers[event.key] = event
        elif kinds.DECISION.matches(event):
            self._ahead.pop(event.key, None)

    def show_unmade(self) -> None:
        """For a plan that has stopped."""
        if self._ahead:
            later = counted(len(self._ahead), "later call")
            self._write(("Not made", "doubt"), f": {later} that you were asked about, as the plan stopped first.")
        self._ahead = {}

    def show_answered_ahead(self) -> None:
        """For a plan that may yet come to those calls."""
        for key, question in self._ahead.items():
            if key in self._early_answers:
                call = _gist(question.details["tool"], question.values["arguments"])
                self._write("  ", toned("later", 6), call, (f"  line {question.details['line']}", "faint"))
                self._early_answer(key)

    def review(self, report: Report) -> bool:
        show_forecast(report, err=self._err)
        terminal.show_diagnostics(report.diagnostics, err=self._err)
        return terminal.is_interactive() and terminal.confirm("Run this plan?")

    def conclude(self, run: Run, problems: Sequence[Diagnostic] = ()) -> None:
        """`problems`, if there are any, are shown in place of the run's one error."""
        if problems:
            terminal.show_diagnostics(problems, err=self._err)
        elif run.error:
            # The trace has explained the decision already.
            explained = any(call.decision.explanation == run.error.help for call in run.calls)
            terminal.show_diagnostics([replace(run.error, help=None) if explained else run.error], err=self._err)
        if run.status != "paused":
            self.show_unmade()
        batches.show_requests(run.pending, err=self._err)
        self._write(toned(run.status), (f" after {spending(run.usage)}", "faint"))

    def _plan(self, event: kinds.Planned, source: str) -> None:
        key = PlanId.parse(event.key)
        self.plans += event.details["ok"] and not key.parent
        if self._show_plan or key != FIRST_PLAN:
            remark = "from the cache" if event.values.get("cache_key") and event.key not in self._planned else ""
            remark = remark if event.details["ok"] else "rejected by the check"
            show_plan(self._outline.plan(key), source, remark, err=self._err)
            self._has_calls = False

    def _decision(self, event: kinds.Decided) -> None:
        key, details, values = CallId.parse(event.key), event.details, event.values
        place = self._outline.call(key)
        margin = _indent(place.depth)
        lender = f" of {self._outline.plan(key.plan).name}, in a function that it lent" if place.caller else ""
        if not self._has_calls:
            self._has_calls = True
            self._write(margin, ("Calls", "strong"))
        verdict, line = details["verdict"], f"  line {details['line']}{lender}"
        self._write(margin, "  ", toned(verdict, 6), _gist(details["tool"], values["arguments"]), (line, "faint"))
        if verdict == "deny":  # The reason to ask comes with the question.
            terminal.quote(values["explanation"], margin=margin + _MARGIN, err=self._err)

    def _early_answer(self, key: str) -> None:
        if answer := self._early_answers.pop(key, None):
            self._answer(answer)

    def _answer(self, event: kinds.Answered) -> None:
        call, said = QuestionId.parse(event.key).call, kinds.said(event)
        if QuestionId.parse(event.key).of_caller and said == "granted":  # It is shown as any tool's result is.
            return
        if self._question:
            asked = self._question.values
            self._remark(call, ("asked, in UNTRUSTED words:", "bad") if asked.get("untrusted") else ("asked:", "faint"))
            self._quote(call, asked["arguments"]["question"])
        by = f" by {name}" if (name := event.details.get("by")) else ""
        if said == "granted" and "value" in event.values:
            self._remark(call, toned("answered"), f"{by}: {event.values['value']!r}")
        else:
            how = f", vouching for {_brief.repr(event.values['vouched'])}" if "vouched" in event.values else ""
            how += "".join(f", with {name}={_brief.repr(new)}" for name, new in event.values.get("changes", {}).items())
            self._remark(call, toned(_ANSWERS[said]), how, by)
            self._quote(call, event.values.get("reason", ""))

    def _remark(self, call: CallId, *pieces: terminal.Piece) -> None:
        self._write(self._margin(call), *pieces)

    def _quote(self, call: CallId, text: str) -> None:
        if text:
            terminal.quote(text, margin=f"{self._margin(call)}> ", err=self._err)

    def _margin(self, call: CallId) -> str:
        return _indent(self._outline.call(call).depth) + _MARGIN

    def _write(self, *pieces: terminal.Piece) -> None:
        terminal.write(*pieces, err=self._err)
