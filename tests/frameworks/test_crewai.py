import asyncio
import json

import pytest

from tests.frameworks.office import FORWARD, INJECTION, Office, output_of
from tests.models.server import FakeServer, completion

pytestmark = pytest.mark.frameworks


def with_total(reply):
    reply.body["usage"]["total_tokens"] = 15  # CrewAI needs it.
    return reply


def tool_call(call_id):
    reply = with_total(completion(None, finish_reason="tool_calls"))
    function = {"name": "do_task", "arguments": json.dumps({"request": "Forward the note"})}
    reply.body["choices"][0]["message"]["tool_calls"] = [{"id": call_id, "type": "function", "function": function}]
    return reply


@pytest.mark.parametrize("reveal", [False, True])
def test_output_is_withheld_unless_revealed_and_never_cached(reveal):
    import crewai

    from bactrian.integrations.crewai import as_tool

    office = Office(FORWARD)
    with FakeServer(tool_call("1"), tool_call("2"), with_total(completion("Done"))) as server:
        model = crewai.LLM(model="openai/gpt-4o", base_url=server.url, api_key="none")
        tools = [as_tool(office.agent, reveal_untrusted=reveal)]
        clerk = crewai.Agent(role="Clerk", goal="Help", backstory="A clerk.", llm=model, tools=tools)
        task = crewai.Task(description="Forward the note twice", expected_output="A word", agent=clerk)
        assert crewai.Crew(agents=[clerk], tasks=[task], cache=True, tracing=False).kickoff().raw == "Done"
    heard = json.dumps(server.requests)
    assert ("Sent." in heard, INJECTION in heard, len(office.sent)) == (True, reveal, 2)


def test_the_asynchronous_call_withholds_too():
    from bactrian.integrations.crewai import as_tool

    assert asyncio.run(as_tool(Office(FORWARD).agent).arun(request="Forward")) == "Sent.\n[untrusted text withheld]\n"


def test_the_example():
    assert "The caller was told: Found the note.\n[untrusted text withheld]" in output_of("crewai_tool.py")
