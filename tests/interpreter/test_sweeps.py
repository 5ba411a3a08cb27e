"""No entry of the library loses a label to a callback, a later change or a constructor, or hides the end of a run."""

import pytest

from bactrian.interpreter import library
from tests.interpreter import sweeps
from tests.interpreter.two_worlds import leak
from tests.interpreter.worlds import Refused, Run

pytestmark = pytest.mark.filterwarnings("ignore")

# The plain run takes one of each family of classes.
_TYPICAL = (
    "OSError",
    "ValueError",
    "collections.defaultdict",
    "dict",
    "typing.NamedTuple",
    *sweeps.DECLARATIONS,
    "Ordered",
)
every_callee = pytest.mark.parametrize(
    "callee",
    [
        pytest.param(callee, marks=() if callee in _TYPICAL else pytest.mark.slow)
        for callee in [*sweeps.constructors(), *sweeps.functions()]
    ],
)


def assert_no_leak(programs, **options):
    found = next(filter(None, (leak(program, (1,), **options) for program in programs)), None)
    assert found is None, found


def test_no_place_for_a_callback_goes_unchecked():
    assert sweeps.CALLBACKS.keys() == {(entry.name, place) for entry in library.all_entries() for place in entry.calls}


@pytest.mark.parametrize(("name", "place"), sweeps.CALLBACKS)
def test_a_callback_keeps_the_labels_of_what_it_is_given_and_returns(name, place):
    programs = list(sweeps.callback_programs(name, place))
    for program in programs:
        run = Run(program, {})
        assert run.error is None, f"{run.diagnostic}\n{program}"
    assert any(call.what.startswith("mail") for call in Run(programs[0], {}).calls), "the callback is never called"
    assert_no_leak(programs)


@every_callee
def test_a_result_that_keeps_an_argument_shows_a_later_change_to_it(callee):
    assert_no_leak(sweeps.changed_later(callee), may_be_untracked=True)


@every_callee
def test_a_secret_in_any_position_labels_all_that_it_reaches(callee):
    assert_no_leak(sweeps.given_a_secret(callee), may_be_untracked=True)


@every_callee
def test_nothing_follows_a_halt_inside_a_library_call(callee):
    for program in sweeps.halted_inside(callee):
        run = Run(program, {})
        tools = [call.what for call in run.calls]
        assert "refuse" not in tools or (tools, type(run.error)) == (["refuse"], Refused), program


def test_an_operation_that_returns_its_operand_leaves_its_labels_alone():
    assert_no_leak(sweeps.same_object_again())


def test_a_getter_takes_the_labels_along_its_whole_path():
    assert_no_leak(sweeps.paths())


def test_a_value_keeps_its_label_when_its_key_changes():
    assert_no_leak(sweeps.changing_keys(), may_be_untracked=True)
