"""What `source` lines say of data stays with it when a tool moves it, or fetches and stores it."""

import pytest

from bactrian import Agent, Policy

FILES = "storage files by path: write_file, download, move_file(source, destination) -> read_file\n"
STRICT = 'source read_file: untrusted, private, tag "secret"\n'
NOTES = STRICT + 'source read_file when under(path, "/notes"): trusted, public\n'
LOOSE = "source read_file: trusted, public\n"
SECRET, CLEAN = (False, False, {"secret"}), (True, True, set())


def read_file(path: str) -> str:
    return "text"


def recall() -> str:
    return "text"


def write_file(path: str, text: str) -> None: ...
def download(path: str) -> None: ...
def move_file(source: str, destination: str) -> None: ...
def memorise(path: str) -> None: ...


def label_after(policy, plan, read):
    rules = "read read_file, recall\nallow write_file, download, move_file, memorise\n"
    tools = [read_file, recall, write_file, download, move_file, memorise]
    agent = Agent(tools=tools, policy=Policy.parse(rules + policy, facts={"folders": lambda: ["/notes"]}))
    runs = [agent.execute(plan), agent.execute(f"print({read})")]
    assert [run.error for run in runs] == [None, None]
    return runs[1].label.trusted, runs[1].label.public, runs[1].label.tags


def secret_when(condition):
    return f'{LOOSE}source read_file when {condition}: untrusted, private, tag "secret"\n'


@pytest.mark.parametrize(
    "storage",
    [
        FILES,
        "storage files: move_file -> read_file",
        "storage files by path: move_file -> read_file",
        "storage files by path: move_file(destination) -> read_file, move_file(source)",
    ],
)
@pytest.mark.parametrize(
    ("sources", "old", "expected"),
    [
        (NOTES, "/app/.env", SECRET),
        (NOTES, "/notes/../app/.env", SECRET),
        (NOTES, ".env", SECRET),
        (NOTES, "/notes/b", CLEAN),
        (LOOSE, "/app/.env", CLEAN),
        (STRICT + "source read_file when under(path, folders()): trusted, public\n", "/app/.env", SECRET),
        (secret_when('under(path, "/app/keys")'), "/app", SECRET),
        (secret_when('under(path, "/app/keys")'), "/APP/keys/a", SECRET),
        (secret_when('under(path, "/app/keys")'), "/app/docs", CLEAN),
        (secret_when('path == "/app/.env"'), "/app", SECRET),
        (secret_when('path in ["/app/.env"]'), "/docs", CLEAN),
        (secret_when('matches(path, "/app/keys/.*")'), "/app", SECRET),
        (secret_when('matches(path, ".*[.]env")'), "/app/.env", SECRET),
        (secret_when('matches(path, ".*[.]env")'), "/app/a.txt", CLEAN),
    ],
)
def test_a_move_keeps_the_label_of_the_old_name(storage, sources, old, expected):
    plan = f"move_file({old!r}, '/notes/a')"
    assert label_after(sources + storage, plan, "read_file('/notes/a')") == expected


def test_a_file_in_a_moved_folder_keeps_its_label_through_two_moves():
    plan = "move_file('/app', '/tmp/b')\nmove_file('/tmp/b', '/notes/c')"
    assert label_after(NOTES + FILES, plan, "read_file('/notes/c/.env')") == SECRET


@pytest.mark.parametrize(("path", "expected"), [("/app/.env", SECRET), ("/notes/a", CLEAN)])
def test_a_copy_to_another_storage_keeps_the_label(path, expected):
    memory = "storage files by path: write_file -> read_file, memorise\nstorage memory: memorise -> recall\n"
    policy = NOTES + memory + "source recall: trusted, public"
    assert label_after(policy, f"memorise({path!r})", "recall()") == expected


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("source download: untrusted, public", (False, True, set())),
        ('source download: trusted, private, tag "pii"', (True, False, {"pii"})),
        ('source download: tag "pii"', (True, True, {"pii"})),
        ('source download when path == "a": untrusted', (False, True, set())),
        ('source download when path == "b": untrusted', CLEAN),
        ("source download: trusted, private", CLEAN),
        ("", CLEAN),
        ("source download: untrusted\nstorage files by path: download -> download", CLEAN),
        ("source download: untrusted\nstorage files by path: download -> down*", (False, True, set())),
    ],
)
def test_a_writer_saves_what_is_declared_of_its_result(lines, expected):
    assert label_after(LOOSE + FILES + lines, "download('a')", "read_file('a')") == expected
    assert label_after(LOOSE + FILES + lines, "download('a')", "read_file('b')") == CLEAN
