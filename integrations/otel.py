"""Turns the events of runs into OpenTelemetry spans, named by the GenAI conventions where they have a name.

Each stretch of a run, from its start or resumption to its pause or end, is one `invoke_agent` span. So nothing is
held while a run waits, and any process can trace the next stretch. Spans take their times from the journal.
"""

import json
import threading
from datetime import datetime
from typing import Any

from bactrian.integrations import require_extra
from bactrian.journal import kinds
from bactrian.journal.events import Event
from bactrian.journal.ids import CallId, PlanId, QuestionId

require_extra("otel", "opentelemetry")

from opentelemetry import trace  # noqa: E402
from opentelemetry.trace import Span, SpanKind, StatusCode  # noqa: E402

__all__ = ["Tracing"]

_MOST_OPEN_RUNS = 10_000
_OPERATION = "gen_ai.operation.name"


class Tracing:
    """Pass as `Agent(on_event=...)`. Only with `values=True` do spans hold plans, arguments and results.

    `provider` is the conventions' name for whoever serves the models, such as `openai`.
    """

    def __init__(
        self, *, tracer_provider: trace.TracerProvider | None = None, provider: str | None = None, values: bool = False
    ) -> None:
        self._tracer = trace.get_tracer("bactrian", tracer_provider=tracer_provider)
        self._provider = provider
        self._values = values
        self._stretches: dict[str, _Stretch] = {}
        self._lock = threading.Lock()

    def __call__(self, event: Event) -> None:
        # A journal gives its events one at a time, so only the table of runs is shared between threads.
        with self._lock:
            stretch = self._stretches.pop(event.run_id, None)
            # A run whose store failed sends no last event. The one that has been silent longest makes room.
            full = len(self._stretches) >= _MOST_OPEN_RUNS
            silent = self._stretches.pop(next(iter(self._stretches))) if full else None
        if silent:
            silent.end("interrupted")
        if stretch and event.sequence != stretch.sequence + 1:  # Another process has had the run meanwhile.
            stretch.end("interrupted")
            stretch = None
        stretch = stretch or _Stretch(self._tracer, event, self._provider, self._values)
        stretch.add(event)
        if event.kind not in (kinds.PAUSE, kinds.END):
            with self._lock:
                self._stretches[event.run_id] = stretch


