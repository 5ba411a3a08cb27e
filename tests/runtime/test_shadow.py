"""A candidate policy, as a shadow and in a replay. Every model here is scripted."""

import threading
from dataclasses import replace

import pytest

from bactrian import Agent, Amend, Policy, RunContext
from bactrian.journal.journal import Journal
from bactrian.runs.candidate import Candidate
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine
from bactrian.tools.registry import Toolbox

RULES = """
read look, recall
allow remember
allow pay
allow send when trusted(to) else ask
allow delegate
allow observe
"""
TRUSTING = "source look: trusted, public\nsource recall: trusted, public\n" + RULES
WARY = "source recall: trusted, public\n" + RULES
STORAGE = "storage memory: remember -> recall\n"


class Desk:
    def __init__(self, policy=TRUSTING, shadow=None, plans=(), facts=None, **options):
        self.made, self.events, self.facts = [], [], facts

        def look() -> str:
            self.made.append("look")
            return "bob"

        def recall() -> str:
            return "bob"

        def remember(text: str) -> None: ...

        def send(to: str) -> None:
            self.made.append(to)

        def pay(amount: int) -> None:
            self.made.append(amount)

        self.tools, self.planner = [look, recall, remember, send, pay], ScriptedPlanner(*plans)
        self.agent = Agent(
            tools=self.tools,
            policy=Policy.parse(policy, facts=facts),
            shadow_policy=shadow and Policy.parse(shadow, facts=facts),
            planner=self.planner,
            quarantine=ScriptedQuarantine(lambda text, schema: "bob"),
            on_event=self.events.append,
            preflight=False,
            **options,
        )

    @property
    def shadowed(self):
        return [gist(each.details) for each in self.events if each.kind == "shadow"]

    def replay(self, run, policy):
        setup, made = self.agent._setup, list(self.made)
        candidate = Candidate(replace(setup, toolbox=Toolbox(self.tools, Policy.parse(policy, facts=self.facts))))
        found = [gist(each) for _, each in candidate.compare(Journal.read(setup.store, run.id))]
        assert self.made == made
        return found


def gist(compared):
    return compared["tool"], compared["old"]["verdict"], compared["problem"] or compared["new"]["verdict"]


@pytest.mark.parametrize(
    "plans",
    [
        ["send(look())"],
        ["send(extract('who?', look(), str))"],
        ["x = look()\nobserve(x=x)", "send(x)"],
        ["x = look()\n1 / 0", "send(x)"],
        ["delegate(look(), tools=[send])", "send('bob')\nfinal_answer('ok')"],
    ],
)
def test_a_changed_source_shows_wherever_the_value_goes(plans):
    desk = Desk(shadow=WARY, plans=plans, approver=lambda request: True)
    run = desk.agent.run("go")
    assert run.status == "completed"
    assert all(old == new for _, old, new in desk.replay(run, TRUSTING))
    changed = [each for each in desk.replay(run, WARY) if each[1] != each[2]]
    assert changed == desk.shadowed
    assert [call.shadow.verdict for call in run.calls if call.shadow] == [new for _, _, new in changed]
    assert changed == [("send", "allow", "ask")] or run.calls[-1].decision.verdict == "ask"


def test_variables_of_earlier_turns_get_the_candidates_labels():
    desk = Desk(shadow=WARY, plans=["x = look()", "y = x + ''", "send(y)"])
    last = [desk.agent.run(f"turn {n}", conversation="c") for n in range(3)][-1]
    assert desk.shadowed == desk.replay(last, WARY) == [("send", "allow", "ask")]
    assert desk.replay(last, TRUSTING) == [("send", "allow", "allow")]


def test_a_storage_that_only_the_candidate_has_carries_labels_from_earlier_runs_alone():
    desk = Desk(WARY, shadow=WARY + STORAGE)
    before, _, after = map(desk.agent.execute, ["send(recall())", "remember(look())", "send(recall())"])
    assert desk.shadowed == [("send", "allow", "ask")]
    assert desk.replay(before, WARY + STORAGE)[-1] == ("send", "allow", "allow")
    assert desk.replay(after, WARY + STORAGE)[-1] == ("send", "allow", "ask")
    assert not desk.agent._setup.store.labels._rows


def test_a_total_that_only_the_candidate_has_counts_earlier_runs_and_books_nothing():
    capped = TRUSTING + "deny pay when total(amount, per=user) > 100\n"
    desk = Desk(shadow=capped)
    runs = [desk.agent.execute("pay(60)", user=user) for user in ("ann", "bob", "ann")]
    assert desk.made == [60, 60, 60]
    assert desk.shadowed == [("pay", "allow", "deny")]
    assert [desk.replay(run, capped)[0][2] for run in runs] == ["allow", "allow", "deny"]
    assert not desk.agent._setup.store.accounts._entries


def test_nothing_is_recorded_twice_and_both_forms_of_an_amended_call_are_judged():
    desk = Desk(WARY, shadow=TRUSTING + 'deny send when to == "eve"', batch_approvals=True)
    run = desk.agent.execute("x = look()\nsend(x)\nsend(x + 'by')")
    first, second = desk.agent.resume(run.id).pending
    assert desk.shadowed == [("send", "ask", "allow")]
    run = desk.agent.resume(run.id, {first.id: Amend(to="eve"), second.id: True})
    assert run.status == "completed"
    assert desk.shadowed == [("send", "ask", "allow"), ("send", "ask", "deny"), ("send", "ask", "allow")]


def test_a_denied_call_is_judged():
    desk = Desk(TRUSTING + "deny pay", shadow=TRUSTING)
    assert desk.agent.execute("pay(1)").status == "blocked"
    assert (desk.shadowed, desk.made) == ([("pay", "deny", "allow")], [])


def test_a_read_that_has_no_result_is_not_made_by_a_replay():
    desk = Desk()
    run = desk.agent.execute("send(look())")
    journal = Journal.read(desk.agent._setup.store, run.id)
    journal.events = [each for each in journal.events if each.kind != "result"]
    found = Candidate(desk.agent._setup).compare(journal)
    assert desk.made == ["look", "bob"]
    assert found[-1][1]["problem"]


def test_a_fact_is_read_from_the_journal_and_one_that_needs_deps_is_said():
    def friends(context: RunContext) -> list[str]:
        return context.deps.copy()

    policy = TRUSTING + "deny send when to not in friends()"
    desk = Desk(policy, shadow=policy + "\ndeny remember when text in friends()", facts={"friends": friends})
    run = desk.agent.execute("send('bob')\nremember('bob')", deps=["bob"])
    assert desk.shadowed == [("remember", "allow", "deny")]
    assert desk.replay(run, policy + "\ndeny remember when text in friends()") == [
        ("send", "allow", "allow"),
        ("remember", "allow", "a fact needs the run's `deps`, which are not stored"),
    ]


@pytest.mark.parametrize("problem", ["the shadow took too long", "the fact `broken` raised ZeroDivisionError"])
def test_a_shadow_that_hangs_or_raises_changes_nothing(monkeypatch, problem):
    over = threading.Event()
    if hangs := "long" in problem:
        monkeypatch.setattr("bactrian.runs.shadow.PATIENCE_SECONDS", 0.01)
    desk = Desk(shadow=TRUSTING + "deny pay when broken()", facts={"broken": lambda: (hangs and over.wait()) / 0})
    run = desk.agent.execute("pay(1)")
    over.set()
    assert (run.status, desk.made, desk.shadowed) == ("completed", [1], [("pay", "allow", problem)])
