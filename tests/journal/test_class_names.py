"""A replay gives each value the class that it had, however many classes share its name."""

import sys
from dataclasses import make_dataclass
from enum import Enum, Flag
from types import ModuleType
from typing import Any, NamedTuple

import pytest
from pydantic import create_model

from bactrian import Agent, Policy, Tool
from bactrian.interpreter.values.to_host import adopt
from bactrian.journal import codec
from tests.journal.bank import answer

KINDS = ["enum", "flag", "model", "dataclass", "row"]


def account(kind, module, word="main"):
    """A value of a new class that is called `Account`. Classes made with the same `word` differ in nothing else."""
    if kind == "enum":
        value = Enum("Account", {"MAIN": word}).MAIN
    elif kind == "flag":
        value = ~Flag("Account", ["OTHER", word])(0)
    elif kind == "row":
        value = NamedTuple("Account", [(letter, int) for letter in word])(*range(len(word)))
    elif kind == "model":
        value = create_model("Account", **{word: (int, 1)})()
    else:
        value = make_dataclass("Account", [(word, int)])(1)
    type(value).__module__ = module
    return value


def load(monkeypatch, value):
    module = ModuleType(type(value).__module__)
    module.Account = type(value)
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return value


def returning(name, value, declared=True):
    def function():
        return value

    function.__annotations__["return"] = type(value) if declared else Any
    return Tool(function, name=name)


def agent_with(*tools, store=None):
    def confirm() -> None: ...

    policy = Policy.parse("source get_*: trusted, public\nread get_*\nask confirm")
    return Agent(tools=[*tools, confirm], policy=policy, store=store)


def compare_across_a_pause(first, second):
    agent = agent_with(first, second)
    plan = "a, b = get_a(), get_b()\nconfirm()\nprint(a == get_a(), b == get_b(), repr(b) == repr(get_b()))"
    return answer(agent, agent.execute(plan))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize(("module", "word"), [("supplier", "main"), ("supplier", "spare"), ("payroll", "spare")])
def test_classes_of_one_name_are_told_apart_by_module_or_by_content(monkeypatch, kind, declared, module, word):
    first, second = (load(monkeypatch, each) for each in (account(kind, "payroll"), account(kind, module, word)))
    run = compare_across_a_pause(returning("get_a", first), returning("get_b", second, declared))
    assert (run.error, run.output) == (None, "True True True\n")


@pytest.mark.parametrize("kind", KINDS)
def test_a_value_that_fits_two_classes_is_its_own_tools_or_is_refused(kind):
    values = {tool: adopt(account(kind, "factory"), 10**6)[0] for tool in ("get_a", "get_b")}
    classes = {f"{tool} Account": type(value) for tool, value in values.items()}
    for tool, value in values.items():
        assert type(codec.decode(codec.encode(value), classes, tool)) is type(value)
    with pytest.raises(codec.UnknownClass, match=r"`factory:Account` is ambiguous: 2 .* get_a, get_b"):
        codec.decode(codec.encode(values["get_a"]), classes)


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_goes_on_after_its_modules_are_renamed(kind, tmp_path):
    def deploy(version):
        first, second = account(kind, f"payroll{version}"), account(kind, f"supplier{version}", "spare")
        return agent_with(returning("get_a", first), returning("get_b", second), store=f"sqlite:///{tmp_path}/runs.db")

    paused = deploy(1).execute("a, b = get_a(), get_b()\nconfirm()\nprint(a == get_a(), b == get_b())")
    assert answer(deploy(2), paused).output == "True True\n"


@pytest.mark.parametrize("kind", KINDS)
def test_a_renamed_class_that_fits_two_is_refused(kind):
    classes = {f"{name} Account": type(adopt(account(kind, name), 10**6)[0]) for name in ("payroll", "supplier")}
    with pytest.raises(codec.UnknownClass, match="ambiguous"):
        codec.decode(codec.encode(adopt(account(kind, "gone"), 10**6)[0]), classes)


def test_a_member_whose_value_has_changed_is_refused():
    stored = '{"$": "enum", "class": "bank:Account", "parts": ["MAIN", "main"]}'
    with pytest.raises(codec.UnknownClass, match="bank:Account"):
        codec.decode(stored, {"get_a Account": type(account("enum", "bank", "spare"))})


def test_a_record_that_lacks_a_field_or_has_extra_ones_keeps_its_class():
    model = create_model("Account", __config__={"extra": "allow"}, number=(int, ...))
    values = adopt([model.model_construct(), model(number=1, note="x")], 10**6)[0]
    assert codec.decode(codec.encode(values), {"get_a Account": type(values[0])}) == values


@pytest.mark.parametrize("kind", KINDS)
def test_two_tools_keep_their_own_classes_from_one_factory(kind):
    run = compare_across_a_pause(*(returning(name, account(kind, "factory")) for name in ("get_a", "get_b")))
    assert (run.error, run.output) == (None, "True True True\n")


@pytest.mark.parametrize("kind", KINDS)
def test_one_tool_may_return_classes_of_one_name_from_two_modules(kind):
    first, second = account(kind, "payroll"), account(kind, "supplier")

    def get_a() -> tuple[type(first), type(second)]:
        return first, second

    run = compare_across_a_pause(get_a, returning("get_b", 1))
    assert (run.error, run.output) == (None, "True True True\n")
