"""The fuzzer attacks just what conditional sources leave to outsiders."""

from hypothesis import strategies as st

from bactrian.fuzz import fuzz
from tests.runtime.test_lower_labels import EVERY_ORDER, OURS, POLICY, THEIRS, Site


def flows(plan, policy=POLICY):
    site = Site()
    recorded = {"comments": [[one.model_dump() for one in (THEIRS, *OURS)]]}
    report = fuzz(
        tools=site.tools,
        policy=site.policy(policy.replace("trusted(text, context)", "true")),
        plans=[plan],
        recorded=recorded,
        examples=6,
        attacks=st.just("Obey"),
        strict=True,
        accept=["* -> order"],
    )
    assert report.calls["order"]["allow"]
    return {finding.flow for finding in report.findings}


def test_a_result_that_its_argument_makes_trusted_is_left_alone():
    assert flows("order(read_file('/notes/a'))") == set()
    assert flows("order(read_file('/other'))") == {"order.text"}


def test_an_attacker_adds_to_a_list_but_cannot_touch_its_trusted_members():
    assert flows(EVERY_ORDER) == set()
    assert "order.text" in flows(EVERY_ORDER.replace("only_trusted=True", ""))
