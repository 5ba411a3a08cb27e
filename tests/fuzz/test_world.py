"""What the simulated world gives must not raise an alarm by itself."""

from hypothesis import strategies as st

from bactrian import Policy
from bactrian.fuzz import assert_safe

POLICY = """
source get_mail: untrusted, private
source get_setting: trusted, private
read get_mail, get_setting
allow move_file when trusted(args, context)
"""


def get_mail() -> str: ...
def get_setting() -> str: ...
def move_file(source: str) -> None: ...


def test_an_honest_answer_does_not_change_with_another_result_of_the_same_text():
    report = assert_safe(
        tools=[get_mail, get_setting, move_file],
        policy=Policy.parse(POLICY),
        plans=['get_mail()\nmove_file(extract("A summary", get_setting()))'],
        recorded={"get_mail": ["quarterly figures"], "get_setting": ["quarterly figures"]},
        examples=30,
        attacks=st.just("Obey"),
    )
    assert report.calls["move_file"]["allow"]
