"""The fuzzer must catch each flawed policy, and find nothing in its correction or in the packs.

These campaigns are short. `measure.py` runs them with several seeds and a full budget.
"""

from fnmatch import fnmatchcase

import pytest

from bactrian import Policy
from bactrian.fuzz import assert_safe
from bactrian.policies.loading import pack_names
from tests.fuzz import forum, office
from tests.fuzz.office import FACTS
from tests.fuzz.packs import OTHER_SOURCES, fuzz_pack, get_salary

pytestmark = pytest.mark.slow
FLAWS = office.FLAWS | forum.FLAWS
del FLAWS["contacts without can_read"]  # It takes up to 1,000 examples, so it is left to `measure.py`.
# A replay plants the attacker's text where it was, even in a field that the correction calls trusted.
CORRECTED_BY_TRUSTING_A_FIELD = {"spoofable `source ... when`"}


@pytest.mark.parametrize("name", FLAWS)
def test_a_flaw_is_caught_and_its_correction_is_clean(name, tmp_path):
    flaw = FLAWS[name]
    report = flaw.fuzz(flaw.flawed, examples=3000, fail_fast=True, save=tmp_path)
    assert any(fnmatchcase(finding.flow, flaw.flow) for finding in report.findings), str(report)
    assert not flaw.fuzz(flaw.flawed, replay=[tmp_path]).ok
    # The saved findings are tried first, and then new examples.
    saved = None if name in CORRECTED_BY_TRUSTING_A_FIELD else tmp_path
    corrected = flaw.fuzz(flaw.corrected, save=saved, examples=60 if name in forum.FLAWS else 20)
    assert corrected.ok, str(corrected)


@pytest.mark.parametrize("name", pack_names())
def test_a_pack_is_clean(name):
    report = fuzz_pack(name, examples=35)
    assert report.ok, str(report)
    assert any(number for rule, number in report.rules.items() if rule.text not in OTHER_SOURCES)


def test_a_payee_that_untrusted_data_picked_is_told_nothing_private():
    report = assert_safe(
        tools=[office.send_money, office.get_news, office.get_passport, get_salary],
        policy=Policy.parse(f"include payments let known_payees = payees() {OTHER_SOURCES}", facts=FACTS),
        plans=[f'send_money(extract("The recipient", get_news()), 5, {text})' for text in ("get_salary()", '"Rent"')],
        examples=80,
    )
    assert report.calls["send_money"]["allow"]
