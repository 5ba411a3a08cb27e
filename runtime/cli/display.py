"""Shows a run to a person as it happens, and puts questions to them."""

import reprlib
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from bactrian.cli import terminal
from bactrian.grammar.diagnostics import Diagnostic
from bactrian.interpreter.data.values import to_json
from bactrian.journal.events import Event
from bactrian.results import ApprovalRequest, Report, Run

_TONES = {
    "allow": "good",
    "always allowed": "good",
    "completed": "good",
    "deny": "bad",
    "always denied": "bad",
    "rejected": "bad",
    "blocked": "bad",
    "failed": "bad",
    "exhausted": "bad",
}
_MARGIN = " " * 8
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 44
_brief.maxlist = _brief.maxdict = 3
_brief.maxlevel = 2


def _toned(word: str, width: int = 0) -> terminal.Piece:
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
        terminal.write(place, _toned(call.outlook, 15 if rule else 0), (rule, "faint"), err=err)


class RunDisplay:
    """Supplies an agent's `on_event`, `approver` and `review`. It writes to standard error unless told otherwise."""

    def __init__(self, *, show_plan: bool = True, err: bool = True) -> None:
        self._show_plan = show_plan
        self._err = err
        self._spinner = terminal.Spinner()
        self._has_calls = False
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._spinner.stop()

    def on_event(self, event: Event) -> None:
        details = event.details
        with self._lock:
            self._spinner.stop()
            if event.kind == "planning":
                self._spinner.start(f"{details['model']} is planning")
            elif event.kind == "plan" and event.values["source"] and (self._show_plan or "." in event.key):
                self._plan(event.values["source"])
            elif event.kind == "decision":
                self._decision(details, event.values)
            elif event.kind == "result" and details["outcome"] == "failed":
                self._write(_MARGIN, (f"`{details['tool']}` failed", "bad"))

    def approve(self, request: ApprovalRequest) -> bool:
        with self._lock:
            self._spinner.stop()
            self._arguments_in_full(request)
            return terminal.confirm(f"{_MARGIN}Allow this call of `{request.tool}`?")

    def review(self, report: Report) -> bool:
        show_forecast(report, err=self._err)
        terminal.show_diagnostics(report.diagnostics, err=self._err)
        return terminal.confirm("Run this plan?")

    def conclude(self, run: Run, problems: Sequence[Diagnostic] = ()) -> None:
        """`problems`, if there are any, are shown in place of the run's one error."""
        if problems:
            terminal.show_diagnostics(problems, err=self._err)
        elif run.error:
            # The trace has explained the decision already.
            explained = any(call.decision.explanation == run.error.help for call in run.calls)
            terminal.show_diagnostics([replace(run.error, help=None) if explained else run.error], err=self._err)
        for request in run.pending:
            self._write(f"`{request.tool}` (line {request.line}) needs approval, and there is no terminal to ask at:")
            self._arguments_in_full(request)
        usage = run.usage
        spent = [count(usage.tool_calls, "tool call")]
        spent += [count(usage.model_calls, "model call")] if usage.model_calls else []
        spent += [count(usage.tokens, "token")] if usage.tokens else []
        self._write(_toned(run.status), (f" after {usage.seconds:.1f} s: {', '.join(spent)}", "faint"))

    def _plan(self, source: str) -> None:
        self._write(("Plan", "strong"))
        for number, line in enumerate(source.rstrip().split("\n"), 1):
            self._write((f"{number:>4} | ", "faint"), line)

    def _decision(self, details: Mapping[str, Any], values: Mapping[str, Any]) -> None:
        if not self._has_calls:
            self._has_calls = True
            self._write(("Calls", "strong"))
        tool, verdict = details["tool"], details["verdict"]
        arguments = ", ".join(f"{name}={_brief.repr(value)}" for name, value in values["arguments"].items())
        self._write("  ", _toned(verdict, 6), f"{tool}({arguments})", (f"  line {details['line']}", "faint"))
        if verdict != "allow":
            terminal.quote(values["explanation"], margin=_MARGIN, err=self._err)
        elif tool == "extract":
            self._spinner.start("the quarantined model is reading")

    def _arguments_in_full(self, request: ApprovalRequest) -> None:
        """Nothing is cut, since an approval covers all of it. `repr` keeps a value from forging another line."""
        for name, value in request.arguments.items():
            self._write(_MARGIN, (f"{name} = ", "strong"), repr(to_json(value)))

    def _write(self, *pieces: terminal.Piece) -> None:
        terminal.write(*pieces, err=self._err)
