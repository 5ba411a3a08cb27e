"""What the interpreter asks of whoever runs it."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from inspect import Signature
from typing import Any, Protocol

from bactrian.interpreter.errors import Halt
from bactrian.interpreter.labels import CLEAN, Label, LabelTree
from bactrian.interpreter.limits import Limits, Meter
from bactrian.interpreter.values.opaque import Callee


@dataclass(frozen=True, slots=True, eq=False)
class ToolRef(Callee):
    """A tool, or `extract`, as a value in a plan."""

    name: str
    has_effects: bool
    ends_plan: bool = False
    """It raises `Ended`, so whatever follows it in the plan depends on its not being called."""
    calls_back: bool = False
    """It may call the plan's functions among its arguments."""
    storage: tuple[str, ...] = ()
    """The storages that it may write. The host keeps the labels of what is written there."""
    is_confined: bool = False
    """Its effects reach nothing but those."""

    def __repr__(self) -> str:
        return f"<function {self.name}>"


@dataclass(frozen=True, slots=True)
class Argument:
    value: Any
    label: Label
    """Covers the whole value, nested parts included."""
    members: tuple[Label, ...] | None = None
    """For a list or tuple, the whole label of each member as a read would give it."""
    parts: Callable[[], LabelTree] | None = None
    """Works out the label of each part, at every depth. Only while the call is under way."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """A call that a plan wants to make. The values are the plan's own: the host copies what it keeps."""

    tool: str
    positional: tuple[Argument, ...]
    keywords: Mapping[str, Argument]
    spread: Label
    """What decided which arguments are given at all (`*` and `**`); defaults carry it too."""
    context: Label
    branch: Label = CLEAN
    """The part of the context that this plan raised itself."""
    world: Label
    """All that effects have, or could have, written to the outside so far."""
    storage: Mapping[str, Label] = field(default_factory=dict)
    """For each storage, all that decided which writes were made to it."""
    line: int
    may_overlap: bool = False
    """Whether the host may hand back a function that waits for the reply, in place of the reply."""
    may_postpone: bool = False
    """Whether the host may hand back `Postponed`."""
    settle: Callable[[], None] = lambda: None
    """Waits for every call before this one. If one of them failed, it ends the plan."""
    is_overtaken: Callable[[], bool] = lambda: False
    """Whether the plan has failed at an earlier point, so that it will never use the reply."""
    meter: Meter = field(default_factory=lambda: Meter(Limits()))
    """The plan's, to be charged with the processor time that the host spends on its behalf."""
    capability: Callable[[object], "Capability | None"] = lambda target: None
    """For a tool that calls back: the way to call a function among the arguments, while the call is under way."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """A plan value that shares nothing with the host, or the exception that the plan sees instead."""

    labels: LabelTree
    """The root also labels the error, or that there was none."""
    value: Any = None
    size: int = 0
    """About how many bytes the value takes."""
    error: BaseException | None = None
    wrote: Label = CLEAN
    """What the call may have written to the outside, beyond its arguments."""
    storage: Mapping[str, Label] = field(default_factory=dict)
    """As in a request, if the call ran the code of a plan."""


@dataclass(frozen=True, slots=True)
class Postponed:
    """The call is not made, and the plan ends here with `halt`. First it runs on, to show which calls come next."""

    halt: Halt


@dataclass(frozen=True, slots=True)
class Capability:
    """A plan's function, for another plan to call."""

    name: str
    node: ast.AST
    signature: Signature
    has_effects: bool
    storage: tuple[str, ...]
    call: Callable[[Request], Reply]
    """The reply's error, if any, is the plan's own object."""
    callees: Callable[[], set[object]]
    """All that its body could call, at any depth. Tools are among it."""
    global_named: Callable[[str], object]
    """A global of its plan, as it would now be offered to the next plan; None if there is none."""


@dataclass(frozen=True, slots=True, eq=False)
class Kept:
    """A variable from an earlier plan, which the host offers to the next."""

    value: Any
    labels: LabelTree
    size: int = 0
    has_factory: bool = False
    """It holds a `defaultdict`, so a read from it may write."""
    definitions: tuple[str, ...] = ()
    """For a function, the source of each definition. The value is the number of the one in force, and its defaults."""
    is_alias: bool = False
    """Those definitions only name functions and tools."""


class Host(Protocol):
    def call(self, request: Request) -> Reply | Callable[[], Reply] | Postponed:
        """Decide and make a call. Raises `Halt` for a denial, a pause or a limit."""

    def clock(self) -> Callable[[], datetime]:
        """What reads the time at this point of the plan, with a time zone. Work that is put off reads it later."""

    def remember(self, compute: Callable[[], Any]) -> Any:
        """The plan value that `compute` gives, or that it gave when this point of the plan was first reached."""
