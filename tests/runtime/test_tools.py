from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Iterable
from dataclasses import FrozenInstanceError, dataclass, field
from datetime import date
from enum import Enum
from functools import partial, wraps
from typing import Annotated, Any, Literal, TypedDict

import pytest
from pydantic import BaseModel, Field

from bactrian.interpreter.values.records import mirror
from bactrian.interpreter.values.sets import PlanSet
from bactrian.interpreter.values.to_host import construct
from bactrian.tools.annotations import ToolDefinitionError
from bactrian.tools.tool import Tool, attribute_names_of, default_of, describe_types, stub_of, types_of, validated


class Priority(Enum):
    LOW = "low"
    HIGH = "high"


class Place(TypedDict):
    room: str


@dataclass
class File:
    name: str
    parts: list[File] = field(default_factory=list)


class Mail(BaseModel):
    sender: str = Field(description="Who wrote it", alias="from")
    files: list[File] = []
    priority: Priority = Priority.LOW


class Batch(BaseModel):
    numbers: Iterable[int]


class Connection:
    pass


def send(
    mail: Mail,
    to: list[str] = Field(description="Addresses", min_length=1),  # noqa: B008
    cc: list[str] = Field(default_factory=list),  # noqa: B008
    *,
    on: date | None = None,
    mode: Literal["now", "later"] = "now",
    copies: Annotated[int, Field(gt=0)] = 1,
    idempotency_key: str = "",
) -> list[Mail]:
    """Send a mail.

    Returns the "thread"
    """


class Office:
    async def book(self, place: Place) -> File: ...

    async def __call__(self, day: date) -> None:
        """Open the office."""


def taking(annotation, returns=None):
    def tool(**arguments): ...

    parameter = inspect.Parameter("value", inspect.Parameter.KEYWORD_ONLY, annotation=annotation)
    tool.__signature__ = inspect.Signature([parameter], return_annotation=returns)
    return tool


def test_reads_a_function():
    tool = Tool(send)
    assert list(tool.signature.parameters) == ["mail", "to", "cc", "on", "mode", "copies"]
    assert tool.signature.parameters["to"].default is inspect.Parameter.empty
    assert (tool.returns, tool.is_async, tool.takes_idempotency_key) == (list[Mail], False, True)
    assert types_of(tool) == {"Mail": mirror(Mail), "File": mirror(File), "Priority": Priority}
    assert attribute_names_of(tool) >= {"sender", "files", "priority", "name", "parts"}
    with pytest.raises(FrozenInstanceError):
        tool.name = "other"


def test_reads_methods_objects_and_wrappers():
    wrapped = wraps(send)(lambda *arguments, **keywords: None)
    tools = [Tool(Office().book), Tool(Office()), Tool(partial(Office().book)), Tool(wrapped)]
    assert [(tool.name, tool.is_async) for tool in tools] == [
        ("book", True),
        ("Office", True),
        ("book", True),
        ("send", False),
    ]
    assert tools[1].description == "Open the office."


def test_a_plan_cannot_override_what_a_partial_fixed():
    tool = Tool(partial(send, mode="later"))
    assert "mode" not in tool.signature.parameters
    with pytest.raises(TypeError, match="unexpected keyword argument 'mode'"):
        validated(tool, "mode", "now")


@pytest.mark.parametrize(("name", "identifier"), [("git-log", "git_log"), ("import", "import_"), ("3d", "tool_3d")])
def test_plans_get_a_valid_name(name, identifier):
    tool = Tool(taking(str), name=name)
    assert (tool.name, tool.identifier) == (name, identifier)


def untyped(value): ...
def starred(*values: int): ...
def unknown(value: Missing): ...  # noqa: F821


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (untyped, {}, "parameter `value` of tool `untyped` has no type"),
        (starred, {}, "any number of arguments"),
        (unknown, {}, "'Missing' is not defined"),
        (taking(Connection), {}, "parameter `value` of tool `tool` cannot be validated"),
        (taking(Callable[[], int]), {}, "plans pass only data"),
        (taking(int, list[Connection]), {}, "returns a `Connection`"),
        (lambda: 1, {}, "cannot name a tool"),
        (send, {"name": "a b"}, "cannot name a tool"),
        (send, {"timeout": 0}, "`timeout`"),
        (send, {"retries": -1}, "`retries`"),
        ("send", {}, "must be a function"),
    ],
)
def test_a_bad_tool_is_refused_when_built(function, options, message):
    with pytest.raises(ToolDefinitionError, match=message):
        Tool(function, **options)


def test_arguments_are_validated_copies():
    tool, addresses = Tool(send), ["a"]
    assert validated(tool, "to", addresses) == addresses and validated(tool, "to", addresses) is not addresses
    assert validated(tool, "to", PlanSet("a")) == ["a"]
    assert validated(tool, "on", "2024-01-02") == date(2024, 1, 2)
    expected = Mail(**{"from": "a"}, files=[File("f")])
    assert (
        validated(tool, "mail", construct(mirror(Mail), sender="a", files=[construct(mirror(File), "f")])) == expected
    )
    assert validated(Tool(Office().book), "place", {"room": "1", "more": 2}) == {"room": "1"}


def test_a_set_given_for_a_list_keeps_its_order():
    words = [str(number) for number in range(30)]
    assert validated(Tool(send), "to", PlanSet(words)) == words
    [kept] = validated(Tool(taking(Any)), "value", [PlanSet(words)])
    assert type(kept) is set and kept == set(words)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [("to", "a", TypeError), ("to", [], ValueError), ("copies", 0, ValueError), ("to", len, TypeError)],
)
def test_a_bad_argument_is_named(name, value, error):
    with pytest.raises(error, match=f"argument `{name}` of `send`"):
        validated(Tool(send), name, value)


def test_no_argument_is_lazy():
    assert validated(Tool(taking(dict[str, Iterable[int]])), "value", {"a": ["1"]}) == {"a": [1]}
    assert validated(Tool(taking(Batch)), "value", {"numbers": ["1"]}).numbers == [1]
    with pytest.raises(ValueError, match="argument `value`"):
        validated(Tool(taking(Iterable[int])), "value", ["x"])


def test_defaults_are_fresh():
    tool = Tool(send)
    default_of(tool, "cc").append("a")
    assert (default_of(tool, "cc"), default_of(tool, "copies")) == ([], 1)
    with pytest.raises(TypeError, match="missing a required argument: 'to'"):
        default_of(tool, "to")


@pytest.mark.parametrize(
    ("returns", "is_open"),
    [
        (inspect.Signature.empty, True),
        (dict, True),
        (list[Any], True),
        (dict[str, list[int]], False),
        (File | None, False),
    ],
)
def test_says_when_a_result_may_hold_unknown_records(returns, is_open):
    assert ("*" in attribute_names_of(Tool(taking(int, returns)))) is is_open


def test_stubs_are_compact_python():
    tools = [Tool(send), Tool(Office().book)]
    assert stub_of(tools[0]).splitlines() == [
        "def send(mail: Mail, to: list[str], cc: list[str] = [], *, on: date | None = None, "
        "mode: Literal['now', 'later'] = 'now', copies: int = 1) -> list[Mail]:",
        '    """Send a mail.',
        '    Returns the "thread"',
        "    to: Addresses (min_length=1)",
        '    copies: (gt=0)"""',
    ]
    text = describe_types(tools)
    assert [node.name for node in ast.parse(text).body] == ["Mail", "File", "Priority", "Place"]
    assert "    sender: str  # Who wrote it\n    files: list[File] = []\n    priority: Priority = Priority.LOW" in text
