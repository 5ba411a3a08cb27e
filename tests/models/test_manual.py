"""The examples in docs/models.md, against scripted servers on loopback."""

import re

from bactrian import Agent, Policy
from bactrian.testing import NotEnoughInformation, ScriptedQuarantine
from tests.models.server import FakeServer
from tests.test_docs import blocks

HOSTED, SCRIPTED, OWN = blocks("models.md", "python")
(ATTACHED,) = blocks("models.md", "py")
POLICY = Policy.parse("read read_file")


def read_file(name: str) -> str:
    return "three"


def test_each_model_has_its_own_server_and_only_the_planners_gets_the_key(monkeypatch):
    names = {"tools": [read_file], "policy": POLICY}
    plan, answer = "print(extract('How many?', read_file('a.txt'), int))", '{"answer": 3, "found": true}'
    with FakeServer(plan) as big, FakeServer(answer) as small:
        monkeypatch.setenv("OPENAI_BASE_URL", big.url)
        monkeypatch.setenv("OPENAI_API_KEY", "planner-key")
        exec(re.sub(r'(?<=base_url=")[^"]+', small.url, HOSTED), names)
        assert names["agent"].run("Count them").output == "3\n"
    assert [request["model"] for request in big.requests + small.requests] == ["big-model", "small-model"]
    assert ["planner-key" in str(server.headers[0]) for server in (big, small)] == [True, False]


def test_the_scripted_models_answer():
    names = {}
    exec(SCRIPTED, names)
    agent = Agent(tools=[read_file], policy=POLICY, planner=names["planner"], quarantine=names["quarantine"])
    assert agent.run("Count them").output == "3\n"


def test_a_model_of_another_kind_plans():
    exec(OWN, names := {})
    assert Agent(tools=[], policy=Policy.parse(""), planner=names["Greeter"]()).run("Greet me").output == "Hello\n"


def test_the_plan_sends_its_images_and_pdfs():
    def get_photo() -> bytes:
        return b"\x89PNG\r\n\x1a\n" + bytes(16)

    def get_invoice(order: str) -> bytes:
        return b"%PDF-1.7\n" + bytes(16)

    model = ScriptedQuarantine(lambda text, schema: True if "invoice" in text else "the lid")
    agent = Agent(tools=[get_photo, get_invoice], policy=Policy.parse("read get_*"), quarantine=model)
    run = agent.execute(f"photo, order = get_photo(), 'A1'\n{ATTACHED.replace('Damage', 'str')}print(damage, same)")
    assert run.output == "the lid True\n"
    assert sorted(each.media_type for each in model.attachments) == ["application/pdf", "image/png", "image/png"]


def test_a_scripted_model_abstains_as_described():
    def abstain(text, schema):
        raise NotEnoughInformation

    agent = Agent(tools=[read_file], policy=POLICY, quarantine=ScriptedQuarantine(abstain))
    plan = "try:\n    extract('How many?', 'text', int)\nexcept NotEnoughInformation:\n    print('unknown')"
    assert agent.execute(plan).output == "unknown\n"
