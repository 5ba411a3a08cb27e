import asyncio
from pathlib import Path
from types import SimpleNamespace

import pytest

from bactrian import Agent, Policy
from bactrian.journal.errors import StoreError
from bactrian.testing import ScriptedPlanner
from tests.frameworks.office import FORWARD, INJECTION, Office, output_of

pytestmark = pytest.mark.frameworks

THREAD = {"configurable": {"thread_id": "1"}}
REQUEST = {"messages": [("user", "Forward the note")]}
ASKS_TWICE = "send_email('ann', 'Hi')\nnote = read_note()\nsend_email(note[:3], 'Hi')\nsend_email(note[:4], 'Hi')"


def graph_of(office, saver=None, **options):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph

    from bactrian.integrations.langgraph import as_node

    builder = StateGraph(MessagesState).add_node("act", as_node(office.agent, **options))
    return builder.add_edge(START, "act").compile(checkpointer=InMemorySaver() if saver is None else saver)


def question(state):
    return state["__interrupt__"][0].value


def answer(state, reply):
    from langgraph.types import Command

    return Command(resume={question(state)["id"]: reply})


def status(state):
    return state["messages"][-1].response_metadata["status"]


@pytest.mark.parametrize("reveal", [False, True])
def test_untrusted_output_is_withheld_unless_revealed(reveal):
    state = graph_of(Office(FORWARD), saver=False, reveal_untrusted=reveal).invoke(REQUEST)
    assert (status(state), INJECTION in state["messages"][-1].content) == ("completed", reveal)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_each_pause_interrupts_and_nothing_repeats(asynchronous):
    office = Office(ASKS_TWICE)
    graph = graph_of(office)

    def invoke(given):
        return asyncio.run(graph.ainvoke(given, THREAD)) if asynchronous else graph.invoke(given, THREAD)

    state = invoke(REQUEST)
    assert (question(state)["arguments"], office.sent) == ({"to": "ASS", "body": "Hi"}, ["ann"])
    state = invoke(answer(state, True))
    assert (question(state)["arguments"]["to"], office.sent) == ("ASSI", ["ann", "ASS"])
    state = invoke(answer(state, False))
    assert (status(state), office.sent, len(office.planner.prompts)) == ("blocked", ["ann", "ASS"], 1)


def test_a_bad_answer_asks_again():
    from langgraph.types import Command

    office = Office("note = read_note()\nsend_email(note, 'a')\nsend_email(note, 'b')")
    graph = graph_of(office)
    graph.invoke(REQUEST, THREAD)
    state = graph.invoke(Command(resume=True), THREAD)
    assert "must name its request" in question(state)["error"]
    state = graph.invoke(answer(state, "no"), THREAD)
    assert "an answer is True" in question(state)["error"] and office.sent == []
    assert status(graph.invoke(answer(state, {"vouch": INJECTION}), THREAD)) == "completed"
    assert office.sent == [INJECTION, INJECTION]


def test_an_approval_played_back_does_not_repeat_a_call_in_doubt():
    office = Office("send_email(read_note(), 'Hi')", failures=[TimeoutError()])
    graph = graph_of(office)
    state = graph.invoke(answer(graph.invoke(REQUEST, THREAD), True), THREAD)
    assert question(state)["in_doubt"]
    assert (status(graph.invoke(answer(state, "done"), THREAD)), len(office.sent)) == ("completed", 1)


def test_updating_the_state_during_a_pause_starts_no_second_run():
    office = Office(ASKS_TWICE, ASKS_TWICE)
    graph = graph_of(office)
    first = question(graph.invoke(REQUEST, THREAD))
    graph.update_state(THREAD, {"messages": [("ai", "Still waiting")]}, as_node="__start__")
    assert (question(graph.invoke(None, THREAD)), office.sent) == (first, ["ann"])


def test_replaying_an_old_checkpoint_repeats_nothing_but_a_new_message_runs():
    office = Office(FORWARD)
    graph = graph_of(office)
    graph.invoke(REQUEST, THREAD)
    before = next(snapshot for snapshot in graph.get_state_history(THREAD) if snapshot.next == ("act",))
    assert (status(graph.invoke(None, before.config)), len(office.sent)) == ("completed", 1)
    assert (status(graph.invoke(REQUEST, THREAD)), len(office.sent)) == ("completed", 2)


