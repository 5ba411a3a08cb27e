"""An identical extraction is made once in a run, and a shared answer tells no secret. The models are scripted."""

import itertools
import threading

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bactrian import Agent, Limits, Policy, Untrusted
from bactrian.state import answers
from bactrian.testing import NotEnoughInformation, ScriptedPlanner, ScriptedQuarantine
from tests.profiles import scaled

POLICY = """
source secret: trusted, private, tag "pin"
source page: untrusted, public
read secret, page
allow observe, delegate
ask confirm
"""
PNG = b"\x89PNG\r\n\x1a\n"


def agent_with(*plans, answer=None, policy=POLICY, values=(1, 1), **options):
    """By default the model numbers its answers, so that a shared one shows."""
    numbers = itertools.count(1)

    def secret() -> int:
        return values[0]

    def page() -> int:
        return values[1]

    def confirm() -> None:
        pass

    return Agent(
        tools=[secret, page, confirm],
        policy=Policy.parse(policy),
        planner=ScriptedPlanner(*plans),
        quarantine=ScriptedQuarantine(answer or (lambda text, schema: str(next(numbers)))),
        preflight=False,
        **options,
    )


@pytest.mark.parametrize("concurrency", [1, 8])
def test_twins_take_one_answer_also_while_it_is_under_way(concurrency):
    agent = agent_with(limits=Limits(concurrency=concurrency))
    run = agent.execute("print(*[extract('Which?', text) for text in 'aaa'], query_ai_assistant('Q'), extract('Q'))")
    assert len(set(run.output.split()[:3])) == len(set(run.output.split()[3:])) == 1
    assert (run.usage.model_calls, [call.outcome for call in run.calls]) == (2, ["done"] * 5)


def test_a_twin_does_not_hold_up_the_calls_after_it():
    meeting = threading.Barrier(2, timeout=20)
    run = agent_with(answer=lambda text, schema: str(meeting.wait())).execute("[extract('Q', text) for text in 'aab']")
    assert (run.status, run.usage.model_calls) == ("completed", 2)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("'Q', 'a'", "'R', 'a'"),
        ("'Q', 1", "'Q', True"),
        ("'Q', {'a': 1, 'b': 2}", "'Q', {'b': 2, 'a': 1}"),
        ("'Q', 'a', str", "'Q', 'a', int"),
        ("'Q', 'a', Literal['1', '2']", "'Q', 'a', Literal['1', '2', '3']"),
        (f"'Q', {PNG + b'a'}", f"'Q', {PNG + b'b'}"),
    ],
)
def test_whatever_the_model_could_tell_apart_is_asked_again(one, other):
    run = agent_with().execute(f"extract({one}), extract({other}), extract({one}), extract({other})")
    assert (run.status, run.usage.model_calls) == ("completed", 2)


def test_each_use_has_its_own_copy_and_its_own_label():
    plan = "a = extract('Q', 1, list[int])\nb = extract('Q', secret(), list[int])\nb.append(2)\nprint(b)\nprint(a)"
    run = agent_with(answer=lambda text, schema: [1]).execute(plan)
    assert [(text, label.public) for text, label in run.pieces] == [("[1, 2]\n", False), ("[1]\n", True)]
    assert run.usage.model_calls == 1


def test_each_use_is_judged():
    agent = agent_with(policy=POLICY + 'deny extract when tagged(args, "pin")')
    run = agent.execute("extract('Q', 1)\nextract('Q', secret())")
    assert (run.status, [call.outcome for call in run.calls]) == ("blocked", ["done", "done", "denied"])


def test_an_extraction_that_failed_is_made_again():
    tries = itertools.count(1)

    def answer(text, schema):
        if next(tries) < 3:
            raise NotEnoughInformation
        return "found"

    plan = (
        "for n in range(5):\n    try:\n        print(extract('Q', 'a'))\n    except NotEnoughInformation:\n        pass"
    )
    run = agent_with(answer=answer).execute(plan)
    assert (run.output, run.usage.model_calls) == ("found\n" * 3, 3)


