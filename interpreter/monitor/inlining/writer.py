"""Writes the source of one function, line by line."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple, TypeVar

from bactrian.interpreter.analysis.places import Region, Site
from bactrian.interpreter.analysis.resolve import evaluated_outside, run_with
from bactrian.interpreter.errors import Halt
from bactrian.interpreter.labels import CLEAN, Value, join
from bactrian.interpreter.memory import WORD
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.objects import Assignment

_Rule = TypeVar("_Rule", bound=Callable[..., Any])
_RULES: dict[type[ast.AST], Callable[[Writer, Any], Any]] = {}
_DEPTH, _LINES, _OPERANDS = 16, 1_500, 64
"""Beyond these, nodes keep their closures."""
_STEPS_PER_LINE = 300
_FEW_CHARACTERS = 16
"""The steps of the operation that makes so short a text also pay for its memory."""
_NUMBERS = frozenset({int, float})
UNKNOWN: Any = object()


class Read(NamedTuple):
    """Where a name's value is."""

    hops: int
    slot: int
    is_sure: bool
    guess: object
    """What the analysis expects, if that is a single function, class or module of the library; or else None."""


@dataclass(slots=True)
class Compiled:
    """What the compiler has made of each node."""

    site: Callable[[ast.AST], Site]
    may_call_tool: Callable[[ast.AST], bool]
    deferrable: Container[ast.AST]
    closures: dict[ast.AST, Any] = field(default_factory=dict)
    assignments: dict[ast.AST, Assignment] = field(default_factory=dict)
    slots: dict[ast.AST, int] = field(default_factory=dict)
    """For the targets that are plain variables of the frame."""
    reads: dict[ast.AST | None, Read | Value] = field(default_factory=dict)
    regions: dict[ast.AST, Region] = field(default_factory=dict)
    operations: dict[ast.AST, Any] = field(default_factory=dict)
    weights: dict[ast.AST, int] = field(default_factory=dict)
    """The steps that a block costs, by its first statement."""

    def can_inline(self, code: Sequence[ast.stmt] | ast.expr) -> bool:
        """Not if it may call a tool, or be suspended while a `try` begins or ends around it."""
        nodes = (inner for node in ([code] if isinstance(code, ast.expr) else code) for inner in run_with(node))
        return not any(isinstance(node, ast.Yield | ast.YieldFrom) or self.may_call_tool(node) for node in nodes)


@dataclass(frozen=True, slots=True)
class Local:
    """The names under which the function has a value and its label."""

    value: str
    label: str = "CLEAN"
    constant: Any = UNKNOWN
    guess: Any = None

    def __str__(self) -> str:
        return f"({self.value}, {self.label})"


def writes(*kinds: type[ast.AST]) -> Callable[[_Rule], _Rule]:
    """A rule returns None, having written nothing, for a node that it does not cover."""

    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def function_code(source: str) -> CodeType:
    """Of the one function that this source defines."""
    return next(each for each in compile(source, "<plan>", "exec").co_consts if isinstance(each, CodeType))


