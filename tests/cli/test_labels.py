import json
from pathlib import Path

import pytest

POLICY = """
source read_note: tag "pii"
read read_note
allow send
storage notes by to: send -> read_note(name)
"""


@pytest.fixture
def saved(bactrian):
    Path("notes.policy").write_text(POLICY)
    plan = "text = read_note('x')\nfor to in ('Dir/a', 'dir/b', 'c'):\n    send(to, text)"
    assert bactrian("exec plan.py NOTES", plan=plan).exit_code == 0
    return lambda: [each["key"] for each in json.loads(bactrian("labels list --json").stdout)["labels"]]


def test_labels_are_listed_by_key(bactrian, saved):
    assert bactrian("labels list").stdout.splitlines()[0] == 'notes  c  untrusted (read_note), private, tag "pii"'
    first = json.loads(bactrian("labels list notes --json").stdout)["labels"][0]
    label = {"origins": ["read_note"], "readers": [], "tags": ["pii"]}
    assert first == {"storage": "notes", "key": "c", "label": label, "follows": []}
    assert "No saved labels" in bactrian("labels list other").stderr


def test_a_key_a_folder_or_a_whole_storage_is_cleared(bactrian, saved):
    assert bactrian("labels clear other").stdout == "Cleared 0 labels.\n"
    assert json.loads(bactrian("labels clear notes DIR --json").stdout)["cleared"] == ["dir/a", "dir/b"]
    assert saved() == ["c"]
    assert bactrian("labels clear notes").stdout == "Cleared 1 label.\n"
    assert saved() == []


def test_an_alias_clears_nothing(bactrian, saved):
    assert "`./c` is not one key" in bactrian("labels clear notes ./c").stderr
    assert len(saved()) == 3


def test_an_operator_is_told_when_a_key_is_still_labelled(bactrian, saved):
    bactrian("exec plan.py NOTES", plan="send('./c', read_note('x'))")
    assert "still takes the label of other keys" in bactrian("labels clear notes c").stderr
    assert saved() == [None, "dir/a", "dir/b"]
