"""One question for many calls. The plans are written here, and every planner is scripted."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bactrian import Limits, Vouch
from bactrian.journal.approvals import awaited_question, leave_answers
from bactrian.journal.journal import Journal
from bactrian.journal.records import stored_run
from tests.runtime.desk import Desk, answer

NAMES = "names = page().split()\n"
LOOP = NAMES + "for name in names:\n    send(name, 'hi')\nprint('sent')"


def asked(run):
    return [request.arguments["to"] for request in run.pending]


def sent(desk):
    return [effect[1] for effect in desk.effects if effect[0] == "send"]


def paused(plan, text="ann bob cy", **options):
    desk = Desk(text)
    agent = desk.agent(batch_approvals=True, **options)
    return desk, agent, agent.execute(plan)


def journal(agent, run):
    return Journal.read(agent._setup.store, run.id)


def test_a_loop_of_messages_is_one_question():
    desk, agent, run = paused(LOOP)
    assert (run.status, asked(run), run.output, desk.effects) == ("paused", ["ann", "bob", "cy"], "", [])
    assert [each.id for each in stored_run(journal(agent, run)).pending] == [each.id for each in run.pending]
    run = agent.resume(run.id, {request.id: True for request in run.pending})
    assert (run.status, sent(desk), run.output, run.pending) == ("completed", ["ann", "bob", "cy"], "sent\n", ())


def test_without_the_option_there_is_one_request():
    assert asked(Desk("ann bob").agent().execute(LOOP)) == ["ann"]


@pytest.mark.parametrize("concurrency", [1, 2])
def test_a_batch_is_not_bounded_by_concurrency(concurrency):
    _, _, run = paused(LOOP, " ".join(f"n{n}" for n in range(30)), limits=Limits(concurrency=concurrency))
    assert len(run.pending) == 30


def test_a_batch_holds_no_call_past_the_limit():
    _, _, run = paused(LOOP, "a b c d e f", limits=Limits(tool_calls=4))
    assert asked(run) == ["a", "b", "c"]


@pytest.mark.parametrize(
    "body",
    [
        "print(send(name))",
        "number = send(name)\n    print('sent as', number)",
        "number = send(name)\n    print(f'{name}: {number} {number!r:>5}')",
        "numbers.append(send(name))",
        "by_name[name] = send(name)",
        "send(name)\n    save(name)\n    load()",
        "tell(name)",
    ],
)
def test_looks_past_what_needs_no_result(body):
    setup = "numbers, by_name = [], {}\ndef tell(to):\n    return send(to)\n"
    desk, _, run = paused(f"{setup}{NAMES}for name in names:\n    {body}")
    assert (asked(run), desk.effects, desk.saved, run.output) == (["ann", "bob", "cy"], [], "", "")


@pytest.mark.parametrize(
    "rest",
    [
        "send(names[1], str(first))",
        "send(names[1], f'after {first}')",
        "if first:\n    send(names[1])",
        "send(names[1], load())",
        "try:\n    send(names[1])\nexcept Exception:\n    pass",
        "try:\n    first + 1\nexcept Exception:\n    pass\nsend(names[1])",
        "if names:\n    wipe()\nsend(names[1])",
        "import datetime\ndatetime.datetime.now()\nsend(names[1])",
        "1 / 0\nsend(names[1])",
        "while True:\n    pass",
        "list(map(send, [first]))\nsend(names[1])",
    ],
)
def test_stops_where_the_next_call_is_not_certain(rest):
    desk, _, run = paused(f"{NAMES}first = send(names[0])\n{rest}", limits=Limits(steps=20_000), preflight=False)
    assert (run.status, asked(run), desk.effects) == ("paused", ["ann"], [])


def test_each_is_answered_on_its_own():
    desk, agent, run = paused(LOOP)
    ann, bob, cy = run.pending
    run = agent.resume(run.id, {cy.id: True})
    assert (asked(run), desk.effects) == (["ann", "bob"], [])
    run = agent.resume(run.id, {ann.id: True})
    assert (run.pending, sent(desk)) == ((bob,), ["ann"])
    assert [each.id for each in stored_run(journal(agent, run)).pending] == [bob.id]
    assert agent.resume(run.id, {bob.id: True}).status == "completed"
    assert sent(desk) == ["ann", "bob", "cy"]


def test_a_refusal_ends_the_run_at_that_call():
    desk, agent, run = paused(LOOP)
    run = agent.resume(run.id, {each.id: each.arguments["to"] != "bob" for each in run.pending})
    assert (run.status, sent(desk)) == ("blocked", ["ann"])
    stored = stored_run(journal(agent, run))
    assert (
        [each.outcome for each in stored.calls] == [each.outcome for each in run.calls] == ["done", "done", "refused"]
    )
    assert stored.pending == ()


def test_a_failure_leaves_later_approvals_unused():
    desk, agent, run = paused(LOOP, "nobody bob")
    run = agent.resume(run.id, {each.id: True for each in run.pending})
    assert (run.status, sent(desk)) == ("failed", ["nobody"])


def test_a_replan_does_not_inherit_the_questions_of_the_plan_that_failed():
    desk = Desk("nobody bob")
    agent = desk.agent(LOOP, "send(names[1], 'again')", batch_approvals=True)
    run = agent.run("Greet them")
    run = agent.resume(run.id, {run.pending[0].id: True})
    assert [each.arguments["body"] for each in stored_run(journal(agent, run)).pending] == ["again"]


def test_a_vouch_settles_the_later_calls_that_it_covers():
    desk, agent, run = paused(LOOP, "ann ann")
    run = agent.resume(run.id, {run.pending[0].id: Vouch("ann")})
    assert (run.status, sent(desk)) == ("completed", ["ann", "ann"])


def test_limits_count_the_calls_before():
    _, _, run = paused(LOOP, "a b c d", rules="deny send when count() > 2")
    assert asked(run) == ["a", "b"]


def test_a_worker_has_work_once_the_first_is_answered():
    _, agent, run = paused(LOOP)
    store = agent._setup.store
    leave_answers(store, run.id, {run.pending[1].id: True})
    assert awaited_question(journal(agent, run))
    leave_answers(store, run.id, {run.pending[0].id: True})
    assert not awaited_question(journal(agent, run))
    assert asked(agent.resume(run.id)) == ["cy"]
    assert awaited_question(journal(agent, run))


def test_a_sub_plan_asks_once_too():
    desk = Desk()
    agent = desk.agent(
        "delegate(page(), [send])",
        "send('a')\nsend('b')\nfinal_answer('ok')",
        rules="allow delegate",
        batch_approvals=True,
    )
    run = agent.run("Greet them")
    assert asked(run) == ["a", "b"]
    assert agent.resume(run.id, {each.id: True for each in run.pending}).status == "completed"
    assert sent(desk) == ["a", "b"]


def test_a_sub_plan_recovers_from_a_failure_within_its_batch():
    desk = Desk()
    plans = "delegate(page(), [send])", "send('nobody')\nsend('b')\nsend('c')", "send('d')\nfinal_answer('ok')"
    agent = desk.agent(*plans, rules="allow delegate, observe", batch_approvals=True)
    run = answer(agent, agent.run("Greet them"))
    assert asked(run) == asked(stored_run(journal(agent, run))) == ["d"]
    assert (answer(agent, run).status, sent(desk)) == ("completed", ["nobody", "d"])


def test_a_lent_function_is_not_run_past():
    desk = Desk()
    plan = "def tell(to):\n    send(to)\ndelegate(page(), [tell, save])"
    agent = desk.agent(plan, "tell('a')\nsave('told')\nprint('ok')", rules="allow delegate", batch_approvals=True)
    assert (asked(agent.run("Greet them")), desk.saved) == (["a"], "")


def test_no_lent_function_runs_while_a_call_waits():
    desk = Desk()
    plan = "def note():\n    save('noted')\ndelegate(page(), [send, note])"
    agent = desk.agent(plan, "send('a')\nnote()\nfinal_answer('ok')", rules="allow delegate", batch_approvals=True)
    assert (asked(agent.run("Greet them")), desk.saved) == (["a"], "")


STATEMENTS = [
    "x = send(names[0])",
    "send(names[1], str(x))",
    "send('bob')",
    "send(names[2])",
    "kept.append(send(names[1]))",
    "print(x, len(kept))",
    "print(f'{x}{kept}')",
    "save(names[0])",
    "x = load()",
    "for name in names: print(send(name, 'all'))",
    "try: send(names[2])\nexcept Exception: x = 0",
    "names.reverse()",
    "post(secret())",
]


@settings(max_examples=30)
@given(st.lists(st.sampled_from(STATEMENTS), max_size=7), st.sampled_from(["ann", "cy", "nobody", ""]), st.booleans())
def test_a_run_does_what_it_would_have_done_one_question_at_a_time(statements, refused, fails):
    def play(batch_approvals):
        desk = Desk("ann cy nobody" if fails else "ann cy dee")
        agent = desk.agent(batch_approvals=batch_approvals, preflight=False)
        run = agent.execute("\n".join([NAMES + "x, kept = 0, []", *statements]))
        first = (run.output, repr(run.label), desk.effects[:], [(each.tool, each.outcome) for each in run.calls])
        while run.pending:
            run = agent.resume(run.id, {each.id: each.arguments["to"] != refused for each in run.pending})
        calls = [(each.tool, each.arguments, each.outcome, each.decision) for each in run.calls]
        return first, run.status, repr((run.pieces, run.label)), calls, desk.effects, desk.saved

    assert play(True) == play(False)
