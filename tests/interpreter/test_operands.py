"""An operation on a container keeps the label of each of its inputs."""

import pytest

from tests.interpreter import operands
from tests.interpreter.two_worlds import leak, quick_path_difference
from tests.interpreter.worlds import Run


def fault(program):
    return leak(program) or quick_path_difference(program, {})


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "operation"), operands.CASES)
def test_no_input_of_an_operation_is_forgotten(kind, operation):
    programs = list(operands.programs(kind, operation))
    assert any(Run(programs[0], {"secret": variant}).error is None for variant in (0, 1)), "it always fails"
    for program in programs:
        found = fault(program)
        assert found is None, found
