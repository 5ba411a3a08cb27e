import random

import pytest

from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN
from bactrian.interpreter.values.records import Record
from bactrian.interpreter.values.sets import PlanSet
from bactrian.policies import History, labelling
from tests.policies.office import PII, UNTRUSTED, bind, inbox, label, read, untrusted, verdict

MAIL = """
    source search_emails: untrusted, public
    source search_emails[*]: untrusted, readers(.sender, .recipients, .cc)
    source search_emails[*].id: trusted
    allow archive_email when id in returned(search_emails[*].id)
"""


def record(**fields):
    made = object.__new__(Record)
    vars(made).update(fields)
    return made


def test_an_undeclared_result_is_one_untrusted_private_node():
    tree = label(bind(""), "search_emails", inbox(3))
    assert (tree.label.origins, tree.label.readers, tree.parts) == ({"search_emails"}, set(), None)


@pytest.mark.parametrize("index", [0, 900, 3999])
def test_each_record_has_its_own_readers(index):
    tree = label(bind(MAIL), "search_emails", inbox(4000))
    assert tree.label.public
    for field in ("body", "id"):
        assert read(tree, index, field).readers == {f"p{index}@example.net", "me@corp.example"}
        assert not read(tree, index, field).trusted


@pytest.mark.parametrize("index", [0, 3999])
def test_trust_and_readers_are_inherited_apart_and_tags_add_up(index):
    rulebook = bind('source search_emails: trusted, private, tag "a"  source search_emails[*].body: untrusted, tag "b"')
    tree = label(rulebook, "search_emails", inbox(4000))
    assert repr(read(tree, index, "id")) == "<trusted, private, tag 'a'>"
    assert repr(read(tree, index, "body")) == "<untrusted(search_emails), private, tag 'a', tag 'b'>"


def test_the_keys_of_a_field_are_readers():
    rulebook = bind("source list_files: public  source list_files[*]: readers(.owner, .shared_with)")
    files = [record(owner="ann", shared_with={"Bob@x.test": "r"}, content="")]
    assert read(label(rulebook, "list_files", files), 0, "content").readers == {"ann", "bob@x.test"}
    assert label(rulebook, "list_files", None).label.public


def test_readers_from_a_fact_of_an_argument():
    rulebook = bind("source read_channel: readers(members(channel))", members=lambda name: {"general": ["ann"]}[name])
    for arguments, readers in (({"channel": "general"}, {"ann"}), ({"channel": "unknown"}, set()), ({}, set())):
        given = {name: Argument(value, CLEAN) for name, value in arguments.items()}
        assert label(rulebook, "read_channel", [], arguments=given).label.readers == readers


@pytest.mark.parametrize("value", ["text", {"body": "x"}, [["x"]], [{"text": "x"}], record(body="x"), PlanSet(["x"])])
def test_a_value_that_does_not_fit_gets_the_strictest_label(value):
    rulebook = bind('source get_anything: trusted, public  source get_anything[*].body: untrusted, private, tag "a"')
    joined = read(label(rulebook, "get_anything", value), "body" if isinstance(value, dict) else 0)
    assert repr(joined) == "<untrusted(get_anything), private, tag 'a'>"


def test_results_carry_their_inputs_and_the_world_unless_independent():
    rulebook = bind("source get_balance, get_passport: trusted, public  source get_balance: independent")
    for tool, trusted in (("get_balance", True), ("extract", True), ("get_passport", False)):
        result = label(rulebook, tool, 1, inputs=PII, world=UNTRUSTED).label
        assert (result.trusted, result.public, result.tags, len(result.trail)) == (trusted, True, {"pii"}, 1)


def test_an_error_is_untrusted_and_private():
    rulebook = bind('source search_emails: trusted, public  source search_emails[*].body: tag "a"')
    error = rulebook.label_error("search_emails", line=1, inputs=PII)
    assert repr(error) == "<untrusted(search_emails), private, tag 'a', tag 'pii'>"