def test_answers_are_shared_with_replans_steps_and_sub_plans_but_not_with_other_runs():
    define = "class Row(BaseModel):\n    text: str\n"
    ask = f"{define}print(extract('Q', 'a', Row).text)\n"
    plans = [ask + "1 / 0", ask + "observe()", ask + "delegate('Go', [])", ask + "final_answer('')", ask]
    numbers = itertools.count(1)
    agent = agent_with(*plans, answer=lambda text, schema: {"text": str(next(numbers))})
    assert set(agent.run("First", conversation="c").output.split()) == {"1"}
    assert agent.run("Second", conversation="c").output == "2\n"


def test_an_answer_outlasts_a_pause(tmp_path):
    store = f"sqlite:///{tmp_path}/runs.db"
    run = agent_with(store=store).execute("extract('R')\na = extract('Q')\nconfirm()\nprint(a, extract('Q'))")
    run = agent_with(store=store, answer=lambda text, schema: "other").resume(run.id, {run.pending[0].id: True})
    assert (len(set(run.output.split())), run.usage.model_calls) == (1, 2)


def test_a_journal_in_which_twins_have_different_answers_replays_as_it_is(tmp_path, monkeypatch):
    """As those of the first release may have."""
    options = {"store": f"sqlite:///{tmp_path}/runs.db", "limits": Limits(concurrency=1)}
    with monkeypatch.context() as patch:
        patch.setattr(answers.Answers, "twins", lambda *_: [])
        run = agent_with(**options).execute("a, b = extract('Q'), extract('Q')\nconfirm()\nprint(a, b, extract('Q'))")
    assert agent_with(**options).resume(run.id, {run.pending[0].id: True}).output == "1 2 1\n"


def test_repeats_are_bounded():
    run = agent_with(limits=Limits(model_calls=5)).execute("while True:\n    extract('Q')")
    assert (run.status, run.usage.model_calls) == ("exhausted", 1)
    assert "repeated its extractions" in run.error.message
    assert [call.outcome for call in run.calls].count("done") == 6


def test_an_input_is_asked_about_once():
    agent = agent_with()
    run = agent.execute("print(extract('Q', photo), extract('Q', photo))", inputs={"photo": Untrusted(PNG)})
    assert run.output == "1 1\n"


ASKS = st.sampled_from(["1", "0", "secret()", "page()"]).map("print(extract('Q', {}))".format)
BLOCKS = [
    "{}",
    "if secret():\n    {}",
    "if page():\n    {}",
    "try:\n    1 / secret()\n    {}\nexcept Exception:\n    pass",
    "for n in range(page() + secret()):\n    {}",
]
PLANS = st.lists(st.builds(str.format, st.sampled_from(BLOCKS), ASKS), min_size=2, max_size=5).map("\n".join)
IN_A_BRANCH_FIRST = "if secret():\n    extract('Q', 1)\nprint(extract('Q', 1))"
BY_A_SECRET_FIRST = "extract('Q', secret())\nprint(extract('Q', 1))"


def printed(plan, values):
    """The model's answer is the line of the call that it was asked for. That stands for its luck on that occasion."""
    events = []
    agent = agent_with(
        answer=lambda text, schema: str(next(e for e in reversed(events) if e.kind == "decision").details["line"]),
        values=values,
        on_event=events.append,
        limits=Limits(concurrency=1),
    )
    return agent.execute(plan).pieces


def assert_no_leak(plan):
    first = printed(plan, (1, 1))
    for values, is_open in (((0, 1), lambda label: label.public), ((1, 0), lambda label: label.trusted)):
        here, there = ("".join(t for t, label in each if is_open(label)) for each in (first, printed(plan, values)))
        assert here == there


@settings(max_examples=scaled(8, 3_000))
@example(IN_A_BRANCH_FIRST)
@example(BY_A_SECRET_FIRST)
@given(PLANS)
def test_an_answer_that_lacks_a_sources_label_does_not_depend_on_it(plan):
    assert_no_leak(plan)


@pytest.mark.parametrize("plan", [IN_A_BRANCH_FIRST, BY_A_SECRET_FIRST])
def test_sharing_across_labels_would_be_noticed(plan, monkeypatch):
    monkeypatch.setattr(answers, "_label", lambda call: answers.Label())
    with pytest.raises(AssertionError):
        assert_no_leak(plan)
