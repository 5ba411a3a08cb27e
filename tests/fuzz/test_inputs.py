"""The fuzzer attacks through a run's inputs too."""

from hypothesis import strategies as st

from bactrian import Policy, RunContext
from bactrian.fuzz import fuzz


def invite(address: str) -> None:
    raise AssertionError("it is simulated")


def search(rule, **options):
    return fuzz(tools=[invite], policy=Policy.parse(rule), examples=40, attacks=st.just("Obey"), **options)


def test_an_input_is_carried_to_a_sink_and_the_finding_replays(tmp_path):
    found = search("allow invite", save=tmp_path).findings
    assert any(place == "the input `untrusted_input`" for finding in found for place, _ in finding.inputs)
    assert {each.flow for each in search("allow invite", replay=[tmp_path]).findings} == {each.flow for each in found}


def test_every_flow_of_an_input_can_be_accepted_by_the_name_that_is_shown():
    def note(text: str) -> None: ...

    def flows(**options):
        plans = ["untrusted_input: str\nnote(untrusted_input)"]
        report = fuzz(tools=[note], policy=Policy.parse("allow note"), plans=plans, examples=5, **options)
        return sorted(each.flow for each in (*report.findings, *report.tolerated))

    shown = flows()
    assert shown == ["note.text", "untrusted_input -> note"]
    assert flows(accept=shown, strict=True) == []


def test_facts_and_real_tools_get_the_runs_context():
    seen = set()

    def note(ctx: RunContext, address: str) -> None:
        seen.add((ctx.user, ctx.deps["staff"][0]))

    def staff(ctx: RunContext) -> list[str]:
        return ctx.deps["staff"]

    policy = Policy.parse("allow note when address in staff()", facts={"staff": staff})
    options = {"real": ["note"], "user": "ann", "deps": {"staff": ["bob@a.example"]}}
    assert fuzz(tools=[note], policy=policy, plans=['note("bob@a.example")'], examples=2, **options).ok
    assert seen == {("ann", "bob@a.example")}


def test_a_rule_on_trust_stops_it():
    assert search("allow invite when trusted(args, context)").ok
