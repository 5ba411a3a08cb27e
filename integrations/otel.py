"""Turns the events of runs into OpenTelemetry spans, named by the GenAI conventions where they have a name.

Each stretch of a run, from its start or resumption to its pause or end, is one `invoke_agent` span. So nothing is
held while a run waits, and any process can trace the next stretch. Spans take their times from the journal.
"""

import json
import threading
from datetime import datetime
from typing import Any

from bactrian.integrations import require_extra
from bactrian.journal.events import Event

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
        if event.kind not in ("pause", "end"):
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
        self._calls: dict[str, Span] = {}
        self._waiting_since: dict[str, int] = {}
        self._arguments: dict[str, str | None] = {}
        attributes = {
            _OPERATION: "invoke_agent",
            "gen_ai.agent.name": "bactrian",
            "gen_ai.provider.name": provider,
            "bactrian.run.resumed": first.kind not in ("run", "accept"),
        }
        self._root = self._start("invoke_agent bactrian", None, attributes)

    def add(self, event: Event) -> None:
        self.sequence, self._now = event.sequence, _nanoseconds(event)
        match event.kind:
            case "planning":
                self._planning = self._planning or self._start_plan(event)
            case "plan":
                self._plan(event)
            case "model":
                self._model(event)
            case "review":
                self._instant("review", event, {"bactrian.review.accepted": event.details["accepted"]})
            case "decision":
                self._decision(event)
            case "ask" | "answer" | "reuse":
                self._waiting_since[event.key] = self._now
                facts = {f"bactrian.{name}": event.details.get(name) for name in ("answer", "in_doubt")}
                self._instant(f"{event.kind} {event.details['tool']}", event, _about_call(event) | facts)
            case "start":
                if earlier := self._calls.pop(event.key, None):
                    self._finish(earlier, "in_doubt")
                self._calls[event.key] = self._start_call(event, self._now)
            case "result":
                self._result(event)
            case "pause" | "end":
                self._root.set_attribute("bactrian.run.tool_calls", event.details["tool_calls"])
                self.end(event.details["status"])

    def end(self, status: str) -> None:
        for key, span in self._calls.items():
            # A delegation stops with its sub-plan; any other call that has no result may or may not have acted.
            delegated = any(other.startswith(f"{key}.") for other in self._waiting_since)
            self._finish(span, "in_doubt" if not delegated else None if status == "paused" else status)
        if self._planning:
            self._finish(self._planning, status)
        self._root.set_attribute("bactrian.run.status", status)
        self._finish(self._root, None if status in ("completed", "paused") else status)

    def _start_plan(self, event: Event) -> Span:
        parent = self._calls.get(event.key, self._root)  # A sub-plan has the key of its `delegate` call.
        return self._start("plan", parent, {_OPERATION: "plan", "bactrian.plan.id": event.key})

    def _plan(self, event: Event) -> None:
        span, self._planning = self._planning or self._start_plan(event), None
        if source := self._value(event, "source"):
            span.set_attribute("bactrian.plan.source", source)
        self._finish(span, None if event.details["ok"] else "rejected")

    def _model(self, event: Event) -> None:
        details = event.details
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

    def _decision(self, event: Event) -> None:
        details, arguments = event.details, self._value(event, "arguments")
        self._waiting_since[event.key], self._arguments[event.key] = self._now, arguments
        attributes = {
            "bactrian.plan.line": details["line"],
            "bactrian.decision.verdict": details["verdict"],
            "bactrian.decision.rule": details["rule"] and details["rule"]["text"],
            "bactrian.decision.explanation": self._value(event, "explanation"),
            "gen_ai.tool.call.arguments": arguments,
        }
        self._instant(f"decide {details['tool']}", event, _about_call(event) | attributes)

    def _start_call(self, event: Event, since: int) -> Span:
        attributes = {
            _OPERATION: "execute_tool",
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.arguments": self._arguments.get(event.key),
        }
        name = f"execute_tool {event.details['tool']}"
        return self._start(name, self._parent(event), _about_call(event) | attributes, since)

    def _result(self, event: Event) -> None:
        # A read has no `start`: it begins once it is allowed.
        span = self._calls.pop(event.key, None) or self._start_call(
            event, self._waiting_since.get(event.key, self._now)
        )
        self._arguments.pop(event.key, None)
        if (result := self._value(event, "value")) is not None:
            span.set_attribute("gen_ai.tool.call.result", result)
        self._finish(span, None if event.details["outcome"] == "done" else "tool_error")

    def _value(self, event: Event, name: str) -> str | None:
        """INVARIANT no values: nothing else here reads `event.values`, or the plan in `event.details`."""
        if not self._values or (value := event.values.get(name)) is None:
            return None
        return value if isinstance(value, str) else json.dumps(value)

    def _parent(self, event: Event) -> Span:
        return self._calls.get(event.key.rpartition(".")[0], self._root)

    def _instant(self, name: str, event: Event, attributes: dict[str, Any]) -> None:
        self._finish(self._start(name, self._parent(event), attributes))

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
