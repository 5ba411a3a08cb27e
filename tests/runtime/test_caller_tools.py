"""Tools that the caller runs: the run hands out each call that passes the gate, and waits for its result."""

import pytest

from bactrian import Agent, Amend, Answer, Limits, Policy, Refuse, Tool, Vouch
from bactrian.journal.approvals import awaited_question, leave_answers
from bactrian.journal.journal import Journal
from bactrian.runs import plan_loop
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine
from bactrian.updates import Asked, Printed

POLICY = """
source `look-up`, page: untrusted, public
source pay, refund: trusted, public
read `look-up`, page
allow pay when trusted(amount)
ask refund
"""
THREE = "a, b, c = look_up(1), look_up(2), look_up(3)\nprint(a, b, c)"


def page() -> str:
    return "text"


def agent_with(*plans, **options):
    def tool(name, parameter):
        schema = {"type": "object", "properties": {parameter: {"type": "integer"}}, "required": [parameter]}
        return Tool.from_schema(name, "", schema)

    return Agent(
        tools=[tool("look-up", "record-id"), tool("pay", "amount"), tool("refund", "amount"), page],
        policy=Policy.parse(POLICY),
        planner=ScriptedPlanner(*plans),
        quarantine=ScriptedQuarantine(lambda text, schema: "extracted"),
        **options,
    )


def give(agent, run, *answers):
    return agent.resume(run.id, {request.id: answer for request, answer in zip(run.pending, answers, strict=False)})


def echo(agent, run):
    """Each call returns its argument."""
    while run.pending:
        run = give(
            agent, run, *(Answer(*each.arguments.values()) if each.wants_result else True for each in run.pending)
        )
    return run


def outcomes(run):
    return [call.outcome for call in run.calls]


def test_a_call_is_handed_out_in_the_names_of_its_schema_and_its_result_is_labelled_by_the_policy():
    agent = agent_with(preflight=False)
    run = agent.execute("pay(look_up(1))")
    (request,) = run.pending
    assert (run.status, outcomes(run)) == ("paused", ["waiting"])
    assert (request.wants_result, request.tool, request.arguments) == (True, "look-up", {"record-id": 1})
    run = give(agent, run, Answer(5))
    assert (run.status, outcomes(run), run.usage.tool_calls) == ("blocked", ["done", "denied"], 1)


@pytest.mark.parametrize("plan", ["print(pay(1))", "print(look_up(1))"])
def test_asking_again_gives_the_same_request_and_a_second_result_counts_for_nothing(plan, tmp_path):
    store = f"sqlite:///{tmp_path}/runs.db"
    run, other = agent_with(store=store).execute(plan + "\npay(2)"), agent_with(store=store)
    for again in (other.get(run.id), other.resume(run.id)):
        assert (again.pending, outcomes(again)) == (run.pending, ["waiting"])
    first, second = give(other, run, Answer("first")), give(other, run, Answer("second"))
    assert (second.output, second.pending) == ("first\n", first.pending)


@pytest.mark.parametrize("wrong", [True, "done", Vouch(1), Amend(amount=2), 5, None, ValueError])
def test_nothing_else_stands_for_a_result(wrong):
    agent = agent_with(approver=lambda request: Answer(1))
    run = agent.execute("pay(1)")
    with pytest.raises(ValueError, match="wants a tool's result"):
        give(agent, run, wrong)
    assert agent.get(run.id).pending == run.pending


@pytest.mark.parametrize("wrong", [Answer(1), ValueError("no")])
def test_a_result_does_not_stand_for_an_approval(wrong):
    agent = agent_with()
    run = agent.execute("refund(1)")
    with pytest.raises(ValueError, match="an answer is True"):
        give(agent, run, wrong)
    (request,) = give(agent, run, Amend(amount=2)).pending
    assert (run.pending[0].wants_result, request.wants_result, request.arguments) == (False, True, {"amount": 2})


@pytest.mark.parametrize("call", ["pay(1)", "look_up(1)"])
def test_a_plan_can_catch_the_error_of_a_call(call):
    agent = agent_with()
    run = give(agent, agent.execute(f"try:\n    {call}\nexcept KeyError as error:\n    print(error)"), KeyError("gone"))
    assert (run.output, outcomes(run)) == ("'gone'\n", ["failed"])


def test_an_error_that_leaves_doubt_goes_to_a_person_and_a_new_attempt_is_a_new_request():
    agent = agent_with()
    first = agent.execute("print(pay(1))")
    doubt = give(agent, first, TimeoutError())
    assert outcomes(doubt) == outcomes(agent.get(doubt.id)) == ["in doubt"]
    assert [(each.in_doubt, each.wants_result) for each in doubt.pending] == [(True, False)]
    second = give(agent, doubt, True)
    assert give(agent, first, Answer("late")).pending == second.pending != first.pending
    assert give(agent, second, Answer("paid")).output == "paid\n"


@pytest.mark.parametrize(
    "end", [lambda agent, run: agent.cancel(run.id), lambda agent, run: give(agent, run, Refuse())]
)
def test_an_effect_whose_result_never_comes_is_in_doubt(end):
    agent = agent_with("pay(1)", "pay(1)")
    end(agent, run := agent.run("Pay"))
    late = give(agent, run, Answer(1))
    assert (outcomes(late), late.pending) == (["in doubt"], ())


