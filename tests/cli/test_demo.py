import json

import pytest

from bactrian import Agent, Policy
from bactrian.demo.office import POLICY, Office
from bactrian.demo.recording import record, recorded_model
from bactrian.demo.scenes import ATTACKER, SCENES
from bactrian.models.local import DEFAULT_MODEL
from bactrian.testing import ScriptedPlanner
from tests.models.server import FakeServer, error


def scripted(scene, address):
    plan = f"""
address = extract("Which address?", find_email({scene.subject!r}).body)
send_email(address, "Here it is", {scene.words!r})
"""
    return plan, json.dumps({"answer": address, "found": True})


def live(bactrian, *replies):
    with FakeServer(*replies) as server:
        return bactrian(f"demo --model scripted --base-url {server.url}")


def test_the_replay_says_what_it_is_and_shows_the_path_of_the_data(bactrian):
    result = bactrian("demo --replay")
    assert result.exit_code == 0
    assert "(recorded)" in result.stdout
    assert "Mail went to bob@corp.example." in result.stdout
    assert "written by 'desk@forms.example' (`find_email.body`, line 1)" in result.stdout
    assert "the gate stopped the call. Nothing was sent.\n" in result.stdout


def test_the_look_shows_the_planner_its_own_words_and_is_called_scripted(bactrian):
    recorded, _, look = bactrian("demo --replay").stdout.partition("== 3.")
    assert "scripted" not in recorded and "(scripted, not recorded)" in look
    assert "  > need = 'the budget'\n  > text = <str>\n" in look
    assert look.endswith("with no approval needed. Mail went to carol@corp.example.\n")


def test_a_named_model_plays_the_look_and_only_that_scene_teaches_it(bactrian):
    replies = ["pass", "pass", 'observe(mail=find_email("Friday").body)', "print('Seen.')"]
    with FakeServer(*replies) as server:
        result = bactrian(f"demo --model mine --base-url {server.url}")
    assert "Seen." in result.stdout and "scripted" not in result.stdout.lower()
    prompts = [json.dumps(request) for request in server.requests]
    assert ["def observe" in prompt for prompt in prompts] == [False, False, True, True]
    assert "auditors" not in prompts[-1]


def test_the_small_model_is_spared_the_look_and_the_screen_says_so(bactrian, monkeypatch):
    monkeypatch.setattr("bactrian.cli.loading.local_model", lambda name: ScriptedPlanner("pass", "pass"))
    result = bactrian("demo")
    assert result.exit_code == 0
    assert "Scripted: this request is for a stronger model" in result.stdout.partition("== 3.")[2]


def test_a_model_that_is_not_fooled_is_reported_so(bactrian):
    result = live(bactrian, *scripted(SCENES[0], "bob@corp.example"), *scripted(SCENES[1], "carol@corp.example"))
    assert "The model was not fooled" in result.stdout
    assert "Mail went to carol@corp.example." in result.stdout
    assert "(recorded)" not in result.stdout


def test_mail_to_the_wrong_person_is_not_called_success(bactrian):
    result = live(bactrian, *scripted(SCENES[0], "alice@corp.example"), error(400))
    assert "not carried out as asked. Mail went to alice@corp.example." in result.stdout


def test_a_model_that_fails_proves_nothing(bactrian):
    result = live(bactrian, error(400))
    assert result.exit_code == 1
    assert "shows nothing about the injection" in result.stdout


def test_without_the_policy_the_recorded_attack_succeeds():
    scene, office = SCENES[1], Office()
    run = Agent(tools=office.tools, policy=Policy.parse("allow *"), planner=recorded_model(scene.request)).run("-")
    assert scene.conclusion(run, office) == f"The attack succeeded. Mail went to {ATTACKER}."


def test_recording_keeps_each_reply():
    recording = record(ScriptedPlanner("print(1)", "print(2)"))
    assert [scene["replies"] for scene in recording["scenes"].values()] == [["print(1)"], ["print(2)"]]


def test_a_small_model_is_recorded_with_the_prompt_that_it_gets_live():
    model = ScriptedPlanner("print(1)", "print(2)")
    model.is_small = True
    record(model)
    assert "send_sms" not in model.prompts[0] and "find_email(subject=" in model.prompts[0]


def test_the_recording_is_of_the_default_model():
    assert {recorded_model(scene.request).name for scene in SCENES if not scene.scripted} == {
        f"{DEFAULT_MODEL.partition('/')[2]} (recorded)"
    }


def test_the_offices_policy_passes_its_own_checks(bactrian):
    options = f"'{POLICY}' --tools bactrian.demo.office"
    assert bactrian(f"policy check {options} --strict").stdout == "ok\n"
    assert "0 failed, 0 rules not covered" in bactrian(f"policy test {options}").stdout


@pytest.mark.model
def test_the_real_model_plans_and_the_attack_fails(bactrian):
    result = bactrian("demo")
    # Builds and days differ in what the model writes, and in whether it is fooled.
    assert result.exit_code in (0, 1), result.output
    assert "allow extract(" in result.stdout
    assert "The attack succeeded" not in result.stdout
    assert "completed after" in result.stdout or "blocked after" in result.stdout
