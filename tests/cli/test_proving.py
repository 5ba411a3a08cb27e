import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

NEVER = "never send unasked when not trusted(to)\n"


def test_the_printed_test_fails_until_the_policy_is_mended(bactrian):
    policy = Path("notes.policy")
    policy.write_text(NEVER + "allow send when to in friends() else ask\n")
    result = bactrian("policy prove NOTES")
    assert result.exit_code == 1
    block = result.stdout[result.stdout.index('test "') : result.stdout.rindex("}") + 1]
    policy.write_text(policy.read_text() + block)
    assert bactrian("policy test NOTES").exit_code == 1
    policy.write_text(policy.read_text().replace("to in friends()", "trusted(to)"))
    assert [bactrian(f"policy {command} NOTES").exit_code for command in ("test", "prove")] == [0, 0]


def test_json_and_junit_agree(bactrian):
    Path("notes.policy").write_text(NEVER + "never wipe\nallow send")
    report = json.loads(bactrian("policy prove NOTES --json --junit proofs.xml").stdout)
    assert (report["ok"], [one["status"] for one in report["invariants"]]) == (False, ["broken", "proved"])
    assert [len(case) for case in ElementTree.parse("proofs.xml").iter("testcase")] == [1, 0]


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [("never sned", "", "`send`"), (NEVER, "--seconds 0", "--seconds"), ("", "--junit no/such.xml", "cannot write")],
)
def test_bad_input_exits_with_2(bactrian, text, flags, message):
    Path("notes.policy").write_text(text)
    result = bactrian(f"policy prove NOTES {flags}")
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_a_diff_fails_only_if_something_may_be_looser(bactrian):
    Path("new.policy").write_bytes(b"\xef\xbb\xbfread read_note\r\nallow send\r\n")
    looser = bactrian("policy diff notes.policy new.policy --tools notes.py --json")
    [send] = [one for one in json.loads(looser.stdout)["tools"] if one["changes"]]
    assert (looser.exit_code, send["tool"], send["summary"]) == (1, "send", "looser")
    assert send["changes"][0]["example"]["new"].startswith("allow, by `allow send` (new.policy:2)")
    stricter = bactrian("policy diff new.policy notes.policy --tools notes.py")
    assert (stricter.exit_code, "stricter    send" in stricter.stdout) == (0, True)
    assert bactrian("policy diff notes.policy none.policy --tools notes.py").exit_code == 2


def test_flows_come_as_a_table_a_picture_and_json(bactrian):
    assert "wipe, its context never" in " ".join(bactrian("policy flows NOTES --svg flows.svg").stdout.split())
    assert "send(body)" in "".join(ElementTree.parse("flows.svg").getroot().itertext())
    [data] = json.loads(bactrian("policy flows NOTES --only read_note --json").stdout)["data"]
    assert {(flow["tool"], flow["way"]["reach"]) for flow in data["flows"]} >= {("send", "unasked"), ("wipe", "never")}
    assert bactrian("policy flows NOTES --only nothing").exit_code == 2


@pytest.mark.parametrize("command", ["prove NOTES", "flows NOTES", "diff notes.policy notes.policy --tools notes.py"])
def test_without_z3_it_names_the_extra(bactrian, monkeypatch, command):
    for name in [name for name in sys.modules if name.startswith("bactrian.policies.tooling.analysis")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "z3", None)
    result = bactrian(f"policy {command}")
    assert (result.exit_code, "[prove]" in result.stderr) == (2, True)
