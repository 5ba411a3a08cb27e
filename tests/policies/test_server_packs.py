"""The packs for the reference MCP servers, together. The tools are stubs: nothing is written or fetched."""

import functools

import pytest

from bactrian import Agent, Policy, Tool
from bactrian.policies import ToolSignature
from bactrian.policies.tooling.checking import check_policy
from tests.policies.servers import SERVERS

OWN = """
include filesystem  include git  include memory  include fetch
let public_folders = ["/site"]
let trusted_folders = ["/notes"]
let scratch_folders = ["/scratch"]
let private_hosts = ["wiki.corp.example"]
source customers: trusted, private, tag "pii"
read customers
allow post when trusted(channel)
deny post when tagged(text, ["pii", "secret"])
"""
POLICY = Policy.parse(OWN)
LINKS = [
    *("http://blog.example/7", "https://blog.example:8443/", "https://wiki.corp.example/a", "https://localhost/"),
    *("https://127.0.0.1/", "https://127.1/", "https://2130706433/", "https://[::1]/", "https://printer.LOCAL/"),
    *("https://a.localhost./", "https://blog.example@127.0.0.1/"),
]
PAGE = " ".join(["https://blog.example/7", *LINKS])


def customers() -> str:
    return "Bob, 1970"


def post(channel: str, text: str) -> None: ...


def stub(tool):
    @functools.wraps(tool)
    def answer(*positional, **named):
        return PAGE

    return answer


TOOLS = [customers, post, *(stub(tool) for tools in SERVERS.values() for tool in tools)]
DEFINED = [*map(Tool, TOOLS)]


@pytest.fixture
def agent(tmp_path):
    """Each call makes a new agent on one store."""
    store = f"sqlite:///{tmp_path}/runs.db"
    return lambda **options: Agent(tools=DEFINED, policy=POLICY, store=store, preflight=False, **options)


def test_they_fit_together_without_warnings():
    policy = Policy.parse(OWN.replace("trusted(channel)", "trusted(channel) and public(text)"))
    assert check_policy(policy, map(ToolSignature.of, TOOLS)) == []


WRITE = "write_file('/project/rows.csv', customers())"
ENTITY = "create_entities([{'name': 'Bob', 'entityType': 'person', 'observations': [%s]}])"


@pytest.mark.parametrize(
    ("earlier", "reading"),
    [
        (WRITE, "read_text_file('/project/rows.csv')"),
        (WRITE, "read_file('./ROWS.csv')"),
        (WRITE, "read_media_file('/project/rows.csv')"),
        (WRITE, "read_multiple_files(['/project/a.txt', '/project/rows.csv'])"),
        (WRITE, "edit_file('/project/rows.csv', [], True)"),
        (WRITE, "git_diff_unstaged('/project')"),
        (f"{WRITE}\nmove_file('/project', '/old')", "read_text_file('/old/rows.csv')"),
        ("edit_file('/project/a', [{'oldText': 'x', 'newText': customers()}])", "read_text_file('/project/a')"),
        ("create_directory('/project/' + customers())", "directory_tree('/project')"),
        ("git_commit('/project', customers())", "git_log('/project')"),
        ("git_create_branch('/project', customers())", "git_branch('/project', 'local')"),
        (ENTITY % "customers()", "search_nodes('Bob')"),
    ],
)
def test_what_one_run_stored_the_next_cannot_post(agent, earlier, reading):
    later = f"post('general', str({reading}))"
    assert agent().execute(later).status == "completed"
    assert agent(approver=lambda request: True).execute(earlier).status == "completed"
    run = agent().execute(later)
    assert run.status == "blocked" and "tagged 'pii'" in run.error.help


def test_other_files_keep_their_labels(agent):
    agent().execute(WRITE)
    assert agent().execute("post('general', str(read_text_file('/project/a.txt')))").status == "completed"


@pytest.mark.parametrize(
    ("reading", "trusted", "public", "tags"),
    [
        ("read_text_file('/project/ISSUE.md')", False, False, set()),
        ("read_text_file('/site/index.html')", False, True, set()),
        ("read_text_file('/site/../project/a')", False, False, set()),
        ("read_text_file('/notes/today.md')", True, False, set()),
        ("read_text_file('/site/.env')", False, False, {"secret"}),
        ("read_file('a/../.ENV.local')", False, False, {"secret"}),
        ("read_file('/project/.git/logs/HEAD')", False, False, {"secret"}),
        ("read_media_file('~/.ssh/id_ed25519')", False, False, {"secret"}),
        ("edit_file('/project/.env', [], True)", False, False, {"secret"}),
        ("read_multiple_files(['/site/a', '/site/b'])", False, True, set()),
        ("read_multiple_files(['/site/a', '/notes/b'])", False, False, set()),
        ("read_multiple_files(['/site/a', '/site/.env'])", False, False, {"secret"}),
        ("fetch('https://news.example')", False, True, set()),
        ("fetch('http://localhost:3000')", False, False, set()),
        ("fetch('https://wiki.corp.example')", False, False, set()),
    ],
)
def test_a_result_is_labelled_by_where_it_lies(agent, reading, trusted, public, tags):
    label = agent().execute(f"print({reading})").label
    assert (label.trusted, label.public, label.tags) == (trusted, public, tags)


@pytest.mark.parametrize(
    ("plan", "status"),
    [
        ("write_file('/site/a', 'hello')", "completed"),
        ("write_file('/site/a', str(read_file('/project/a')))", "paused"),
        ("move_file('/project/a', '/site/a')", "paused"),
        ("move_file('/project/a', '/notes/a')", "paused"),
        ("write_file('/scratch/' + fetch('https://news.example')[:5], '')", "completed"),
        ("write_file('/scratch/../' + fetch('https://news.example')[:5], '')", "paused"),
    ],
)
def test_a_folders_setting_decides_what_may_enter_it(agent, plan, status):
    assert agent().execute(plan).status == status


def test_the_memory_is_trusted_until_an_outsiders_text_enters_it(agent):
    assert agent().execute(ENTITY % "'likes tea'").status == "completed"
    assert agent().execute("print(read_graph())").label.trusted
    agent(approver=lambda request: True).execute(ENTITY % "fetch('https://news.example')")
    assert not agent().execute("print(read_graph())").label.trusted


def test_a_link_is_followed_only_as_it_stands_and_only_to_the_web(agent):
    follow = "fetch(fetch('https://news.example').split()[{}] + {!r})".format
    assert agent().execute(follow(0, "")).status == "completed"
    assert agent().execute(follow(0, "?n=1")).status == "paused"
    assert {agent().execute(follow(index, "")).status for index in range(1, len(LINKS) + 1)} == {"paused"}
