import json
import re
import sys
from pathlib import Path

import pytest


def tools_in(bactrian, options):
    return re.findall(r"^ask (\w+)", bactrian(f"policy init {options}").stdout, re.MULTILINE)


@pytest.mark.parametrize("name", ["notes.py", "./notes.py", "notes"])
def test_tools_are_the_modules_own_public_functions_but_its_facts(bactrian, name):
    assert tools_in(bactrian, f"--tools {name}") == ["read_note", "send", "wipe"]


def test_a_list_of_tools_wins_and_modules_add_up(bactrian):
    Path("more.py").write_text("def a() -> None: ...\ndef b() -> None: ...\nTOOLS = [b]")
    assert tools_in(bactrian, "--tools more.py --tools notes.py") == ["b", "read_note", "send", "wipe"]


def test_a_decorated_function_is_a_tool(bactrian):
    Path("kept.py").write_text("from functools import cache\n@cache\ndef rate() -> int: ...")
    assert tools_in(bactrian, "--tools kept.py") == ["rate"]


def test_a_file_named_like_a_library_does_not_replace_it(bactrian):
    Path("json.py").write_text("from dataclasses import dataclass\n@dataclass\nclass A:\n x: 'int'\ndef a() -> A: ...")
    assert tools_in(bactrian, "--tools json.py") == ["a"]
    assert sys.modules["json"] is json


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("exec missing.py", "missing.py: error: cannot read the file"),
        ("exec plan.py --tools missing.py", "there is no file missing.py"),
        ("exec plan.py --tools missing.inner", "there is no module `missing.inner`"),
        ("exec plan.py --tools notes.py", "tools need a policy"),
        ("exec plan.py --tools notes.py --policy missing.policy", "cannot read"),
        ("exec plan.py --policy notes.policy", "read_note"),
        ("check plan.py NOTES --role boss", "there is no role `boss`"),
        ("run ' '", "the request is empty"),
        ("run hi --review", "needs a terminal"),
        ("run hi --model big --base-url localhost", "`--base-url` must look like"),
        ("run hi --base-url http://127.0.0.1:9/v1", "add `--model NAME`"),
        ("run hi --model local:", "names no local model"),
        ("policy check", "no policy is named"),
    ],
)
def test_a_mistake_gets_a_message(bactrian, line, message):
    result = bactrian(line, plan="print(1)")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    document = json.loads(bactrian(f"{line} --json").stdout)
    assert (document["ok"], document["diagnostics"][0]["severity"]) == (False, "error")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def a(:", "line 1"),
        ("\nimport not_installed", "broken.py:2"),
        ("raise SystemExit(0)", "cannot import broken.py"),
        ("x = 1", "has no tools"),
        ("TOOLS = 3", "must be a list"),
        ("TOOLS = [3]", "must be a function"),
        ("FACTS = [len]", "must be a dictionary"),
        ("def a(x): ...", "parameter `x` of tool `a`"),
        ("def send() -> None: ...", "two tools are called `send`"),
    ],
)
def test_a_broken_module_gets_a_message(bactrian, source, message):
    Path("broken.py").write_text(source)
    result = bactrian("check plan.py NOTES --tools broken.py", plan="print(1)")
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_plan_loads_as_windows_saves_it(bactrian, encoding):
    saved = "if True:\r\n\tprint('é')".encode(encoding)
    Path("plan.py").write_bytes(saved)
    assert bactrian("exec plan.py").stdout == bactrian("exec -", input=saved).stdout == "é\n"
