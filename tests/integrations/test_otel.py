import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from bactrian import Agent, Policy
from bactrian.integrations import otel
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine
from tests.runtime.desk import Desk

ROOT = "invoke_agent bactrian"
POLICY = Policy.parse("read fetch  allow delegate  allow send when trusted(to) else ask")


def fetch(name: str) -> str:
    if name == "missing":
        raise ValueError("SECRET error")
    return "SECRET page"


def send(to: str) -> None:
    if to == "slow":
        raise TimeoutError


class Traces:
    def __init__(self):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))

    def tracing(self, **options):
        return otel.Tracing(tracer_provider=self.provider, **options)

    def agent(self, *plans, tools=(fetch, send), **options):
        options = {"on_event": self.tracing(), "quarantine": ScriptedQuarantine(lambda *_: "SECRET answer")} | options
        return Agent(tools=tools, policy=POLICY, planner=ScriptedPlanner(*plans) if plans else None, **options)

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    def named(self, name):
        return [span for span in self.spans if span.name.startswith(name)]

    def children(self, parent):
        return [span.name for span in self.spans if span.parent == parent.context]


@pytest.fixture
def traces():
    return Traces()


def test_a_run_is_a_tree_of_spans_in_the_conventions(traces):
    run = traces.agent("print(fetch('a'))\nsend('bob')", on_event=traces.tracing(provider="acme")).run("Go")
    [root], [plan], [chat] = traces.named(ROOT), traces.named("plan"), traces.named("chat")
    assert traces.children(root) == ["plan", "decide fetch", "execute_tool fetch", "decide send", "execute_tool send"]
    assert (chat.parent, chat.kind, chat.attributes["gen_ai.provider.name"]) == (plan.context, SpanKind.CLIENT, "acme")
    usage = run.usage.models[chat.attributes["gen_ai.request.model"]]
    assert chat.attributes["gen_ai.usage.input_tokens"] == usage.input_tokens
    assert chat.start_time < chat.end_time
    assert traces.named("execute_tool send")[0].attributes["gen_ai.tool.call.id"] == f"{run.id}-1.2"
    assert traces.named("decide fetch")[0].attributes["bactrian.decision.rule"] == "read fetch"
    assert all(root.start_time <= span.start_time <= span.end_time <= root.end_time for span in traces.spans)
    assert {span.status.status_code for span in traces.spans} == {StatusCode.UNSET}


@pytest.mark.parametrize("values", [False, True])
def test_values_are_left_out_unless_asked_for(traces, values):
    plan = "print(extract('SECRET question', fetch('SECRET name')))\ntry:\n    fetch('missing')\nexcept ValueError:\n    pass\nsend(fetch('b'))"
    agent = traces.agent(plan, on_event=traces.tracing(values=values), approver=lambda request: True)
    assert agent.run("SECRET request", user="SECRET user").status == "completed"
    assert ("SECRET" in "".join(span.to_json() for span in traces.spans)) is values
    first, failed, _ = traces.named("execute_tool fetch")
    assert failed.attributes["error.type"] == "tool_error"
    if values:
        assert json.loads(first.attributes["gen_ai.tool.call.arguments"]) == {"name": "SECRET name"}
        assert first.attributes["gen_ai.tool.call.result"] == "SECRET page"


def test_a_pause_ends_the_span_and_another_agent_traces_the_rest(traces, tmp_path):
    store = f"sqlite:///{tmp_path}/runs.db"
    run = traces.agent(store=store).execute("send(fetch('a'))")
    traces.agent(store=store).resume(run.id, {run.pending[0].id: True})
    first, second = traces.named(ROOT)
    assert [
        [span.attributes[f"bactrian.run.{name}"] for name in ("id", "status", "resumed")] for span in (first, second)
    ] == [[run.id, "paused", False], [run.id, "completed", True]]
    assert traces.children(first)[-1] == "ask send"
    assert traces.children(second) == ["answer send", "execute_tool send"]


