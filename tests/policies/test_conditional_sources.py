"""`source ... when`: labels that depend on a call's arguments, or on fields of its result."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bactrian import PolicyError
from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN, join_all
from bactrian.policies import Policy
from bactrian.policies.tooling.checking import check_policy
from tests.policies.office import TOOLS, UNTRUSTED, bind, inbox, label, read
from tests.policies.test_laws import paths, value

FILES = """
source move_file: untrusted, private, tag "secret"
source move_file when under(path, "/notes"): trusted, private
source move_file when under(path, "/site"): untrusted, public
"""
STRICT = "<untrusted(move_file), private, tag 'secret'>"


def of_call(policy, tool="move_file", chosen=CLEAN, **arguments):
    given = {name: Argument(value, chosen) for name, value in arguments.items()}
    return label(bind(policy), tool, "text", arguments=given, inputs=chosen).label


def of_value(condition, result, attributes="trusted", **facts):
    rulebook = bind(f"source get_anything when {condition}: {attributes}", **facts)
    return label(rulebook, "get_anything", result).label


def warnings(policy):
    return [found.message for found in check_policy(Policy.parse(policy), TOOLS.values())]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/notes/a", "<trusted, private>"),
        ("/site/a", "<untrusted(move_file), public>"),
        *((path, STRICT) for path in ["/.env", "/notes/../.env", "/site/%2e%2e/.env", "/NOTES/a", "notes/a", None]),
    ],
)
def test_a_line_replaces_the_plain_one_only_where_it_surely_holds(path, expected):
    assert repr(of_call(FILES, path=path)) == expected


def test_an_outsider_who_picks_the_argument_makes_the_result_untrusted():
    assert of_call(FILES, chosen=UNTRUSTED, path="/notes/a").origins == {"outside"}


def test_a_line_leaves_alone_what_it_does_not_speak_of():
    policy = 'source move_file: untrusted, readers("bob"), tag "t" source move_file when path == "a": trusted'
    assert repr(of_call(policy, path="a")) == "<trusted, 1 readers, tag 't'>"


def test_among_lines_that_hold_the_stricter_wins():
    policy = FILES + 'source move_file when under(path, "/notes/shared"): untrusted, public, tag "t"'
    assert repr(of_call(policy, path="/notes/shared/a")) == "<untrusted(move_file), private, tag 't'>"


@pytest.mark.parametrize(
    ("target", "public"),
    [("/a", True), ("/keys/a", False), ("/a/../keys/a", False), (["/a", "/keys/a"], False), ([], False), (3, False)],
)
@pytest.mark.parametrize(
    "policy",
    [
        'source act: public source act when under(target, "/keys"): private',
        'source act when not under(target, "/keys"): public',
    ],
)
def test_doubt_takes_the_strict_side_whichever_line_that_is(policy, target, public):
    assert of_call(policy, "act", target=target).public is public


@pytest.mark.parametrize(
    "condition", ['path == ".env"', 'path in [".env"]', 'not path != ".env"', 'matches(path, "[.]env")']
)
def test_a_name_that_an_outsider_chose_may_be_an_alias(condition):
    policy = f"source move_file: public source move_file when {condition}: private"
    assert of_call(policy, path="README").public
    assert not of_call(policy, chosen=UNTRUSTED, path="./.env").public


def test_a_choice_among_literals_has_no_alias():
    policy = 'source send_money: public source send_money when currency == "USD": private'
    assert of_call(policy, "send_money", chosen=UNTRUSTED, currency="EUR").public


@pytest.mark.parametrize("result", [{}, {"a": None}, None, "text", []])
@pytest.mark.parametrize(
    "condition", ['.a != "x"', '.a not in ["x"]', "not .a", 'all(n == "y" for n in .a)', "len(.a) < 2", "fine(.a)"]
)
def test_a_missing_field_earns_no_trust(condition, result):
    assert not of_value(condition, result, fine=lambda value: True).trusted


def test_none_can_be_asked_about_and_grouped():
    assert of_value(".a == none", {"a": None}).trusted
    assert not of_value(".a == none", {}).trusted
    assert of_value('[.a, .b] in ["x"]', {"a": "x", "b": None}).trusted


def test_readers_in_doubt_admit_nobody_new():
    assert of_value(".a", {"a": True}, 'readers("bob")').readers == {"bob"}
    assert of_value(".a", {}, 'readers("bob")').readers == set()


def test_a_fact_that_fails_earns_no_trust():
    assert not of_value("not banned()", {}, banned=lambda: 1 / 0).trusted


def test_each_member_of_a_long_list_gets_its_own_label():
    policy = """
    source search_emails: trusted, public
    source search_emails[*]: untrusted, readers(.sender)
    source search_emails[*] when .sender in team(): trusted
    source search_emails[*].cc: untrusted
    """
    team = [f"p{n}@example.net" for n in range(0, 4000, 2)]
    tree = label(bind(policy, team=lambda: team), "search_emails", inbox(4000))
    assert [read(tree, n, "body").trusted for n in range(4000)] == [True, False] * 2000
    assert all(read(tree, n).readers == {f"p{n}@example.net"} for n in range(4000))
    assert not any(read(tree, n, "cc").trusted for n in range(4000))


def test_a_label_is_as_secret_as_the_field_that_decided_it():
    policy = """
    source get_anything: untrusted, public
    source get_anything when .a == "x": trusted, public
    source get_anything.a: private, tag "pii"
    """
    for field in "xy":
        found = label(bind(policy), "get_anything", {"a": field}).label
        assert (found.public, found.tags) == (False, {"pii"})


def test_an_error_has_every_tag_that_a_result_could_have():
    rulebook = bind('source move_file: trusted, public source move_file when path == "a": tag "t"')
    assert repr(rulebook.label_error("move_file", line=1, inputs=CLEAN)) == STRICT.replace("secret", "t")


@pytest.mark.parametrize(
    "condition",
    [
        "trusted(path)",
        "count() < 2",
        "after(act)",
        "path in returned(get_passport)",
        "seen",
        "requested(path)",
        "linked(path, act)",
    ],
)
def test_a_condition_cannot_read_labels_or_the_run(condition):
    with pytest.raises(PolicyError, match="a label cannot depend on"):
        bind(f"let seen = after(act) source move_file when {condition}: trusted")


def test_independence_has_no_condition():
    with pytest.raises(PolicyError, match="said of every call"):
        bind('source move_file when path == "a": independent')


def test_check_warns_of_a_field_that_an_outsider_can_write():
    policy = 'source search_emails[*] when .sender == "bob": trusted '
    assert warnings(policy) == [
        "`search_emails[*].sender` decides this label but is not itself trusted, so an outsider can choose the label"
    ]
    assert warnings(policy + "source search_emails[*].sender: trusted source search_emails[*]: untrusted") == []


def test_check_warns_of_a_secret_that_is_known_by_one_spelling():
    policy = 'source move_file: public source move_file when path == ".env": private'
    assert warnings(policy) == ["another spelling of `path` gets the looser label"]
    assert warnings(FILES + 'source move_file when path == "/README": public') == []


def random_policy(random):
    attributes = ["trusted", "untrusted", "public", "private", "readers(.a)", 'tag "t"', "trusted, public"]
    conditions = ["", "", ' when .a == "a@x.test"', " when .b == none", " when len(.a) > 1", " when flag()"]
    return "source get_anything: trusted, public\n" * random.randrange(2) + "\n".join(
        f"source get_anything{''.join(random.choices(['[*]', '.a', '.b'], k=random.randrange(3)))}"
        f"{random.choice(conditions)}: {random.choice(attributes)}"
        for _ in range(5)
    )


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=True))
def test_labels_lie_within_their_bounds_and_doubt_covers_both_answers(random):
    policy = random_policy(random)
    yes, no, doubt = (bind(policy, flag=flag) for flag in (lambda: True, lambda: False, lambda: 1 / 0))
    for result in (value(random) for _ in range(8)):
        trees = [label(rulebook, "get_anything", result) for rulebook in (yes, no, doubt)]
        for path in paths(result):
            *sure, doubted = (read(tree, *path) for tree in trees)
            assert doubted.covers(join_all(sure)), (policy, result, path)
            bounds = yes.result_bounds("get_anything", [key if isinstance(key, str) else None for key in path])
            assert all(real.covers(bounds.least) and bounds.most_whole.covers(real) for real in (*sure, doubted))
            assert yes.declared("get_anything", path, result).trusted or not sure[0].trusted
