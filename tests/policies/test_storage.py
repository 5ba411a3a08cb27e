"""`storage` statements: their keys, their errors, and the warning about one that is missing."""

import pytest

from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN
from bactrian.policies import Call, Policy, ToolSignature
from bactrian.policies.policy import fitting_binding
from bactrian.policies.storage import WHOLE, Location, Storage, key_of
from bactrian.policies.tooling.cases import run_policy_tests
from bactrian.policies.tooling.checking import check_policy


def write_file(path: str, text: str) -> None: ...
def move_file(source: str, destination: str) -> None: ...
def read_file(path: str) -> str: ...
def read_files(paths: list[str]) -> str: ...
def list_directory(path: str) -> str: ...
def remember(text: str) -> None: ...
def recall() -> str: ...
def customers() -> str: ...


FUNCTIONS = (write_file, move_file, read_file, read_files, list_directory, remember, recall, customers)
TOOLS = list(map(ToolSignature.of, FUNCTIONS))


def meet(first, second):
    exact, prefixes = Location("files", key_of(first)).meets()
    return key_of(second) in exact or key_of(second).startswith(tuple(prefixes))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *(("a", alias) for alias in ("./a", "x/../a", "A", "a.", "a ", "a/", "/home/me/a", "~/a", "$HOME/a", "%61")),
        *(("a", alias) for alias in ("\uff41", "a\u200d", "*", "C:a", "file:a", '"a"', "a\0b", "\ud800", "", None)),
        *(("a/b", alias) for alias in ("a//b", "a\\b", "a", "a/b/c", "a./b", "/", ".")),
        ("caf\u00e9", "cafe\u0301"),
        ("stra\u00dfe", "STRASSE"),
        ("\u0131", "I"),
        ("longfilename.txt", "LONGFI~1.TXT"),
        (7, "007"),
        (1, True),
        (1, 1.0),
        ("a", "b" * 10_000),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_spellings_that_may_name_the_same_data_meet(first, second):
    assert meet(first, second) and meet(second, first)


@pytest.mark.parametrize(
    ("first", "second"), [("a", "ab"), ("a/x", "b/x"), ("/a/b", "/a/c"), ("a.txt", "a"), ("user:1", "user:2"), (1, 2)]
)
def test_other_keys_do_not(first, second):
    assert not meet(first, second) and not meet(second, first)


def footprint(statement, tool, **arguments):
    storage = Storage(fitting_binding(Policy.parse(f"read read_*\n{statement}"), TOOLS))
    found = storage.footprint(Call(tool=tool, arguments={name: Argument(v, CLEAN) for name, v in arguments.items()}))
    return [[location.key for location in part] for part in (found.reads, found.writes, found.carries)]


def test_where_a_call_reads_writes_and_carries_from():
    files, move = "storage files by path: ", {"source": "a", "destination": "b"}
    assert footprint(files + "*_file -> read_*", "write_file", path="a") == [[], ["./a"], []]
    assert footprint(files + "*_file -> read_*", "read_file", path="a") == [["./a"], [], []]
    assert footprint(files + "*_file -> read_*", "read_files", paths=["a"]) == [[WHOLE], [], []]
    assert footprint(files + "*_file -> read_*(paths)", "read_files", paths=["a", "b"]) == [["./a", "./b"], [], []]
    assert footprint(files + "*_file -> read_*", "move_file", **move) == [[], [WHOLE], [WHOLE]]
    assert footprint(files + "*_file -> list_directory", "list_directory", path="a") == [[WHOLE], [], []]
    assert footprint(files + "*_file -> list_directory(path)", "list_directory", path="a") == [["./a"], [], []]
    one_way = files + "move_file(destination) -> move_file(source)"
    assert footprint(one_way, "move_file", **move) == [["./a"], ["./b"], ["./a", "./b"]]


@pytest.mark.parametrize(
    ("statement", "message", "help"),
    [
        ("storage s: write_fil -> read_file", "unknown tool `write_fil`", "write_file"),
        ("storage s by pth: write_file -> read_file", "no tool of this storage has an argument `pth`", "path"),
        ("storage s: move_file(sourc) -> read_file", "`move_file` has no argument `sourc`", "source"),
        ("storage s: read_file -> write_file", "`read_file` is declared with `read`", "before `->`"),
        ("storage s: write_file -> extract", "`extract` is built in", ""),
    ],
)
def test_a_statement_that_does_not_fit_is_an_error(statement, message, help):
    (error,) = check_policy(Policy.parse(f"read read_file\n{statement}"), TOOLS)
    assert (error.severity, error.line) == ("error", 2)
    assert message in error.message and help in (error.help or "")


def warnings(text):
    found = check_policy(Policy.parse(f"read customers, read_file, recall\n{text}"), TOOLS)
    return [each.message for each in found if "storage" in each.message]


@pytest.mark.parametrize(
    ("text", "loss"),
    [
        ('source customers: tag "pii"\nallow write_file when trusted(path)', "data may lose its tag `pii`"),
        ("source read_file: public\nallow write_file", "private data may come back public"),
        ("source recall: trusted\nallow remember", "untrusted data may come back trusted"),
    ],
)
def test_a_pair_that_could_lose_a_label_is_reported_until_it_is_declared(text, loss):
    (warning,) = warnings(text)
    assert loss in warning
    assert warnings(f"{text}\nstorage files by path: write_file -> read_file\nstorage notes: remember -> recall") == []


@pytest.mark.parametrize(
    "text",
    [
        "allow write_file, remember",
        "source recall: trusted\nallow remember when trusted(args)",
        "source recall: trusted\nallow write_file",
        'source customers, read_file: tag "pii"\nallow write_file',
        'source customers: tag "pii"\nallow write_file\ndeny * when tagged(args, "pii")',
    ],
)
def test_a_pair_that_can_lose_nothing_is_not(text):
    assert warnings(text) == []


@pytest.mark.parametrize(
    ("steps", "verdict"),
    [
        ('write_file(path="/a", text="x") is allow  given read_file("/a") = "x"', "allow"),
        ('write_file(path="/a", text=untrusted("x")) is allow  given read_file("/a") = "x"', "deny"),
        ('write_file(path="/a", context=untrusted()) is allow  given read_file("/A") = "x"', "deny"),
        ('write_file(path="/a", text=untrusted("x")) is allow  given read_file("/b") = "x"', "allow"),
        ('write_file(path="/a", text=untrusted("x")) is allow  given recall() = "x"', "allow"),
        ('write_file(path=untrusted("/a")) is allow  given next() = "turn"  given read_file("/b") = "x"', "deny"),
        ('move_file(source="/in/a", destination="/b") is allow  given read_file("/b") = "x"', "deny"),
        (
            'write_file(path="/a", text=untrusted("x")) is allow  move_file(source="/a", destination="/b") is allow'
            '  given read_file("/b") = "x"',
            "deny",
        ),
    ],
)
def test_a_policy_test_reads_back_the_labels_that_it_wrote(steps, verdict):
    policy = Policy.parse(f"""
        source read_file, recall: trusted
        source read_file when under(path, "/in"): untrusted
        storage files by path: write_file, move_file(source, destination) -> read_file
        allow write_file, move_file
        allow remember when text in returned(read_file) or text in returned(recall)
        test "stored" {{ {steps}  remember(text=untrusted("x")) is {verdict} }}
    """)
    assert [result.failures for result in run_policy_tests(policy, TOOLS).results] == [()]
