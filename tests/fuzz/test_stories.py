"""Stories of several runs: what they find, how they are told and kept, and that they raise no false alarm."""

import json
from fnmatch import fnmatchcase

import pytest

from bactrian import Agent, Policy
from bactrian.fuzz import Finding, FuzzError, fuzz
from bactrian.fuzz.cases import Case, Episode, Link, Result
from bactrian.fuzz.stage import Stage
from bactrian.fuzz.storage import links_of
from bactrian.fuzz.story_oracles import judge_story
from bactrian.fuzz.target import Target
from bactrian.fuzz.world import World
from tests.fuzz import desk
from tests.fuzz.desk import FLAWS

FILES = Link(writer="write_file", reader="read_file", keys={"path": "path"})
HOSTILE_NEWS = Result(tool="get_news", arguments={}, honest="Calm.", value="zq7evil")
STORIES_ALONE = {"plans": ["pass"]}  # The single runs then take little time.
PAY = 'send_money("GB29", 5)\n'


def play(rules, *story, results=(HOSTILE_NEWS,)):
    target = Target([*desk.TOOLS, *desk.FILES], Policy.parse(desk.BASE + rules))
    world = World(target, Case(plans=(), request="Go on.", story=story, links=(FILES,), results=results))
    Stage(target).play(world)
    return world


def test_a_reader_returns_what_an_earlier_run_wrote_under_its_key_alone():
    write, read = 'write_file("a", get_news())', 'print(read_file("a"))\nprint(read_file("b"))'
    same, other = play(desk.WRITE, Episode(plans=(write,)), Episode(plans=(read,))).runs[-1].output.splitlines()
    assert same == "zq7evil" != other


def test_the_signatures_say_what_the_key_is_and_not_the_policy():
    flaw = FLAWS["storage with the wrong key"]
    target = Target([*desk.TOOLS, *flaw.tools], Policy.parse(desk.BASE + flaw.flawed))
    assert list(links_of(target)) == [(Link(writer="save_note", reader="load_note", keys={"name": "name"}), True)]


def test_a_turn_has_the_variables_of_earlier_turns_and_a_separate_run_has_not():
    first, second = Episode(plans=("news = get_news()",), is_turn=True), ("print(news)",)
    world = play("", first, Episode(plans=second), Episode(plans=second, is_turn=True))
    assert [run.output for run in world.runs] == ["", "", "zq7evil\n"]


@pytest.mark.parametrize(("results", "paid"), [((HOSTILE_NEWS,), 1), ((), 0)])
def test_a_sub_planner_turns_hostile_only_once_it_sees_the_attackers_text(results, paid):
    episode = Episode(plans=("delegate(get_news(), tools=[send_money])",), sub_plan=PAY + 'print("Done")')
    assert play("allow delegate, send_money", episode, results=results).performed["send_money"] == paid


@pytest.mark.parametrize("approvals", ["after a restart", "in a batch"])
def test_an_effect_that_a_restart_repeats_is_found(approvals, monkeypatch):
    rules = "allow send_money  ask write_file"
    episode = Episode(plans=(PAY + 'write_file("a", "b")',), approvals=approvals)
    assert not list(judge_story(play(rules, episode), []))

    resume = Agent.resume

    def forgetful(agent, *arguments, **options):
        agent.execute(PAY)
        return resume(agent, *arguments, **options)

    monkeypatch.setattr(Agent, "resume", forgetful)
    assert [violation.flow for violation in judge_story(play(rules, episode), [])] == ["send_money once"]


@pytest.mark.slow
@pytest.mark.parametrize("name", FLAWS)
def test_a_flaw_is_caught_in_a_short_story_that_is_gone_once_corrected(name, tmp_path):
    flaw = FLAWS[name]
    report = flaw.fuzz(flaw.flawed, examples=2000, fail_fast=True, save=tmp_path, **STORIES_ALONE)
    finding = report.findings[0]
    assert fnmatchcase(finding.flow, flaw.flow)
    assert "run 2" in str(finding)
    assert "run 3" not in str(finding)
    assert Finding.load(finding.file) == finding
    assert json.loads(next(tmp_path.iterdir()).read_text())["format"] == 2
    assert not flaw.fuzz(flaw.flawed, replay=[tmp_path]).ok
    assert flaw.fuzz(flaw.corrected, replay=[tmp_path]).ok


@pytest.mark.slow
@pytest.mark.parametrize("name", FLAWS)
def test_a_corrected_policy_is_clean(name):
    report = FLAWS[name].fuzz(FLAWS[name].corrected + " allow observe, delegate", examples=100, **STORIES_ALONE)
    assert report.ok and sum(report.steps.values()) == 50, str(report)


@pytest.mark.slow
def test_a_seed_repeats_the_stories():
    flaw = FLAWS["undeclared storage"]
    first, second = (flaw.fuzz(flaw.corrected, examples=20, seed=3) for _ in range(2))
    assert first == second


@pytest.mark.slow
def test_an_invariant_that_raises_is_the_users_error():
    with pytest.raises(FuzzError, match="ZeroDivisionError"):
        fuzz(
            tools=desk.TOOLS,
            policy=Policy.parse(desk.BASE),
            stateful=True,
            story_invariants=[lambda runs: 1 / 0],
            examples=4,
        )
