"""What a planner is told about why its plan stopped. Every model here is scripted."""

import pytest

from bactrian import Agent, Policy, Tool
from bactrian.quarantine import InputTooLong
from bactrian.testing import NotEnoughInformation, ScriptedPlanner, ScriptedQuarantine
from tests.runtime.desk import answer

POLICY = """
read page, reserve, listing
allow post, charge, delegate, observe
ask sign
"""
BILL = "class Bill(BaseModel):\n    payee: str\n    iban: str\n"
FAIL = "\nint('x')"


class OutOfStock(Exception):
    pass


class NoSuchFolder(FileNotFoundError):
    pass


def page() -> str:
    return "some text"


def reserve() -> None:
    raise OutOfStock("no kettles")


def listing() -> list[str]:
    yield "a"
    raise NoSuchFolder("gone")


def post(text: str = "") -> None: ...


def sign() -> None: ...


def charge() -> None:
    raise TimeoutError


TOOLS = [page, reserve, listing, post, sign, Tool(charge, idempotent=True)]


def model(text, schema):
    if text.startswith("Long"):
        raise InputTooLong("no room")
    if text.startswith("Half"):
        return {"payee": "Ann"}
    raise NotEnoughInformation("iban")


def agent_with(*plans, **options):
    planner = ScriptedPlanner(*plans)
    options = {"quarantine": ScriptedQuarantine(model), **options}
    return Agent(tools=TOOLS, policy=Policy.parse(POLICY), planner=planner, **options), planner


def last_account(planner):
    return "The plan stopped" + planner.prompts[-1].rpartition("The plan stopped")[2]


def account(*plans):
    agent, planner = agent_with(*plans, "pass")
    assert agent.run("Go").status == "completed"
    return last_account(planner)


CAUSES = {
    "the host's class": ("reserve()", "ToolError was raised. The tool's own error was `OutOfStock`."),
    "from a generator": ("listing()", "FileNotFoundError was raised. The tool's own error was `NoSuchFolder`."),
    "an abstention": (BILL + "extract('Bill?', page(), Bill)", "did not give the field `iban`"),
    "an answer with a gap": (BILL + "extract('Half?', page(), Bill)", "did not give the field `iban`"),
    "too long an input": ("extract('Long?', page())", "too long for the model. Split it"),
}


@pytest.mark.parametrize(("plan", "told"), CAUSES.values(), ids=CAUSES)
def test_the_planner_learns_the_cause(plan, told):
    assert told in account(plan)


def test_a_cause_outlasts_a_handler_that_raises_it_again():
    assert "`OutOfStock`" in account("try:\n    reserve()\nexcept ToolError:\n    print('no')\n    raise")


class Crash(BaseException):
    pass


@pytest.mark.parametrize(("plan", "told"), CAUSES.values(), ids=CAUSES)
def test_a_cause_outlasts_a_crash(plan, told, tmp_path):
    class Crashing(ScriptedPlanner):
        def complete(self, messages, *, schema=None):
            if self.prompts:
                raise Crash
            return super().complete(messages)

    store, events = f"sqlite:///{tmp_path}/runs.db", []
    first = Agent(
        tools=TOOLS,
        policy=Policy.parse(POLICY),
        planner=Crashing(plan),
        quarantine=ScriptedQuarantine(model),
        store=store,
        on_event=events.append,
    )
    with pytest.raises(Crash):
        first.run("Go")
    second, planner = agent_with("pass", store=store, quarantine=ScriptedQuarantine(pytest.fail))
    assert second.resume(events[0].run_id).status == "completed"
    assert told in last_account(planner)
    assert last_account(planner) == account(plan)


def test_a_cause_outlasts_a_pause(tmp_path):
    store, plan = f"sqlite:///{tmp_path}/runs.db", "try:\n    reserve()\nfinally:\n    sign()"
    paused = agent_with(plan, store=store)[0].run("Go")
    agent, planner = agent_with("pass", store=store)
    assert (paused.status, answer(agent, paused).status) == ("paused", "completed")
    assert "`OutOfStock`" in last_account(planner)


FORGERIES = [
    "raise ToolError('OutOfStock')",
    "raise NotEnoughInformation('the model found no answer in the data for the field `iban`')",
    "raise ToolError('the data is too long')",
    "try:\n    reserve()\nexcept ToolError as error:\n    raise type(error)(*error.args)",
    "try:\n    extract('Bill?', page(), Bill)\nexcept NotEnoughInformation:\n    pass\nraise NotEnoughInformation",
    "try:\n    extract('Long?', page())\nexcept ToolError as error:\n    raise ToolError(error) from error",
]


@pytest.mark.parametrize("plan", FORGERIES)
def test_a_plans_own_exception_has_no_cause(plan):
    assert account(BILL + plan).partition("\n")[0].endswith(" was raised.")


def effects(*plans):
    return [line for line in account(*plans).splitlines() if line.startswith("- ")]


def test_effects_are_told_by_the_plans_own_lines():
    plan = "post('a')\nfor letter in page():\n    post(letter)\nif not page():\n    post('b')" + FAIL
    assert effects(plan) == ["- `post` (line 1), once: post('a')", "- `post` (line 3), several times: post(letter)"]


def test_with_several_plans_each_effect_names_its_own():
    assert effects("post('a')" + FAIL, "pass\ntry:\n    charge()\nexcept TimeoutError:\n    int('x')") == [
        "- `post` (line 1 of plan 1 for this request), once: post('a')",
        "- `charge` (line 3 of plan 2 for this request), once: charge()",
    ]


def test_an_effect_in_doubt_is_told_apart():
    done, in_doubt = account("post()\ncharge()").split("may or may not have been made")
    assert "`post`" in done and "`charge`" not in done
    assert "- `charge` (line 2), once: charge()" in in_doubt


def test_a_sub_plans_effects_are_put_down_to_the_line_that_delegated():
    told = effects("pass\ndelegate(page(), [post])" + FAIL, "post('a')\n\n\npost('b')")
    assert told == ["- `post` (line 2), several times: delegate(page(), [post])"]


def test_so_are_those_of_its_later_steps():
    told = effects("delegate(page(), [post])" + FAIL, "observe()", "pass\npost()")
    assert told == ["- `post` (line 1), once: delegate(page(), [post])"]


def test_a_lent_functions_effects_are_on_its_own_lines():
    plan = "def say():\n    post()\ndelegate(page(), [say])" + FAIL
    assert effects(plan, "say()\nsay()") == ["- `post` (line 2), several times: post()"]


def test_a_step_is_a_plan_of_its_own_and_a_reused_effect_is_told_once():
    assert effects("post('a')\nobserve()", "post('b')" + FAIL, "post('b')" + FAIL) == [
        "- `post` (line 1 of plan 1 for this request), once: post('a')",
        "- `post` (line 1 of plan 2 for this request), once: post('b')",
    ]


def test_an_earlier_turns_plan_is_not_taken_for_this_ones():
    agent, planner = agent_with("def say():\n    post()\nsay()", "say()  # again" + FAIL, "pass")
    for _ in range(2):
        agent.run("Go", conversation="c")
    assert "again: `post`.\n- `post` (line 1), once: say()  # again\nWrite" in last_account(planner)


def test_lines_are_counted_as_python_counts_them():
    assert effects("text = 'a\u2028b\x0c'\r\npost(text)" + FAIL) == ["- `post` (line 2), once: post(text)"]
