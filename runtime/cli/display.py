"""Shows a run to a person as it happens."""

import reprlib
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from bactrian.cli import questions, terminal
from bactrian.grammar.diagnostics import Diagnostic
from bactrian.journal import kinds
from bactrian.journal.approvals import Vouch
from bactrian.journal.events import Event
from bactrian.journal.ids import FIRST_PLAN, CallId, PlanId, QuestionId
from bactrian.policies.built_in import reserved
from bactrian.results import ApprovalRequest, Report, Run, Usage

_TONES = {
    "allow": "good",
    "always allowed": "good",
    "completed": "good",
    "approved": "good",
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
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 44
_brief.maxlist = _brief.maxdict = 3
_brief.maxlevel = 2


def toned(word: str, width: int = 0) -> terminal.Piece:
    return word.ljust(width), _TONES.get(word, "doubt")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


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


def show_plan(key: PlanId, source: str, remark: str = "", *, err: bool) -> None:
    margin = _indent(key.depth)
    title = "Sub-plan" if margin else "Plan" if key == FIRST_PLAN else f"Plan {key}"
    cause = (
        "written from the delegated text" if margin else "" if key == FIRST_PLAN else "as the one before did not finish"
    )
    remarks = ", ".join(filter(None, [cause, remark]))
    terminal.write(margin, (title, "strong"), (remarks and f"  {remarks}", "faint"), err=err)
    for number, line in enumerate(source.rstrip().split("\n"), 1):
        terminal.write(margin, (f"{number:>4} | ", "faint"), line, err=err)


def _indent(depth: int) -> str:
    return "    " * depth


def warn_of_doubts(run: Run) -> None:
    for call in run.calls:
        if call.outcome == "in doubt":
            terminal.write(toned("in doubt"), f": `{call.tool}` (line {call.line}) began, and may have taken effect")


def spending(usage: Usage) -> str:
    spent = [count(usage.tool_calls, "tool call")]
    spent += [count(usage.model_calls, "model call")] if usage.model_calls else []
    spent += [count(usage.tokens, "token")] if usage.tokens else []
    return f"{usage.seconds:.1f} s: {', '.join(spent)}"


class RunDisplay:
    """Supplies an agent's `on_event`, `approver` and `review`. It writes to standard error unless told otherwise."""

    def __init__(self, *, show_plan: bool = True, err: bool = True) -> None:
        self.run_id: str | None = None
        self.plans = 0
        """How many the run has had, sub-plans aside."""
        self._show_plan = show_plan
        self._err = err
        self._spinner = terminal.Spinner()
        self._planned: set[str] = set()
        self._has_calls = False
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._spinner.stop()

    def hooks(self, *, review: bool = False) -> dict[str, Any]:
        """The arguments that tie an `Agent` to this display. Away from a terminal, a run pauses for approval."""
        return {
            "approver": self.approve if terminal.is_interactive() else None,
            "review": self.review if review else None,
            "on_event": self.on_event,
        }

    def on_event(self, event: Event) -> None:
        if event.kind in (kinds.MODEL, kinds.CLOCK, kinds.FACTS):
            return
        with self._lock:
            self._spinner.stop()
            if event.run_id != self.run_id:
                self.run_id, self.plans, self._planned, self._has_calls = event.run_id, 0, set(), False
            self.show(event)

    def show(self, event: Event, *, live: bool = True) -> None:
        if kinds.PLANNING.matches(event):
            self._planned.add(event.key)
            if live:
                self._spinner.start(f"{event.details['model']} is planning")
        elif kinds.PLAN.matches(event) and event.values["source"]:
            self._plan(event, event.values["source"])
        elif kinds.DECISION.matches(event):
            self._decision(event.details, event.values, _indent(CallId.parse(event.key).plan.depth))
            row = reserved(event.details["tool"])
            if live and event.details["verdict"] == "allow" and row and row.activity:
                self._spinner.start(row.activity)
        elif kinds.ANSWER.matches(event):
            vouched = f", vouching for {_brief.repr(event.values['vouched'])}" if "vouched" in event.values else ""
            self._remark(QuestionId.parse(event.key).call, toned(_ANSWERS[event.details["answer"]]), vouched)
        elif kinds.REUSE.matches(event):
            why = ": an earlier plan made this call, so it is not made again"
            self._remark(CallId.parse(event.key), ("reused", "good"), why)
        elif kinds.RESULT.matches(event):
            call, tool = CallId.parse(event.key), event.details["tool"]
            if event.details["outcome"] == "failed":
                self._remark(call, (f"`{tool}` failed", "bad"))
            elif event.details["outcome"] == "in doubt":
                self._remark(call, toned("in doubt"), f": `{tool}` may or may not have taken effect")

    def approve(self, request: ApprovalRequest) -> bool | Vouch:
        with self._lock:
            self._spinner.stop()
            questions.show_request(request)
            return questions.decide(request)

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
        for request in run.pending:
            questions.show_request(request, err=self._err)
        self._write(toned(run.status), (f" after {spending(run.usage)}", "faint"))

    def _plan(self, event: kinds.Planned, source: str) -> None:
        key = PlanId.parse(event.key)
        self.plans += event.details["ok"] and not key.parent
        if self._show_plan or key != FIRST_PLAN:
            remark = "from the cache" if event.values.get("cache_key") and event.key not in self._planned else ""
            remark = remark if event.details["ok"] else "rejected by the check"
            show_plan(key, source, remark, err=self._err)
            self._has_calls = False

    def _decision(self, details: kinds.DecisionDetails, values: kinds.DecisionValues, margin: str) -> None:
        if not self._has_calls:
            self._has_calls = True
            self._write(margin, ("Calls", "strong"))
        tool, verdict = details["tool"], details["verdict"]
        arguments = ", ".join(f"{name}={_brief.repr(value)}" for name, value in values["arguments"].items())
        self._write(margin, "  ", toned(verdict, 6), f"{tool}({arguments})", (f"  line {details['line']}", "faint"))
        if verdict == "deny":  # The reason to ask comes with the question.
            terminal.quote(values["explanation"], margin=margin + _MARGIN, err=self._err)

    def _remark(self, call: CallId, *pieces: terminal.Piece) -> None:
        self._write(_indent(call.plan.depth), _MARGIN, *pieces)

    def _write(self, *pieces: terminal.Piece) -> None:
        terminal.write(*pieces, err=self._err)