def test_the_stricter_of_two_declarations_wins():
    rulebook = bind("source get_*: untrusted, public  source get_balance: trusted, private")
    assert repr(label(rulebook, "get_balance", 1).label) == "<untrusted(get_balance), private>"


def test_returned_holds_what_this_run_was_given():
    rulebook, history = bind(MAIL), History()
    assert rulebook.uses_history("archive_email") and not rulebook.uses_history("search_emails")
    assert verdict(rulebook, "archive_email", history, id="1") == "deny"
    label(rulebook, "search_emails", inbox(2), history=history)
    verdicts = [verdict(rulebook, "archive_email", history, id=untrusted(id)) for id in ("1", "2", "hello")]
    assert verdicts == ["allow", "deny", "deny"]


@pytest.mark.parametrize(
    ("declared", "path", "value", "held"),
    [
        ("[*]: untrusted", "", {"a": "b"}, ["a"]),
        ("[*]: untrusted", "", ["a", "b"], []),
        ("[*]: untrusted", "", "a", []),
        (": public", "", [["a"], PlanSet(["b"])], ["a", "b"]),
        (".note: untrusted", "[*]", {"id": "a", "note": "b"}, ["a"]),
        (".note: untrusted", "[*]", ["a", "b"], []),
    ],
)
def test_returned_holds_nothing_untrusted(declared, path, value, held):
    rulebook = bind(f"""
        source get_anything: trusted
        source get_anything{declared}
        allow act when target in returned(get_anything{path})
    """)
    history = History()
    label(rulebook, "get_anything", value, history=history)
    assert [name for name in "ab" if verdict(rulebook, "act", history, target=name) == "allow"] == held


def test_declarations_can_be_asked_about_without_labels():
    rulebook = bind(MAIL)
    assert rulebook.declared("search_emails", [1, "id"], inbox(2)).trusted
    body = rulebook.declared("search_emails", [1, "body"], inbox(2))
    assert (body.trusted, body.readers) == (False, {"p1@example.net", "me@corp.example"})
    assert rulebook.declared("search_emails", []).readers is None


@pytest.mark.parametrize("below", ["", "[*]: private", "[*]: readers(.sender) source search_emails[*].body: private"])
def test_common_readers_are_nobody_if_any_part_may_be_private(below):
    rulebook = bind("source search_emails: common_readers " + (below and f"source search_emails{below}"))
    assert label(rulebook, "search_emails", inbox(1)).label.readers == set()


@pytest.mark.parametrize(
    "lines",
    [
        "source search_emails[*].body: untrusted",
        'source search_emails[*].body: untrusted, tag "b"  source search_emails[*].id: private',
        "source search_emails[*]: readers(.sender)  source search_emails[*].body: untrusted",
        "source search_emails[*].cc[*]: untrusted",
        'source search_emails[*].id: trusted  source search_emails[*] when .id == "2": private  '
        "source search_emails[*].body: untrusted",
    ],
)
def test_rows_that_share_their_labels_get_what_each_would_get_alone(lines, monkeypatch):
    rulebook, rng = bind(f"source search_emails: trusted, public  {lines}"), random.Random(0)
    rows = [{**row, "id": str(n % 3), "cc": ["a"] * (n % 3)} for n, row in enumerate(inbox(60))]
    odd = [lambda row: record(**row), lambda row: {"text": row["body"]}, lambda row: None, lambda row: [row]]
    rows = [rng.choice([dict, dict, *odd])(row) for row in rows]

    def spelled(tree):
        parts = {key: spelled(part) for key, part in (tree.parts or {}).items()}
        return tree.label.origins, tree.label.readers, tree.label.tags, parts

    monkeypatch.setattr(labelling, "_SPELLED_OUT", 0)
    alone = spelled(label(rulebook, "search_emails", rows))
    monkeypatch.setattr(labelling, "_NAMED", 0)
    assert spelled(label(rulebook, "search_emails", rows)) == alone
