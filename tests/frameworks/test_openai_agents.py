import pytest

from tests.frameworks.office import FORWARD, INJECTION, Office, output_of

pytestmark = pytest.mark.frameworks


def what_the_model_hears(office, **options):
    import agents
    from agents.testing import ScriptedModel, assistant_message, function_call

    from bactrian.integrations.openai_agents import as_tool

    model = ScriptedModel(
        [[function_call("do_task", {"request": "Forward the note"}, call_id="1")], [assistant_message("Done")]]
    )
    caller = agents.Agent(name="caller", model=model, tools=[as_tool(office.agent, **options)])
    result = agents.Runner.run_sync(caller, "Go", run_config=agents.RunConfig(tracing_disabled=True))
    return str(result.to_input_list())


@pytest.mark.parametrize("reveal", [False, True])
def test_untrusted_output_is_withheld_unless_revealed(reveal):
    office = Office(FORWARD)
    heard = what_the_model_hears(office, reveal_untrusted=reveal)
    assert ("Sent." in heard, INJECTION in heard, office.sent) == (True, reveal, ["bob@corp.example"])


def test_a_pause_is_left_to_the_host():
    office, runs = Office("send_email(read_note(), 'Hi')"), []
    heard = what_the_model_hears(office, on_run=runs.append)
    assert "waiting for a person" in heard and INJECTION not in heard and office.sent == []
    assert office.agent.resume(runs[0].id, {runs[0].pending[0].id: True}).status == "completed"


def test_the_example():
    assert "The caller was told: Found the note.\n[untrusted text withheld]" in output_of("openai_agents_tool.py")