def test_a_refusal_and_a_call_in_doubt_are_errors(traces):
    traces.agent(approver=lambda request: False).execute("send(fetch('a'))")
    traces.agent().execute("send('slow')")
    errors = [(span.name, span.attributes["error.type"]) for span in traces.spans if not span.status.is_ok]
    assert errors == [(ROOT, "blocked"), ("execute_tool send", "in_doubt")]


def test_a_sub_plan_nests_under_its_delegation(traces):
    run = traces.agent("delegate(fetch('a'), tools=[send])", "send('bob')").run("Go")
    [delegation] = traces.named("execute_tool delegate")
    assert traces.children(delegation) == ["plan", "decide send", "ask send"]
    assert run.status == "paused" and delegation.status.is_ok


def test_concurrent_runs_keep_apart(traces):
    together = Barrier(4, timeout=20)

    def send(to: str) -> None:
        together.wait()

    agent = traces.agent(tools=[fetch, send])
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(agent.execute, ["send('bob')"] * 4))
    assert {run.status for run in runs} == {"completed"}
    assert len({(span.context.trace_id, span.attributes["bactrian.run.id"]) for span in traces.spans}) == 4
    assert [traces.children(root) for root in traces.named(ROOT)] == [["plan", "decide send", "execute_tool send"]] * 4


def test_a_run_joins_the_trace_of_its_caller(traces):
    with traces.provider.get_tracer("host").start_as_current_span("request"):
        traces.agent("print(1)").run("Go")
        asyncio.run(traces.agent("print(1)").arun("Go"))
    assert traces.children(traces.named("request")[0]) == [ROOT, ROOT]


def test_runs_that_fall_silent_are_ended(traces, monkeypatch):
    monkeypatch.setattr(otel, "_MOST_OPEN_RUNS", 1)
    one, other, tracing = [], [], traces.tracing()
    for events in (one, other):
        traces.agent(on_event=events.append).execute("send('bob')")
    for event in (one[0], other[0], other[-1]):
        tracing(event)
    assert [span.attributes["bactrian.run.status"] for span in traces.spans] == ["interrupted"] * 2 + ["completed"]


@pytest.mark.integration
def test_the_example():
    example = Path(__file__).parents[2] / "examples/tracing.py"
    output = subprocess.check_output([sys.executable, example], text=True, timeout=60)
    assert "decide send_email: ask\n" in output and output.endswith(f"{ROOT}: blocked\n")


def test_a_sub_plans_steps_stay_under_its_delegation(traces):
    plans = "delegate('Go', tools=[page])", "observe(n=1)", "observe(n=2)", "page()"
    Desk().agent(*plans, rules="allow delegate, observe", on_event=traces.tracing()).run("Go")
    under = traces.children(traces.named("execute_tool delegate")[0])
    assert (under.count("plan"), under.count("execute_tool observe"), under[-1]) == (3, 2, "execute_tool page")
    occasions = [span.attributes["bactrian.plan.occasion"] for span in traces.named("plan")]
    assert occasions == ["request", "request", "step", "step"]


def test_a_question_that_waits_is_not_in_doubt(traces):
    Desk().agent(rules="allow ask_user", on_event=traces.tracing()).execute("ask_user('Who?')")
    assert traces.named("ask ask_user")[0].attributes["bactrian.question"] is True
    assert {span.status.status_code for span in traces.spans} == {StatusCode.UNSET}


def test_a_call_asked_about_ahead_is_decided_and_made_only_in_its_turn(traces):
    agent = traces.agent(batch_approvals=True)
    run = agent.execute("for to in fetch('a').split():\n    send(to)")
    agent.resume(run.id, {request.id: True for request in run.pending})
    asking, acting = ([name for name in traces.children(root) if "send" in name] for root in traces.named(ROOT))
    assert asking == ["decide send", "ask send", "preview send", "ask send"]
    assert acting == ["answer send", "answer send", "execute_tool send", "decide send", "execute_tool send"]
    assert [span.attributes.get("bactrian.ahead") for span in traces.named("ask")] == [None, True]
    assert "SECRET" not in str([dict(span.attributes) for span in traces.spans])
