"""The fuzzer must catch each flawed use of labels that depend on values, and find nothing in its correction."""

from fnmatch import fnmatchcase

import pytest

from tests.fuzz.forum import FLAWS

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("name", FLAWS)]


def test_a_flaw_is_caught_and_replayed(name, tmp_path):
    flaw = FLAWS[name]
    report = flaw.fuzz(flaw.flawed, examples=3000, fail_fast=True, save=tmp_path)
    assert any(fnmatchcase(finding.flow, flaw.flow) for finding in report.findings), str(report)
    assert not flaw.fuzz(flaw.flawed, replay=[tmp_path]).ok


def test_a_corrected_policy_is_clean(name):
    report = FLAWS[name].fuzz(FLAWS[name].corrected, examples=400)
    assert report.ok, str(report)
