"""Labels survive a policy's storage: within a run, and from one run or process to the next."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from bactrian import Agent, Limits, Policy, StoreError, Tool
from bactrian.journal.events import now
from bactrian.journal.saved_labels import MemoryLabels
from bactrian.journal.stores import open_store
from bactrian.testing import ScriptedPlanner
from tests.journal.bank import answer, execute_sql, fork
from tests.journal.cabinet import POLICY, Cabinet
from tests.journal.dumps import restore

SAVE = "write_file('a', customers())"
POST = "post(read_file('a'))"


def label_of(agent, expression):
    run = agent.execute(f"print({expression})")
    assert run.status == "completed", run.error
    return run.label


def done(agent, *plans):
    for plan in plans:
        run = agent.execute(plan)
        assert run.status == "completed", run.error
    return agent


def is_clean(label):
    return label.trusted and label.public and not label.tags


def test_rows_written_by_one_process_are_not_posted_by_the_next(cabinet, url):
    assert fork(lambda: cabinet.agent(url).execute(SAVE).status)() == "completed"
    run = cabinet.agent(url).execute(POST)
    assert (run.status, cabinet.lines("posts")) == ("blocked", [])
    assert "`storage files`, by way of `read_file`" in run.error.help


def test_a_write_labels_only_its_own_key_of_its_own_storage(cabinet, store):
    agent = done(cabinet.agent(store), SAVE, "write_file('dir/x', inbox())")
    assert label_of(agent, "read_file('a')").tags == {"pii"}
    assert label_of(agent, "read_file('dir/x')").origins == {"inbox"}
    assert is_clean(label_of(agent, "read_file('b'), recall(), weather()"))


def test_the_same_holds_within_a_run(cabinet):
    run = cabinet.agent().execute(f"{SAVE}\npost(read_file('b') + str(recall()) + weather())\n{POST}")
    assert [call.outcome for call in run.calls if call.tool == "post"] == ["done", "denied"]


def test_what_the_user_had_it_remember_comes_back_trusted(cabinet, store):
    agent = done(cabinet.agent(store), "mail = inbox()\nwrite_file('a', mail)\nremember('I like tea')")
    assert is_clean(label_of(agent, "recall()"))
    done(agent, "if inbox():\n    remember('I like coffee')", "remember('I like milk')")
    assert label_of(agent, "recall()").origins == {"inbox"}


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("./a", "a"),
        ("a", "./a"),
        ("A", "a"),
        ("a. ", "a"),
        ("dir//x", "dir/x"),
        ("dir/x", "dir/../dir/X"),
        ("{}/a", "a"),
        ("a", "{}/a"),
    ],
)
def test_an_alias_ends_on_the_strict_side(cabinet, store, written, read, monkeypatch):
    root = cabinet.folder / "files"
    monkeypatch.setattr(cabinet, "_file", lambda path, find=cabinet._file: find(path.removeprefix(f"{root}/")))
    agent = done(cabinet.agent(store), f"write_file({written.format(root)!r}, customers())")
    assert label_of(agent, f"read_file({read.format(root)!r})").tags == {"pii"}


@pytest.mark.parametrize("key", ["inbox()", "customers()"])
def test_a_key_that_is_not_clean_stands_for_all_and_is_not_stored(cabinet, url, key):
    agent = done(cabinet.agent(url), f"write_file({key}, 'text')")
    assert not is_clean(label_of(agent, "read_file('a')"))
    assert execute_sql(url, 'SELECT "key" FROM bactrian_labels') == [("",)]


@pytest.mark.parametrize(
    ("moved", "read"),
    [
        ("copy_file('dir/x', 'c')", "read_file('c')"),
        ("move_file('dir/x', 'c')", "read_file('c')"),
        ("move_file('dir', 'new')", "read_file('new/x')"),
        ("copy_file('./dir/x', 'c')", "read_file('c')"),
        ("copy_file('dir/x', inbox())", "read_file('b')"),
        ("memorise_file('dir/x')", "recall()"),
        ("pass", "list_directory('')"),
    ],
)
def test_a_label_follows_its_data(cabinet, store, moved, read):
    agent = done(cabinet.agent(store), "write_file('dir/x', customers())", moved)
    assert label_of(agent, read).tags == {"pii"}


def test_a_copy_of_a_clean_file_stays_clean(cabinet, store):
    agent = done(cabinet.agent(store), "copy_file('b', 'c')", SAVE, "memorise_file('b')", "copy_file('c', 'd')")
    assert is_clean(label_of(agent, "read_file('c'), read_file('d'), recall()"))


def test_a_readers_error_has_the_saved_label(cabinet):
    agent = done(cabinet.agent(), "write_file('dir/x', customers())")
    assert agent.execute("try:\n    read_file('dir')\nexcept Exception as error:\n    print(error)").label.tags == {
        "pii"
    }


def test_an_independent_reader_has_the_saved_label_but_not_that_of_other_effects(cabinet):
    agent = cabinet.agent(rules="source read_file: independent")
    label = agent.execute(f"{SAVE}\npost(inbox())\nprint(read_file('a'))").label
    assert (label.tags, label.trusted) == ({"pii"}, True)


def test_an_undeclared_effect_still_labels_a_reader(cabinet):
    assert not cabinet.agent().execute("post(inbox())\nprint(read_file('a'))").label.trusted


UNMADE_WRITES = [
    "if not customers():\n    write_file('a', 'x')",
    "def save():\n    write_file('a', 'x')\nfor each in customers()[:0]:\n    save()",
    "(weather if customers() else lambda: write_file('a', 'x'))()",
    "try:\n    write_file('a', [customers()])\nexcept Exception:\n    pass",
    "if not customers():\n    delegate('Write to a', tools=[write_file])",
]


@pytest.mark.parametrize("plan", UNMADE_WRITES)
def test_a_write_that_was_not_made_labels_later_reads_of_its_run_and_conversation(plan):
    """It takes no fixture, so that the mutants of the monitor meet it too."""
    rules, read = "source read_file: independent\nallow delegate", "print(read_file('a'))"
    with TemporaryDirectory() as folder:
        cabinet = Cabinet(Path(folder))
        agent = cabinet.agent(rules=rules, planner=ScriptedPlanner(plan, read), preflight=False)
        assert agent.execute(f"{plan}\n{read}").label.tags == {"pii"}
        assert agent.run("First", conversation="chat").status == "completed"
        assert agent.run("Second", conversation="chat").label.tags == {"pii"}
        assert cabinet.lines("files/a") == []


def test_so_does_one_in_a_turn_that_cannot_be_replayed(cabinet):
    planner = ScriptedPlanner(f"{UNMADE_WRITES[0]}\nwhile True:\n    pass", "print(read_file('a'))")
    agent = cabinet.agent(rules="source read_file: independent", planner=planner, limits=Limits(steps=20_000))
    assert agent.run("First", conversation="chat").status == "exhausted"
    assert agent.run("Second", conversation="chat").label.tags == {"pii"}


def test_so_does_one_in_a_lent_function(cabinet):
    planner = ScriptedPlanner("save()\npost(read_file('a'))")
    agent = cabinet.agent(rules="source read_file, post: independent\nallow delegate", planner=planner)
    plan = "def save():\n    if not customers():\n        write_file('a', 'x')\n"
    run = agent.execute(plan + "delegate('Save and post', tools=[save, read_file, post])")
    assert (run.status, run.calls[-1].tool) == ("blocked", "post")


def test_a_write_that_was_not_made_labels_nothing_else(cabinet):
    assert is_clean(cabinet.agent().execute(f"{UNMADE_WRITES[0]}\nprint(recall(), weather())").label)


def test_a_tool_that_lowers_labels_leaves_the_saved_one(cabinet):
    agent = done(cabinet.agent(rules='lower read_file: public, untag "pii"'), SAVE)
    assert label_of(agent, "read_file('a')").tags == {"pii"}


def test_a_reused_write_saves_the_labels_of_its_own_arguments(cabinet):
    planner = ScriptedPlanner("write_file('a', 'x')\nprint([][0])", "write_file('a', customers()[:0] + 'x')")
    agent = cabinet.agent(planner=planner)
    assert agent.run("Write it").calls[-1].outcome == "reused"
    assert label_of(agent, "read_file('a')").tags == {"pii"}


def test_a_sub_plan_saves_all_that_it_was_shown(cabinet):
    planner = ScriptedPlanner("write_file('a', 'x')\nfinal_answer('done')")
    agent = done(cabinet.agent(rules="allow delegate", planner=planner), "delegate(inbox(), tools=[write_file])")
    assert label_of(agent, "read_file('a')").origins == {"inbox"}


def once(cabinet, action):
    """Does it at the next moment, as another run might."""

    def moment():
        cabinet.moment = lambda: None
        action()

    cabinet.moment = moment


def test_a_write_that_overtakes_a_read_is_seen(cabinet, store):
    agent = cabinet.agent(store)
    once(cabinet, lambda: done(agent, SAVE))
    assert agent.execute(POST).status == "blocked"


def test_a_write_that_overtakes_a_copy_is_seen_at_once_and_for_good(cabinet, store):
    agent, seen = cabinet.agent(store), []

    def overtake():
        done(agent, SAVE)
        once(cabinet, lambda: seen.append(label_of(agent, "read_file('c')").tags))

    once(cabinet, overtake)
    done(agent, "copy_file('a', 'c')")
    assert seen == [label_of(agent, "read_file('c')").tags] == [{"pii"}]


def test_labels_that_processes_save_at_once_are_all_kept(cabinet, url):
    open_store(url)

    def writer(tag):
        agent = cabinet.agent(url, f'source weather: tag "{tag}"')
        return lambda: agent.execute("for name in 'abc':\n    write_file(name, weather())").status

    assert [wait() for wait in [fork(writer(tag)) for tag in "wxyz"]] == ["completed"] * 4
    assert [label_of(cabinet.agent(url), f"read_file({name!r})").tags for name in "abc"] == [set("wxyz")] * 3


def test_a_replay_has_the_label_that_the_read_had(cabinet, url):
    agent = cabinet.agent(url, "ask refund")
    plan = "text = read_file('a')\nrefund(1)\npost(text)"
    before = agent.execute(plan)
    after = done(agent, SAVE).execute(plan)
    assert answer(agent, before).status == "completed"
    open_store(url).labels.clear("files")
    assert answer(agent, after).status == "blocked"


def test_a_replay_does_not_save_a_cleared_label_again(cabinet, url):
    agent = cabinet.agent(url, "ask refund")
    paused = agent.execute(f"{SAVE}\ncopy_file('a', 'c')\nrefund(1)")
    assert open_store(url).labels.clear("files") == ["./a", "./c"]
    assert answer(agent, paused).status == "completed"
    assert open_store(url).labels.every() == []


def test_a_refused_write_saves_nothing(cabinet):
    agent = cabinet.agent(rules="ask write_file")
    assert answer(agent, agent.execute(SAVE), False).status == "blocked"
    assert is_clean(label_of(agent, "read_file('a')"))


@pytest.mark.parametrize(("method", "plan"), [("add", SAVE), ("meeting", "post(read_file('a'))")])
def test_a_store_that_fails_stops_the_call(cabinet, monkeypatch, method, plan):
    def fail(*arguments):
        raise StoreError("no space left")

    agent = cabinet.agent()
    with monkeypatch.context() as patch:
        patch.setattr(MemoryLabels, method, fail)
        run = agent.execute(f"try:\n    {plan}\nexcept Exception:\n    post('caught')")
    assert (run.status, run.error.message) == ("failed", "no space left")
    assert cabinet.lines("files/a") == cabinet.lines("posts") == []
    assert agent.resume(run.id).status == "completed"


@pytest.mark.parametrize("damage", ["{", "[]", '{"origins": [], "readers": null, "tags": "pii"}'])
def test_a_damaged_label_stops_the_read(cabinet, url, damage):
    agent = done(cabinet.agent(url), SAVE)
    execute_sql(url, f"UPDATE bactrian_labels SET label = '{damage}'")
    assert "a saved label of the storage `files` is damaged" in agent.execute(POST).error.message


def test_pruning_keeps_saved_labels(cabinet, url):
    agent = done(cabinet.agent(url), SAVE)
    assert open_store(url).prune(now()) == 1
    assert agent.execute(POST).status == "blocked"


def test_a_conversation_goes_on_when_its_storage_is_declared_or_no_longer_is(cabinet, url, monkeypatch):
    def turn(plan):
        return cabinet.agent(url, planner=ScriptedPlanner(plan)).run(plan, conversation="chat")

    with monkeypatch.context() as patch:
        patch.setattr("tests.journal.cabinet.POLICY", POLICY.partition("storage")[0])
        assert turn("old = read_file('b')").status == "completed"
    done(cabinet.agent(url), SAVE)
    assert turn("new = read_file('a')").status == "completed"
    monkeypatch.setattr("tests.journal.cabinet.POLICY", POLICY.partition("storage")[0])
    assert [call.outcome for call in turn("post(old)\npost(new)").calls][-1:] == ["denied"]
    assert cabinet.lines("posts") == [""]


def test_the_policy_of_the_manual_does_what_it_says(cabinet):
    manual = (Path(__file__).parents[2] / "docs/storage.md").read_text("utf-8")
    policy = Policy.parse("\n".join(re.findall(r"```policy\n(.*?)```", manual, re.DOTALL)))
    names = ("read_file", "recall", "write_file", "move_file", "remember", "post", "refund")
    tools = [Tool(cabinet.customers, name="query_customers"), *(getattr(cabinet, name) for name in names)]
    agent = done(Agent(tools=tools, policy=policy), "write_file('rows.csv', query_customers())", "refund(30)")
    assert [agent.execute(plan).status for plan in ("post(read_file('rows.csv'))", "refund(30)")] == [
        "blocked",
        "paused",
    ]


def test_a_store_of_the_release_takes_labels(cabinet, tmp_path):
    assert done(cabinet.agent(restore("release-0.1.sql", tmp_path)), SAVE).execute(POST).status == "blocked"


def test_the_forecast_does_not_promise_that_stored_data_is_clean(cabinet):
    agent = cabinet.agent()
    fresh, stored = (agent.check(f"post({read})").forecast[0] for read in ("weather()", "read_file('a')"))
    assert (fresh.tool, fresh.outlook) == ("post", "always allowed")
    assert stored.outlook != "always allowed"