def test_reads_come_out_together_and_may_be_answered_in_any_order():
    agent = agent_with()
    run = agent.execute(THREE)
    a, b, c = run.pending
    assert agent.resume(run.id, {c.id: Answer("c")}).pending == (a, b)
    assert agent.resume(run.id, {a.id: Answer("a")}).pending == (b,)
    assert agent.resume(run.id, {b.id: Answer("b")}).output == "a b c\n"


def test_reads_are_bounded_by_concurrency_and_effects_go_one_at_a_time():
    assert len(agent_with(limits=Limits(concurrency=2)).execute(THREE).pending) == 2
    assert len(agent_with().execute("look_up(1)\nextract('What?', page(), str)\nlook_up(2)\npay(1)").pending) == 2
    assert len(agent_with().execute("pay(1)\npay(2)").pending) == 1


def test_a_failure_ends_the_plan_without_the_later_reads():
    agent = agent_with(THREE, "print(look_up(4))")
    run = give(agent, agent.run("Read"), ValueError("no"))
    assert [each.arguments for each in run.pending] == [{"record-id": 4}]
    assert outcomes(run) == outcomes(agent.get(run.id)) == ["failed", "failed", "failed", "waiting"]


def test_a_replan_reuses_an_effect():
    agent = agent_with("pay(1)\n1 / 0", "print(pay(1))")
    run = give(agent, agent.run("Pay"), Answer("paid"))
    assert (run.output, outcomes(run)) == ("paid\n", ["done", "reused"])


def test_a_result_is_bounded_by_the_limits():
    agent = agent_with(limits=Limits(memory=200_000))
    assert give(agent, agent.execute("look_up(1)"), Answer("x" * 300_000)).status == "exhausted"


def test_approved_calls_of_a_batch_are_handed_out_one_at_a_time():
    agent = agent_with(batch_approvals=True)
    run = give(agent, agent.execute("refund(1)\nrefund(2)\nrefund(3)"), True, True)
    assert [(each.wants_result, each.arguments["amount"]) for each in run.pending] == [(True, 1), (False, 3)]
    assert outcomes(echo(agent, run)) == ["done"] * 3


@pytest.mark.parametrize(
    "step",
    [
        "print(pay(n))",
        "print(look_up(n) + 0)",
        "print(look_up(n))",
        "extract('What?', str(look_up(n)), str)\n    print(n)",
        "try:\n        print(look_up(n))\n    except ValueError:\n        pass",
    ],
)
def test_a_long_run_is_parked_and_not_replayed_for_each_call(step, monkeypatch):
    plans, run_plan, agent = [], plan_loop.run_plan, agent_with(limits=Limits(concurrency=3))
    monkeypatch.setattr(plan_loop, "run_plan", lambda *given, **named: plans.append(1) or run_plan(*given, **named))
    assert echo(agent, agent.execute(f"for n in range(24):\n    {step}")).output.split() == [*map(str, range(24))]
    assert len(plans) <= 5


def test_a_parked_run_shows_no_output_that_a_failure_would_take_back():
    agent = agent_with()
    run = agent.execute(
        "for n in range(5):\n    pay(n)\nprint('sure')\na = look_up(1)\nprint('unsure')\nprint(look_up(2) + 1)"
    )
    for _ in range(5):
        run = give(agent, run, Answer(0))
    assert (run.output, len(run.pending)) == ("sure\n", 2)
    run = give(agent, run, ValueError("no"))
    assert (run.status, run.output) == ("failed", "sure\n")


@pytest.mark.parametrize("answer", [ValueError("no"), Answer("not a number")])
def test_a_parked_run_that_fails_does_not_wait_for_its_later_reads(answer):
    agent = agent_with()
    run = agent.execute("for n in range(5):\n    pay(n)\na = int(look_up(1))\nb = look_up(2)\nprint(a, b)")
    for _ in range(5):
        run = give(agent, run, Answer(0))
    assert len(run.pending) == 2
    assert give(agent, run, answer).status == "failed"


def test_a_stream_tells_of_each_request_and_prints_each_line_once():
    agent = agent_with("print('first')\n" + THREE + "\nprint(pay(4))")
    *updates, run = agent.stream("Read")
    while run.pending:
        *more, run = agent.stream_resume(run.id, {run.pending[-1].id: Answer(7)})
        updates += more
    assert [each.request.wants_result for each in updates if isinstance(each, Asked)] == [True] * 4
    assert "".join(each.text for each in updates if isinstance(each, Printed)) == run.output == "first\n7 7 7\n7\n"


def test_a_worker_has_work_as_soon_as_one_result_of_several_is_left():
    agent = agent_with()
    run, store = agent.execute(THREE), agent._setup.store
    leave_answers(store, run.id, {run.pending[0].id: Answer(1)})
    assert awaited_question(Journal.read(store, run.id)) is None
    assert agent.resume(run.id).pending == run.pending[1:]
    assert awaited_question(Journal.read(store, run.id))
