"""`policy flows` says which data can reach which arguments."""

import random
from xml.etree import ElementTree

import pytest

from bactrian.policies import Policy, ToolSignature
from bactrian.policies.tooling.analysis import encoding
from bactrian.policies.tooling.analysis.flows import find_flows
from bactrian.policies.tooling.analysis.picture import draw, wording
from tests.policies import test_laws as laws
from tests.policies.shop import SIGNATURES, parse

SHOP = """
read get_customer, read_file, redact
source get_customer: trusted, private, tag "pii"
source redact, read_file: trusted, public
allow send_email when can_read(to, body)
allow open_ticket when not tagged(text, "pii")
allow refund when public(args) else ask
"""


def customer_data(more=""):
    [data] = find_flows(parse(SHOP + more), SIGNATURES, only="pii")
    return data, {flow.place: wording(flow) for flow in data.flows}


def test_each_argument_is_reached_unasked_with_approval_or_never():
    data, cells = customer_data()
    assert data.sources == ("get_customer",)
    assert cells["open_ticket(text)"] == cells["open_ticket, its context"] == cells["write_file(text)"] == "never"
    assert cells["refund(order)"] == "approval"
    assert cells["send_email(body)"] == "unasked to readers"
    assert cells["send_email(to)"] == cells["extract(data)"] == "unasked"


def test_a_redactor_is_a_way_through():
    data, cells = customer_data('lower redact: public, untag "pii"')
    assert cells["open_ticket(text)"] == cells["send_email(body)"] == "unasked*"
    assert {flow.way.through for flow in data.flows if flow.tool == "open_ticket"} == {("redact",)}


def test_readers_that_a_tool_adds_are_named():
    data, cells = customer_data('lower redact: readers("carrier")')
    assert (cells["send_email(body)"], data.added_readers) == ("unasked to readers", {"redact": 'readers("carrier")'})


def test_a_redactor_releases_nothing_that_an_outsider_wrote():
    _, cells = customer_data('lower redact: public, untag "pii"; source get_customer: untrusted')
    assert cells["open_ticket(text)"] == "never"


def test_storage_keeps_a_label_only_if_it_is_declared():
    assert customer_data("ask write_file")[1]["open_ticket(text)"] == "approval*"
    data, cells = customer_data("ask write_file; storage files: write_file -> read_file")
    assert (cells["open_ticket(text)"], data.stored) == ("never", {"files": "with approval"})


def test_a_writer_that_is_declared_a_read_still_looks_like_storage():
    assert customer_data("read write_file")[1]["open_ticket(text)"] == "unasked*"


@pytest.mark.parametrize(
    ("audience", "cell"),
    [("user()", "unasked"), ('"boss"', "unasked"), ("staff()", "unasked"), ("[to, user()]", "unasked to readers")],
)
def test_an_audience_that_names_no_argument_leaves_the_recipient_free(audience, cell):
    rules = f"read get_customer; source get_customer: private; allow send_email when can_read({audience}, body)"
    [data] = find_flows(parse(rules), SIGNATURES, only="get_customer")
    assert {flow.place: wording(flow) for flow in data.flows}["send_email(body)"] == cell


def test_a_condition_that_lifts_a_label_gives_the_source_two_columns():
    found = find_flows(parse('source read_file when path == "a": public'), SIGNATURES, only="read_file")
    assert [data.label for data in found] == ["untrusted, public", "untrusted, private"]


def test_the_picture_holds_hostile_names_as_text():
    name = "<script>alert(1)</script>\x01&"
    picture = draw(find_flows(Policy.parse('source *: tag "</text><a>"'), [ToolSignature(name)]))
    root = ElementTree.fromstring(picture)
    assert {element.tag.split("}")[1] for element in root.iter()} == {"svg", "rect", "text"}
    assert "<script>alert(1)</script>" in "".join(root.itertext())


@pytest.mark.slow
def test_a_planted_fault_is_found(monkeypatch):
    monkeypatch.setattr(encoding.Encoder, "in_role", lambda self, roles: not roles)
    with pytest.raises(AssertionError):
        for seed in range(10):
            test_no_call_gets_further_than_the_table_says(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_no_call_gets_further_than_the_table_says(seed):
    dice = random.Random(seed)
    lines = laws.rules(dice)
    sources = {"web": "untrusted, public", "diary": "trusted, private", "people": 'trusted, public, tag "pii"'}
    text = "\n".join(["role boss", *lines, *(f"source {name}: {said}" for name, said in sources.items())])
    policy = Policy.parse(text, facts={"friends": lambda: ["a@x.test"], "broken": lambda: 1 / 0})
    found = {data.label: data for data in find_flows(policy, [laws.SEND, *map(ToolSignature, sources)], seconds=1)}
    has = [lambda one: not one.trusted, lambda one: not one.public, lambda one: "pii" in one.tags]
    rulebook, strictness = laws.bind(lines), {"unasked": 0, "with approval": 1, "never": 2}
    for call, history in laws.calls(dice, 300):
        verdict = laws.STRICTNESS[rulebook.decide(call, history).verdict]
        for said, is_there in zip(sources.values(), has, strict=True):
            for flow in (flow for flow in found[said].flows if flow.tool == "send"):
                label = call.arguments[flow.argument].label if flow.argument else call.context
                assert not is_there(label) or strictness[flow.way.reach] <= verdict
