"""What a caller may give as a tool's result."""

import pytest

from bactrian import Answer
from tests.runtime.test_caller_tools import agent_with, give


@pytest.mark.parametrize("value", [object(), [object()], {"a": {object(): 1}}, len, iter([1]), [iter([1])]])
def test_a_result_that_is_not_data_is_refused_and_can_be_given_again(value):
    agent = agent_with()
    run = agent.execute("print(look_up(1))")
    with pytest.raises(ValueError, match="cannot be taken"):
        give(agent, run, Answer(value))
    assert give(agent, run, Answer([1])).output == "[1]\n"
