"""Turns a checked plan into closures, one for each node, so that syntax is looked at only once.

This module holds what all kinds of node share: variables, blocks and regions. The kinds themselves register
here from `expressions.py`, `statements.py` and their neighbours.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import Any, TypeVar

from bactrian.interpreter.analysis.places import Place, Region
from bactrian.interpreter.analysis.resolve import Variable, evaluated_outside
from bactrian.interpreter.analysis.write_sets import Survey
from bactrian.interpreter.errors import Halt
from bactrian.interpreter.labels import CLEAN, Value, join
from bactrian.interpreter.monitor.control_flow import Machine, climb
from bactrian.interpreter.monitor.operations import truth
from bactrian.interpreter.objects import UNBOUND, Assignment, Expression, Frame, Statement

_Rule = TypeVar("_Rule", bound=Callable[..., Any])
_RULES: dict[type[ast.AST], Callable[[Compiler, Any], Any]] = {}
_ESCAPES: dict[type[ast.AST], type[ast.AST]] = {
    ast.Break: ast.Break,
    ast.Continue: ast.Continue,
    **dict.fromkeys((ast.Return, ast.Yield, ast.YieldFrom), ast.Return),
}


def compiles(*kinds: type[ast.AST]) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def escapes(nodes: Iterable[ast.AST]) -> set[type[ast.AST]]:
    """The ways in which these nodes can cut short the code around them."""
    found: set[type[ast.AST]] = set()
    waiting = list(nodes)
    while waiting:
        node = waiting.pop()
        if type(node) in _ESCAPES:
            found.add(_ESCAPES[type(node)])
        elif isinstance(node, (ast.For, ast.While)):
            found |= escapes(evaluated_outside(node)) & {ast.Return}
            waiting += node.orelse
        else:
            waiting += evaluated_outside(node)
    return found


class Compiler:
    def __init__(self, m: Machine, survey: Survey, predefined: Mapping[str, Value]) -> None:
        self.m = m
        self.site = survey.settled
        self.survey = survey
        self.scopes = survey.scopes
        self.scope = survey.scopes.module
        self.predefined = predefined
        self.bound: set[Variable] = set()
        """The variables that surely have a value at the point being compiled."""
        self.handled: Variable | None = None
        """Holds the exception that a bare `raise` here would raise again."""
        self.weight = 0

    def expression(self, node: ast.expr) -> Expression:
        self.weight += 1
        return _RULES[type(node)](self, node)  # type: ignore[no-any-return]

    def condition(self, node: ast.expr) -> Expression:
        """Gives True or False, with the label of all that decided which."""
        m, evaluate = self.m, self.expression(node)
        return evaluate if isinstance(node, ast.Compare) else lambda frame: truth(m, evaluate(frame))

    def block(self, nodes: Sequence[ast.stmt]) -> Statement:
        m, meter = self.m, self.m.meter
        outer, self.weight = self.weight, 3 + len(nodes)
        statements: list[tuple[Statement, ast.stmt]] = [(_RULES[type(node)](self, node), node) for node in nodes]
        weight, self.weight = self.weight, outer

        def run(frame: Frame) -> Any:
            meter.fuel -= weight
            for statement, node in statements:
                try:
                    signal = statement(frame)
                except (Exception, Halt) as error:
                    m.blame(error, node)
                    raise
                if signal is not None:
                    return signal
            return None

        def run_one(frame: Frame) -> Any:
            meter.fuel -= weight
            try:
                return only(frame)
            except (Exception, Halt) as error:
                m.blame(error, nodes[0])
                raise

        only = statements[0][0] if statements else run
        return run_one if len(statements) == 1 else run

    def region(self, nodes: Sequence[ast.AST], *, escaping: bool | None = None) -> Region:
        return self.survey.region(nodes, self.scope, escapes=bool(escapes(nodes)) if escaping is None else escaping)

    @contextmanager
    def optional(self) -> Iterator[set[Variable]]:
        """For code that may not run. Gives the variables that are bound if it does."""
        outer, self.bound = self.bound, set(self.bound)
        yield self.bound
        self.bound = outer

    @contextmanager
    def inside(self, node: ast.AST) -> Iterator[None]:
        outer = self.scope, self.handled
        self.scope, self.handled = self.scopes.opened_by[node], None
        with self.optional():
            yield
        self.scope, self.handled = outer

    def initial(self, variable: Variable) -> Value:
        unbound = (UNBOUND, CLEAN)
        return self.predefined.get(variable.name, unbound) if variable.scope.parent is None else unbound

    def blank_frame(self) -> Frame:
        frame: Frame = [None] * self.scope.size
        for variable in self.scope.variables.values():
            frame[variable.index] = self.initial(variable)
        return frame

    def shared(self) -> tuple[tuple[int, Place], ...]:
        """The slots of this scope's shared variables, which need a cohort in each new frame."""
        return tuple((each.index, self.survey.shared[each]) for each in self.scope.variables.values() if each.shared)

    def load(self, variable: Variable) -> Expression:
        m, index, hops, initial = (
            self.m,
            variable.index,
            self.scope.hops_to(variable.scope) or 0,
            self.initial(variable),
        )
        if not variable.bindings and initial[0] is not UNBOUND:
            return lambda frame: initial
        sure = initial[0] is not UNBOUND or (variable in self.bound and not variable.deleted)
        if sure and not variable.shared:
            return itemgetter(index) if hops == 0 else lambda frame: climb(frame, hops)[index]
        local = hops == 0 and variable.scope.parent is not None

        def load(frame: Frame) -> Value:
            home = climb(frame, hops)
            value: Value = home[index]
            if variable.shared:
                value = value[0], join(value[1], home[index + 1].shape)
            if not sure:
                if m.guards:
                    m.guard(value[1])
                if type(value) is tuple and value[0] is UNBOUND:
                    raise _unbound(variable.name, local)
            return value

        return load

    def store(self, variable: Variable) -> Assignment:
        index, hops = variable.index, self.scope.hops_to(variable.scope) or 0
        place = self.survey.shared[variable] if variable.shared else None

        def store_here(frame: Frame, value: Value) -> None:
            frame[index] = value

        def store(frame: Frame, value: Value) -> None:
            home = climb(frame, hops)
            home[index] = value
            if place:
                home[index + 1] = place.cohort()

        return store if hops or place else store_here

    def local_slot(self, target: ast.expr) -> int:
        """Where in this frame a value can be put without a call; 0 if the target is not a plain local name."""
        variable = self.scopes.variables.get(target)
        return variable.index if variable and variable.scope is self.scope and not variable.shared else 0

    def bind(self, node: ast.AST) -> Assignment:
        """How to assign the name that `node` binds, which the code after it may then count on."""
        self.bound.add(variable := self.scopes.variables[node])
        return self.store(variable)


def _unbound(name: str, local: bool) -> NameError:
    if local:
        return UnboundLocalError(f"cannot access local variable {name!r} where it is not associated with a value")
    return NameError(f"name {name!r} is not defined")
