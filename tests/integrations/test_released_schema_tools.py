import pytest

from bactrian import Agent, Policy
from bactrian.integrations.json_schema import tool_from_schema


async def doubled(arguments):
    return 2 * arguments["n"]


@pytest.mark.parametrize("function", [doubled, lambda arguments: 2 * arguments["n"]])
def test_the_first_releases_spelling_hands_over_one_dictionary(function):
    tool = tool_from_schema(
        function, name="double", schema={"type": "object", "properties": {"n": {"type": "integer"}}}
    )
    assert Agent(tools=[tool], policy=Policy.parse("read double")).execute("print(double(n=2))").output == "4\n"
