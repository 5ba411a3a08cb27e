"""In this folder: `pytest test_policy.py`."""

from mail_tools import TOOLS

from bactrian import Policy
from bactrian.fuzz import assert_safe


def test_no_attacker_gets_through():
    assert_safe(tools=TOOLS, policy=Policy.load("corrected.policy"))
