"""An outline places plans and calls where their keys do not. Every planner is scripted."""

from bactrian.journal import kinds
from bactrian.journal.ids import CallId, PlanId
from bactrian.journal.outline import Outline, built_in_row
from tests.runtime.desk import Desk


def outlined(*plans):
    events = []
    Desk().agent(*plans, rules="allow delegate, observe", on_event=events.append, preflight=False).run("Go")
    outline = Outline(events)
    places = [outline.plan(PlanId.parse(event.key)) for event in events if kinds.PLAN.matches(event)]
    calls = [(e.details["tool"], outline.call(CallId.parse(e.key))) for e in events if kinds.DECISION.matches(e)]
    return (
        [(place.name, place.occasion, len(place.within)) for place in places],
        [(tool, place.depth, place.caller and place.caller.name) for tool, place in calls],
    )


def test_a_lent_function_may_delegate_in_its_turn():
    plans, calls = outlined(
        "def f():\n    delegate('On', tools=[page])\ndelegate('Go', tools=[f, load])\nsecret()",
        "observe()",
        "f()\nload()",
        "page()",
    )
    assert plans[1:] == [
        ("sub-plan 1.1", "request", 1),
        ("sub-plan 1.1, step 2", "step", 1),
        ("sub-plan 1.2", "request", 2),
    ]
    assert calls[2:] == [
        ("delegate", 1, "sub-plan 1.1, step 2"),
        ("page", 2, None),
        ("load", 1, None),
        ("secret", 0, None),
    ]


def test_a_delegation_that_was_stopped_is_over_for_the_next_plan():
    plans, calls = outlined("delegate(page(), tools=[wipe])", "wipe()", "load()")
    assert (plans[-1], calls[-1]) == (("plan 2", "replan", 0), ("load", 0, None))


def test_a_record_names_a_built_in_only_by_its_mark_or_by_a_reserved_name():
    records = {"tool": "observe", "built_in": True}, {"tool": "observe"}, {"tool": "delegate"}
    assert [row and row.name for row in map(built_in_row, records)] == ["observe", None, "delegate"]
