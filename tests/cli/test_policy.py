import json
from pathlib import Path


def test_a_first_policy_passes_its_check_and_tests_and_allows_nothing(bactrian):
    assert bactrian("policy init first.policy --tools notes.py").exit_code == 0
    assert bactrian("policy check first.policy --tools notes.py").exit_code == 0
    assert "1 passed, 0 failed, 0 rules not covered" in bactrian("policy test first.policy --tools notes.py").stdout
    assert bactrian("exec - --tools notes.py --policy first.policy", input="wipe()").exit_code == 5


def test_init_never_overwrites(bactrian):
    before = Path("notes.policy").read_text()
    result = bactrian("policy init notes.policy --tools notes.py")
    assert (result.exit_code, Path("notes.policy").read_text()) == (2, before)
    assert "exists already" in result.stderr


def test_errors_reject_a_policy(bactrian):
    for text, message in [("read read_not", "did you mean `read_note`?"), ("allow send when", "notes.policy:1:")]:
        Path("notes.policy").write_text(text)
        result = bactrian("policy check NOTES")
        assert result.exit_code == 3
        assert message in result.stdout


def test_warnings_reject_a_policy_only_when_strict(bactrian):
    Path("notes.policy").write_text("allow send")
    report = json.loads(bactrian("policy check NOTES --json").stdout)
    assert report["ok"]
    assert {found["severity"] for found in report["diagnostics"]} == {"warning"}
    assert bactrian("policy check NOTES --strict").exit_code == 3


def test_failed_tests_and_uncovered_rules_are_reported(bactrian):
    Path("notes.policy").write_text('read read_note\ntest "wiping" { wipe() is allow }')
    result = bactrian("policy test NOTES")
    assert result.exit_code == 1
    assert "FAIL  wiping" in result.stdout
    assert "no test covers `read read_note`" in result.stdout
    report = json.loads(bactrian("policy test NOTES --json").stdout)
    assert (report["ok"], [rule["line"] for rule in report["uncovered"]]) == (False, [1])
