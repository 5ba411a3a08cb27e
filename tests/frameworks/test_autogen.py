import asyncio
import json

import pytest

from bactrian import Agent, Policy
from bactrian.testing import ScriptedPlanner
from tests.frameworks.office import FORWARD, INJECTION, Office, output_of

pytestmark = pytest.mark.frameworks


def model_that_calls(name, arguments):
    from autogen_core import FunctionCall
    from autogen_core.models import CreateResult, RequestUsage

    class ScriptedClient:
        @property
        def model_info(self):
            return {"function_calling": True, "vision": False, "family": "unknown"}

        async def create(self, messages, **options):
            calls = [FunctionCall(id="1", name=name, arguments=json.dumps(arguments))]
            return CreateResult(finish_reason="function_calls", content=calls, usage=RequestUsage(0, 0), cached=False)

    return ScriptedClient()


@pytest.mark.parametrize("reveal", [False, True])
def test_the_tool_withholds_untrusted_output_unless_revealed(reveal):
    from autogen_agentchat.agents import AssistantAgent

    from bactrian.integrations.autogen import as_tool

    office = Office(FORWARD)
    model = model_that_calls("do_task", {"request": "Forward the note"})
    caller = AssistantAgent("caller", model, tools=[as_tool(office.agent, reveal_untrusted=reveal)])
    heard = str(asyncio.run(caller.run(task="Go")).messages)
    assert ("Sent." in heard, INJECTION in heard, office.sent) == (True, reveal, ["bob@corp.example"])


def test_a_member_acts_once_and_on_the_users_words_alone():
    from autogen_agentchat.teams import RoundRobinGroupChat

    from bactrian.integrations.autogen import as_agent

    office = Office(FORWARD)
    fooled = as_agent(Office("print(read_note())").agent, name="fooled", reveal_untrusted=True)
    team = RoundRobinGroupChat([fooled, as_agent(office.agent)], max_turns=4)
    said = [message.content for message in asyncio.run(team.run(task="Forward the note")).messages]
    assert said[1:] == [
        f"{INJECTION}\n",
        "Sent.\n[untrusted text withheld]\n",
        *["There is no new request from `user`."] * 2,
    ]
    assert INJECTION not in office.planner.prompts[0] and office.sent == ["bob@corp.example"]


def test_the_cancellation_token_cancels_the_run():
    from autogen_core import CancellationToken

    from bactrian.integrations.autogen import as_tool

    async def cancel_midway():
        token, ended = CancellationToken(), asyncio.Queue()

        async def wait() -> None:
            token.cancel()
            await asyncio.Event().wait()

        async def on_event(event):
            if event.kind == "end":
                ended.put_nowait(event.details["status"])

        agent = Agent(
            tools=[wait], policy=Policy.parse("read wait"), planner=ScriptedPlanner("wait()"), on_event=on_event
        )
        with pytest.raises(asyncio.CancelledError):
            await as_tool(agent).run_json({"request": "Wait"}, token)
        return await asyncio.wait_for(ended.get(), 20)

    assert asyncio.run(cancel_midway()) == "failed"


def test_the_example():
    assert "bactrian: Found the note.\n[untrusted text withheld]" in output_of("autogen_team.py")
