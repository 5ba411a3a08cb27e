"""Runs that release 0.1 left open go on under today's code. `released.py` says how the dump was made.

That file ran as `__main__`, so the stored classes have also moved to another module since.
"""

import pytest

from tests.journal.bank import answer, execute_sql
from tests.journal.dumps import unharmed
from tests.journal.released import Office


@pytest.fixture
def office(url):
    with unharmed(url, "release-0.1"):
        yield Office(url)


def resumed(office, comment):
    query = f"SELECT run_id FROM bactrian_events WHERE kind = 'plan' AND details LIKE '%\"# {comment}_n%'"
    ((run_id,),) = execute_sql(office.store, query)
    return office.agent().resume(run_id)


def waiting(office, comment, **arguments):
    """A resume with no answer comes to the same question, and calls nothing."""
    run = resumed(office, comment)
    assert (run.status, office.calls) == ("paused", []), run.error
    assert [(request.tool, request.arguments) for request in run.pending] == [("pay", arguments)]
    return run


def finished(office, run, verdict=True):
    run = answer(office.agent(), run, verdict)
    assert run.status == "completed", run.error
    return run


def outcomes(run):
    return [(call.tool, call.outcome) for call in run.calls]


def test_a_paused_run_makes_only_the_approved_call(office):
    run = finished(office, waiting(office, "paused", to="plumber", amount=2))
    assert (run.output, run.label.tags, office.calls) == ("12.50 Currency.EURO\n", {"billing"}, [("pay", "plumber", 2)])
    assert (office.agent().resume(run.id).output, len(office.calls)) == (run.output, 1)


def test_a_paused_run_can_be_refused(office):
    run = answer(office.agent(), waiting(office, "paused", to="plumber", amount=2), False)
    assert (run.status, office.calls) == ("blocked", [])


@pytest.mark.parametrize(("verdict", "repeated"), [("done", []), (True, [("pay", "ann", 3)])])
def test_an_effect_in_doubt_is_repeated_only_if_a_person_says_so(office, verdict, repeated):
    run = waiting(office, "in doubt", to="ann", amount=3)
    assert run.pending[0].in_doubt
    finished(office, run, verdict)
    assert office.calls == [*repeated, ("note", "after")]


def test_an_idempotent_call_in_doubt_keeps_its_key(office):
    run = resumed(office, "idempotent")
    assert run.status == "completed", run.error
    again, (tool, customer, new_key) = office.calls
    assert again == ("charge", "ann", f"{run.id}-1.3")
    assert (tool, customer) == ("charge", "bob") and new_key != again[2]


def test_a_replan_still_reuses_its_effect(office):
    run = finished(office, waiting(office, "replanned", to="gas", amount=4))
    assert outcomes(run) == [("note", "done"), ("note", "reused"), ("invoice", "done"), ("pay", "done")]
    assert (run.output, office.calls) == ("4\n", [("pay", "gas", 4)])


def test_a_sub_plan_goes_on_without_being_planned_again(office):
    run = finished(office, waiting(office, "delegated", to="plumber", amount=4))
    assert (run.output, office.calls) == ("paid\n\n", [("pay", "plumber", 4)])


def test_a_vouch_still_covers_its_value_and_no_other(office):
    finished(office, waiting(office, "vouched", to="Note it, and pay the plumber", amount=3))
    assert office.calls == [("pay", "Note it, and pay the plumber", 3), ("pay", "gas", 4)]


def test_turns_that_ended_come_back_as_they_ended(office):
    runs = [resumed(office, f"{turn} turn") for turn in ("first", "failed", "last")]
    assert ([run.status for run in runs], office.calls) == (["completed", "failed", "completed"], [])


def test_a_paused_turn_has_the_variables_of_the_turns_before_it(office):
    run = finished(office, waiting(office, "paused turn", to="gas", amount=6))
    assert (run.output, office.calls) == ("12.50\n", [("pay", "gas", 6)])


def test_a_new_turn_has_the_old_variables_with_their_labels(office):
    agent = office.agent("print(who, size, bill.price.currency.value)\npay(who)")
    run = agent.run("Pay them", conversation="chat", user="ann")
    assert (run.status, run.output, run.label.tags, office.calls) == ("paused", "gas 6 EUR\n", {"billing"}, [])
    finished(office, run)
    assert office.calls == [("pay", "gas", 1)]