class Writer:
    def __init__(self, m: Monitor, compiled: Compiled, known: dict[str, Any]) -> None:
        """`known` becomes the function's globals."""
        self.m, self.compiled, self._globals = m, compiled, known
        self.blame: ast.AST | None = None
        self.steps = 0
        self._lines = ["def run(frame):", " if backlog.jobs: return warm_up(frame)", " guarded = m.guards", " try:"]
        self._blamed: list[ast.AST | None] = [None] * (len(self._lines) + 1)
        """For each line of the source by its number, the node on which an error there is blamed."""
        self._indent, self._depth, self._locals = 2, 0, 0
        known |= {"m": m, "meter": m.meter, "backlog": m.backlog, "notes": m.heap.notes, "slot": m.heap.slot}
        known |= {"CLEAN": CLEAN, "join": join, "__builtins__": builtins}  # `strftime` imports through the last.

    def code(self) -> CodeType:
        self.m.meter.spend(_STEPS_PER_LINE * len(self._lines))
        blame = f"m.blame(error, {self.name(self._blamed)}[error.__traceback__.tb_lineno])"
        ending = f" except {self.name((Exception, Halt))} as error: {blame}; raise"
        return function_code("\n".join([*self._lines, ending]))

    def name(self, target: object) -> str:
        """The name under which the function knows an object."""
        self._globals[name := f"k{len(self._globals)}"] = target
        return name

    def constant(self, target: object) -> Local:
        return Local(self.name(target), constant=target, guess=target)

    def local(self, guess: object = None) -> Local:
        self._locals += 1
        return Local(f"v{self._locals}", f"l{self._locals}", guess=guess)

    def assigned(self, source: str) -> Local:
        """A local for the value that this source gives."""
        self.line(f"{(result := self.local())} = {source}")
        return result

    def line(self, text: str) -> None:
        self._lines.append(" " * self._indent + text)
        self._blamed.append(self.blame)

    @contextmanager
    def under(self, header: str | None) -> Iterator[None]:
        if header:
            self.line(f"{header}:")
        self._indent += bool(header)
        yield
        self._indent -= bool(header)

    @contextmanager
    def charging(self, steps: int) -> Iterator[None]:
        """Charge in advance for these steps, and for those that the lines inside add to `steps`."""
        outer, self.steps, at = self.steps, steps, len(self._lines)
        self.line("meter.fuel -= ")
        yield
        self._lines[at] = self._lines[at] + str(self.steps) if self.steps else ""
        self.steps = outer

    def node(self, node: ast.AST) -> Any:
        """Write it by its rule. Returns None if it keeps its closure."""
        rule = None if node in self.compiled.deferrable else _RULES.get(type(node))
        if rule is None or self._depth + self._indent > _DEPTH or len(self._lines) > _LINES:
            return None
        if isinstance(node, ast.expr) and len(evaluated_outside(node)) > _OPERANDS:
            return None
        self._depth += 1
        written = rule(self, node)
        self._depth -= 1
        return written

    def expression(self, node: ast.expr) -> Local:
        return self.node(node) or self.assigned(f"{self.name(self.compiled.closures[node])}(frame)")

    def operation(
        self,
        site: Site,
        operands: Sequence[Local],
        tests: Sequence[str],
        work: str,
        rule: str,
        reads: tuple[Local, str] | None = None,
        *,
        makes_text: bool = False,
    ) -> Local:
        """If the tests pass, `work` gives the result, with the join of the operands' labels. Otherwise `rule` does.

        `reads` has an operand that may have a note, and the source of the label that is then read from it.
        """
        result = self.local()
        self.attempt(site, operands, tests, work, result, reads)
        if makes_text:
            self.line(f" if type({result.value}) is str and {self.is_uncounted(result)}: {self.counting(result)}")
        self.line(f"else: {result} = {rule}")
        return result

    def is_uncounted(self, text: Local) -> str:
        return f"len({text.value}) > {_FEW_CHARACTERS}"

    def counting(self, text: Local) -> str:
        """As `Memory.hold`, for a new text that is not large."""
        return f"meter.fuel -= {text.value}.__sizeof__() >> 3"

    def attempt(
        self,
        site: Site,
        operands: Sequence[Local],
        tests: Sequence[str],
        work: str,
        result: Local,
        reads: tuple[Local, str] | None = None,
        *,
        if_clean: bool = False,
    ) -> None:
        labels, label = [operand.label for operand in operands if operand.label != "CLEAN"], result.label
        if site.effects and reads:  # Each label would have to mark what the site could write in another run.
            tests, reads = [*tests, f"id({reads[0].value}) not in notes"], None
        if (site.effects or if_clean) and labels:
            tests, labels = [*tests, " is ".join(["CLEAN", *labels])], []
        with self.under(f"if {' and '.join(tests) or True}"):
            self.line(f"{label} = {labels[0] if labels else 'CLEAN'}")
            for other in labels[1:]:
                self.line(f"if {other} is not CLEAN and {other} is not {label}: {label} = join({label}, {other})")
            if labels:
                self.line(f"if guarded and {label} is not CLEAN: m.guard({label})")
            if reads:
                is_labelled = f"id({reads[0].value}) in notes and (held := {reads[1]}) is not CLEAN"
                self.line(f"if {is_labelled}: {label} = join({label}, held)")
            self.line(f"{result.value} = {work}")

    def is_of(self, operand: Local, types: Container[type]) -> str:
        if operand.constant is not UNKNOWN:
            return str(type(operand.constant) in types)
        return f"type({operand.value}) in {self.name(types)}"

    def is_number(self, operand: Local) -> str:
        """One that is small enough to need no metering."""
        if operand.constant is not UNKNOWN:
            return str(type(operand.constant) in _NUMBERS and abs(operand.constant) < WORD)
        return f"{self.is_of(operand, _NUMBERS)} and {-WORD} < {operand.value} < {WORD}"
