import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import bactrian
from tests.surface import surface

HERE = Path(__file__).parent
OPTIONAL = """
    agentdojo agents autogen_core crewai hypothesis langchain_core langgraph mcp openai opentelemetry playwright
    psycopg sqlalchemy temporalio xllamacpp
"""


def test_the_public_surface_is_the_one_listed():
    assert "\n".join(surface()).strip() == (HERE / "surface.txt").read_text().strip()
    assert [getattr(bactrian, name).__name__ for name in bactrian.__all__] == bactrian.__all__


def entries(listing):
    """What follows each name in a listing, by the name with its section and its class."""
    found = {}
    for line in filter(None, listing.splitlines()):
        if line.startswith("#"):
            section = line
            continue
        is_table = section == "# bactrian.toml"
        pattern = r"\[\S+\]|" if is_table else r"bactrian( [a-z]+)*" if section == "# Commands" else r"[ .\w]+"
        name = re.match(pattern, line)[0]
        if not line.startswith(" "):
            owner = name
        found[section, owner, name] = line.removeprefix(name)
    return found


def parameters(signature):
    """Each one's place, if it has one, and its default."""
    given = ast.parse(f"def f{signature}: ...").body[0].args
    placed = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(placed) - len(given.defaults)) + given.defaults + given.kw_defaults
    return {
        each.arg: (placed.index(each) if each in placed else None, default and ast.unparse(default))
        for each, default in zip(placed + given.kwonlyargs, defaults, strict=True)
    } | {stars: (None, "()") for stars, rest in (("*", given.vararg), ("**", given.kwarg)) if rest}


def still_works(old, new):
    if new is None or old.startswith("(") != new.startswith("("):
        return False
    if old.startswith("("):
        old, new = parameters(old), parameters(new)
        return old.items() <= new.items() and all(new[name][1] for name in new.keys() - old.keys())
    old_arguments, new_arguments = (re.findall(r" (\[?[A-Z]\S*)", words) for words in (old, new))
    added = new_arguments[len(old_arguments) :]
    is_extended = new_arguments[: len(old_arguments)] == old_arguments and all(each[0] == "[" for each in added)
    return is_extended and {*old.split()} <= {*new.split()}


def test_all_that_was_released_is_still_there():
    """`surface-0.1.txt` is the list as it was released. It is never edited."""
    released, today = (entries((HERE / name).read_text()) for name in ("surface-0.1.txt", "surface.txt"))
    assert len(released) > 250
    assert [name for name, old in released.items() if not still_works(old, today.get(name))] == []


@pytest.mark.parametrize(
    ("old", "kept", "broken"),
    [
        ("(a, *, b=1)", "(a, c=2, *, d=None, b=1)", ["(a)", "(a, *, b=2)", "(a, *, b=1, c)", "(c=2, a=1, *, b=1)", ""]),
        ("(*a, **b)", "(*a, c=1, **b)", ["(*a)", "(**b)", None]),
        (" ID --json", " ID [KEY] --all --json", [" ID", " ID KEY --json", " [KEY] ID --json"]),
    ],
)
def test_a_change_that_breaks_a_caller_is_seen(old, kept, broken):
    assert still_works(old, kept) and not any(still_works(old, new) for new in broken)


def test_running_a_plan_loads_no_sdk_and_no_extra():
    program = (
        "import sys\nfrom bactrian import *\n"
        "assert Agent(tools=[], policy=Policy.parse('')).execute('print(1)').output == '1\\n'\nprint(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert set(loaded) & set(OPTIONAL.split()) == set()


def test_help_loads_no_database():
    command = [sys.executable, "-X", "importtime", "-m", "bactrian", "--help"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "bactrian.cli.stored" in loaded and "sqlalchemy" not in loaded