class _Stretch:
    def __init__(self, tracer: trace.Tracer, first: Event, provider: str | None, values: bool) -> None:
        self.sequence = first.sequence
        self._tracer = tracer
        self._provider = provider
        self._values = values
        self._run_id = first.run_id
        self._now = _nanoseconds(first)
        self._planning: Span | None = None
        self._calls: dict[CallId, Span] = {}
        self._effects: set[CallId] = set()
        self._waiting_since: dict[CallId, int] = {}
        self._arguments: dict[CallId, str | None] = {}
        attributes = {
            _OPERATION: "invoke_agent",
            "gen_ai.agent.name": "bactrian",
            "gen_ai.provider.name": provider,
            "bactrian.run.resumed": first.kind not in (kinds.RUN, kinds.ACCEPT),
        }
        self._root = self._start("invoke_agent bactrian", None, attributes)

    def add(self, event: Event) -> None:
        self.sequence, self._now = event.sequence, _nanoseconds(event)
        if kinds.PLANNING.matches(event):
            self._planning = self._planning or self._start_plan(event)
        elif kinds.PLAN.matches(event):
            self._plan(event)
        elif kinds.MODEL.matches(event):
            self._model(event.details)
        elif kinds.REVIEW.matches(event):
            above = PlanId.parse(event.key).parent
            self._instant("review", above, {"bactrian.review.accepted": event.details["accepted"]})
        elif kinds.DECISION.matches(event):
            call = CallId.parse(event.key)
            self._waiting_since[call], self._arguments[call] = self._now, self._value(event, "arguments")
            self._verdict("decide", event)
        elif kinds.PREVIEW.matches(event):
            self._verdict("preview", event)
        elif kinds.ASK.matches(event):
            facts = {
                "bactrian.in_doubt": event.details["in_doubt"],
                "bactrian.question": event.details.get("wants_answer"),
                "bactrian.wants_result": event.details.get("wants_result"),
                "bactrian.ahead": event.details.get("ahead"),
            }
            self._step(event, facts)
        elif kinds.ANSWER.matches(event):
            self._step(event, {"bactrian.answer": kinds.said(event)})
        elif kinds.REUSE.matches(event):
            self._step(event, {})
        elif kinds.START.matches(event):
            call = CallId.parse(event.key)
            if earlier := self._calls.pop(call, None):
                self._finish(earlier, "in_doubt")
            self._calls[call] = self._start_call(event, call, self._now)
            if "attempt" in event.details:
                self._effects.add(call)
        elif kinds.RESULT.matches(event):
            self._result(event)
        elif kinds.is_ending(event):
            self._root.set_attribute("bactrian.run.tool_calls", event.details["tool_calls"])
            self.end(event.details["status"])

    def end(self, status: str) -> None:
        for key, span in self._calls.items():
            # A delegation or a question stops with the run; an effect that has no result may or may not have acted.
            self._finish(span, "in_doubt" if key in self._effects else None if status == "paused" else status)
        if self._planning:
            self._finish(self._planning, status)
        self._root.set_attribute("bactrian.run.status", status)
        self._finish(self._root, None if status in ("completed", "paused") else status)

    def _start_plan(self, event: Event) -> Span:
        parent = self._span_of(PlanId.parse(event.key).parent)
        return self._start("plan", parent, {_OPERATION: "plan", "bactrian.plan.id": event.key})

    def _plan(self, event: kinds.Planned) -> None:
        span, self._planning = self._planning or self._start_plan(event), None
        if occasion := event.details.get("occasion"):
            span.set_attribute("bactrian.plan.occasion", occasion)
        if source := self._value(event, "source"):
            span.set_attribute("bactrian.plan.source", source)
        self._finish(span, None if event.details["ok"] else "rejected")

    def _model(self, details: kinds.ModelCall) -> None:
        attributes = {
            _OPERATION: "chat",
            "gen_ai.provider.name": self._provider,
            "gen_ai.request.model": details["model"],
            "gen_ai.usage.input_tokens": details["input_tokens"],
            "gen_ai.usage.output_tokens": details["output_tokens"],
            "bactrian.cost": details["cost"],
        }
        since = self._now - round(details["seconds"] * 1e9)
        parent = self._planning or self._root
        self._finish(self._start(f"chat {details['model']}", parent, attributes, since, SpanKind.CLIENT))

    def _verdict(self, verb: str, event: kinds.Decided) -> None:
        call, details = CallId.parse(event.key), event.details
        attributes = {
            "bactrian.plan.line": details["line"],
            "bactrian.decision.verdict": details["verdict"],
            "bactrian.decision.rule": details["rule"] and details["rule"]["text"],
            "bactrian.decision.explanation": self._value(event, "explanation"),
            "gen_ai.tool.call.arguments": self._value(event, "arguments"),
        }
        self._instant(f"{verb} {details['tool']}", call, _about_call(event) | attributes)

    def _start_call(self, event: Event, call: CallId, since: int) -> Span:
        attributes = {
            _OPERATION: "execute_tool",
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.arguments": self._arguments.get(call),
        }
        name = f"execute_tool {event.details['tool']}"
        return self._start(name, self._span_of(call.plan.parent), _about_call(event) | attributes, since)

    def _step(self, event: Event, facts: dict[str, Any]) -> None:
        """Something between a call's decision and its result, such as a question."""
        question = QuestionId.parse(event.key)
        if not question.attempt:
            self._waiting_since[question.call] = self._now
        self._instant(f"{event.kind} {event.details['tool']}", question.call, _about_call(event) | facts)

    def _result(self, event: kinds.Entry[kinds.ResultDetails, kinds.ResultValues]) -> None:
        call = CallId.parse(event.key)
        # A read has no `start`: it begins once it is allowed.
        span = self._calls.pop(call, None) or self._start_call(event, call, self._waiting_since.get(call, self._now))
        self._arguments.pop(call, None)
        if (result := self._value(event, "value")) is not None:
            span.set_attribute("gen_ai.tool.call.result", result)
        self._finish(span, None if event.details["outcome"] == "done" else "tool_error")

    def _value(self, event: Event, name: str) -> str | None:
        """INVARIANT no values: nothing else here reads `event.values`, or the plan in `event.details`."""
        if not self._values or (value := event.values.get(name)) is None:
            return None
        return value if isinstance(value, str) else json.dumps(value)

    def _span_of(self, call: CallId | None) -> Span:
        """A sub-plan's later steps are keyed under calls that have ended, and belong to the delegation above those."""
        while call and call not in self._calls:
            call = call.plan.parent
        return self._calls[call] if call else self._root

    def _instant(self, name: str, beside: CallId | None, attributes: dict[str, Any]) -> None:
        self._finish(self._start(name, self._span_of(beside and beside.plan.parent), attributes))

    def _start(
        self,
        name: str,
        parent: Span | None,
        attributes: dict[str, Any],
        since: int | None = None,
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Span:
        known = {key: value for key, value in attributes.items() if value is not None}
        context = trace.set_span_in_context(parent) if parent else None
        return self._tracer.start_span(
            name, context, kind, known | {"bactrian.run.id": self._run_id}, start_time=since or self._now
        )

    def _finish(self, span: Span, error: str | None = None) -> None:
        if error:
            span.set_attribute("error.type", error)
            span.set_status(StatusCode.ERROR)
        span.end(self._now)


def _about_call(event: Event) -> dict[str, Any]:
    return {"gen_ai.tool.name": event.details["tool"], "gen_ai.tool.call.id": f"{event.run_id}-{event.key}"}


def _nanoseconds(event: Event) -> int:
    return round(datetime.fromisoformat(event.time).timestamp() * 1e6) * 1000
