from bactrian import Agent, Policy, Tool
from bactrian.cli.display import RunDisplay


def test_a_call_that_ends_in_doubt_is_shown(capsys):
    def pay() -> None:
        raise TimeoutError

    Agent(tools=[Tool(pay, idempotent=True)], policy=Policy.parse("allow pay"), on_event=RunDisplay().on_event).execute(
        "pay()"
    )
    assert "in doubt: `pay` may or may not have taken effect" in capsys.readouterr().err
