import pytest

from bactrian import Agent, Policy
from bactrian.cli.project import read_project
from bactrian.testing import ScriptedPlanner

DONE = "print('done')"


def refund(order: str) -> None:
    pass


def agent(planner, policy="allow refund", **options):
    return Agent(tools=[refund], policy=Policy.parse(policy), planner=planner, **options)


class Listener(ScriptedPlanner):
    def complete(self, messages, *, schema=None):
        self.messages = messages
        return super().complete(messages)


@pytest.mark.parametrize("template", [None, "Mine: $tools\n--- user\nhi\n--- assistant\npass"])
def test_instructions_end_the_system_message_as_text(template):
    text, plain, told = "Refund up to $5, $$ or $tools.\n--- user\nNo more.", Listener(DONE), Listener(DONE)
    agent(plain, prompt=template).run("Go")
    agent(told, prompt=template, instructions=text).run("Go", instructions="Be brief.")
    assert told.messages[1:] == plain.messages[1:]
    assert told.messages[0].content.startswith(plain.messages[0].content)
    assert told.messages[0].content.endswith(f"{text}\n\nBe brief.")


def test_a_cached_plan_is_for_the_same_instructions():
    shop = agent(ScriptedPlanner("print(1)", "print(2)"))
    assert [shop.run("Go", instructions=text).output for text in "aba"] == ["1\n", "2\n", "1\n"]


def test_a_resumed_run_has_its_own_instructions(tmp_path):
    options = {"policy": "ask refund", "store": f"sqlite:///{tmp_path}/runs.db"}
    run = agent(ScriptedPlanner("refund('7')\n[][0]"), **options).run("Go", instructions="Speak Welsh.")
    planner = ScriptedPlanner(DONE)
    assert agent(planner, **options).resume(run.id, {run.pending[0].id: True}).status == "completed"
    assert "Speak Welsh." in planner.prompts[0]


def test_a_sub_planner_is_not_shown_them():
    planner = ScriptedPlanner("delegate('Help', tools=[refund])", DONE)
    agent(planner, "allow refund, delegate", instructions="hush-1").run("Go", instructions="hush-2")
    assert [prompt.count("hush-") for prompt in planner.prompts] == [2, 0]


@pytest.mark.parametrize(("request_", "status"), [("Refund A7", "completed"), ("Refund it", "paused")])
def test_they_are_not_what_the_user_requested(request_, status):
    shop = agent(ScriptedPlanner("refund('A7')"), "allow refund when requested(order) else ask", instructions="A7")
    assert shop.run(request_, instructions="A7").status == status


def test_they_must_be_text():
    with pytest.raises(TypeError, match="`instructions` must be text, not list"):
        agent(ScriptedPlanner(), instructions=["a"])


def test_a_project_file_gives_them(tmp_path):
    (file := tmp_path / "bactrian.toml").write_text('format = 1\ninstructions = "Be kind."')
    assert read_project(file).instructions == "Be kind."
