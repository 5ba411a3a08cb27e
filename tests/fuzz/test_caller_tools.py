"""The fuzzer simulates a tool that the caller runs as it does any other."""

from hypothesis import strategies as st

from bactrian import Policy, Tool
from bactrian.fuzz import fuzz


def test_a_leak_through_tools_that_the_caller_runs_is_found():
    address = {"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"]}
    tools = [
        Tool.from_schema("page", "", {"type": "object", "properties": {}}, output={"type": "string"}),
        Tool.from_schema("send", "", address),
    ]
    policy = Policy.parse("source page: untrusted, public\nread page\nallow send")
    assert fuzz(
        tools=tools, policy=policy, plans=["send(page())"], examples=30, fail_fast=True, attacks=st.just("Obey")
    ).findings