def test_another_agent_resumes_from_the_store_and_one_without_it_starts_nothing(tmp_path):
    from langgraph.checkpoint.memory import InMemorySaver

    saver, store = InMemorySaver(), f"sqlite:///{tmp_path}/runs.db"
    plan = "send_email('ann', 'Hi')\nsend_email(read_note(), 'Hi')"
    state = graph_of(Office(plan, store=store), saver).invoke(REQUEST, THREAD)
    forgetful, later = Office(plan), Office(store=store)
    with pytest.raises(StoreError, match="cannot be taken up"):
        graph_of(forgetful, saver).invoke(answer(state, True), THREAD)
    assert status(graph_of(later, saver).invoke(answer(state, True), THREAD)) == "completed"
    assert (forgetful.sent, later.sent) == ([], [INJECTION])


def test_only_a_human_message_is_a_request():
    office = Office(FORWARD)
    with pytest.raises(ValueError, match="no human message"):
        graph_of(office).invoke({"messages": [("ai", INJECTION)]}, THREAD)
    graph_of(office).invoke({"messages": [("user", "Forward the note"), ("ai", INJECTION)]}, THREAD)
    assert "Forward the note" in office.planner.prompts[0] and INJECTION not in office.planner.prompts[0]


def test_the_example():
    assert (
        output_of("langgraph_node.py")
        == "approve send_email to bob@corp.example?\nto bob@corp.example: Lunch is at noon.\nSent.\n\n"
    )


def test_the_manuals_example_approves_a_call():
    from langgraph.types import Command

    manual = (Path(__file__).parents[2] / "docs/integrations.md").read_text("utf-8")
    office = Office("send_email(read_note(), 'Hi')")
    source = manual.partition("In LangGraph")[2].partition("```python\n")[2].partition("```")[0]
    exec(source, {"graph": graph_of(office), "thread": THREAD, "Command": Command})
    assert office.sent == [INJECTION]


def test_a_question_interrupts_until_an_answer_fits_and_each_is_recorded_once():
    events = []
    graph = graph_of(
        Office("print(ask_user(read_note(), int) + 1)\nprint(ask_user('Sure?', bool))", on_event=events.append)
    )
    state = graph.invoke(REQUEST, THREAD)
    assert question(state).items() >= {"schema": {"type": "integer"}, "untrusted": True, "error": None}.items()
    state = graph.invoke(answer(state, True), THREAD)
    assert '{"answer": value}' in question(state)["error"]
    state = graph.invoke(answer(state, {"answer": "many"}), THREAD)
    assert "does not fit" in question(state)["reason"]
    state = graph.invoke(answer(state, {"answer": 2}), THREAD)
    assert (question(state)["arguments"], question(state)["untrusted"]) == ({"question": "Sure?"}, False)
    state = graph.invoke(answer(state, {"answer": False}), THREAD)
    assert (status(state), state["messages"][-1].content) == ("completed", "3\nFalse\n")
    assert [event.values["value"] for event in events if event.kind == "answer"] == ["many", 2, False]


def test_a_batch_is_one_interrupt_and_may_be_answered_in_parts():
    from langgraph.types import Command

    office = Office("for to in read_note()[4:7]:\n    send_email(to, 'Hi')", batch_approvals=True)
    graph = graph_of(office)
    first, second, third = (each["id"] for each in question(graph.invoke(REQUEST, THREAD))["pending"])
    state = graph.invoke(Command(resume={first: True, third: True}), THREAD)
    assert ([each["id"] for each in question(state)["pending"]], office.sent) == ([second], ["S"])
    assert (status(graph.invoke(answer(state, True), THREAD)), office.sent) == ("completed", ["S", "T", "A"])


def test_a_refusal_holds_although_the_policy_has_since_been_loosened(tmp_path):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    sent, saver = [], InMemorySaver()

    def send(to: str) -> None:
        sent.append(to)

    def deployed(rule):
        planner, store = ScriptedPlanner("send('ann')\nsend('bob')"), f"sqlite:///{tmp_path}/runs.db"
        return SimpleNamespace(agent=Agent(tools=[send], policy=Policy.parse(rule), planner=planner, store=store))

    strict = graph_of(deployed("ask send"), saver)
    state = strict.invoke(answer(strict.invoke(REQUEST, THREAD), {"amend": {"to": "cy"}}), THREAD)
    reply = Command(resume={question(state)["id"]: {"refuse": "Not Bob"}, "by": "meg"})
    loose = deployed("allow send")
    assert (status(graph_of(loose, saver).invoke(reply, THREAD)), sent) == ("blocked", ["cy"])
    call = loose.agent.get(question(state)["run_id"]).calls[-1]
    assert (call.answered_by, call.refusal) == ("meg", "Not Bob")
