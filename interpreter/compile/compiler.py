"""What all kinds of node share: variables, blocks and regions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from bactrian.interpreter import library, monitor
from bactrian.interpreter.analysis.deferrable import deferrable
from bactrian.interpreter.analysis.places import Region
from bactrian.interpreter.analysis.resolve import Variable, evaluated_outside
from bactrian.interpreter.analysis.write_sets import WriteSets
from bactrian.interpreter.errors import Halt
from bactrian.interpreter.host import Kept
from bactrian.interpreter.labels import Value
from bactrian.interpreter.objects import UNBOUND, Assignment, Expression, Frame, Layout, Signal, Statement

_Rule = TypeVar("_Rule", bound=Callable[..., Any])
_Result = TypeVar("_Result")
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
    def __init__(
        self,
        m: monitor.Monitor,
        write_sets: WriteSets,
        predefined: Mapping[str, object],
        global_named: Callable[[str], object],
    ) -> None:
        self.m = m
        self.global_named = global_named
        self.write_sets = write_sets
        self.site = write_sets.settled
        self.deferrable = deferrable(write_sets)
        self.compiled = monitor.Compiled(self.site, write_sets.may_call_tool, self.deferrable)
        self.repeats = monitor.fast_paths.WARM_UP == 0
        """Whether the code being compiled may run many times."""
        self.scopes = write_sets.scopes
        self.scope = self.scopes.module
        self.bound: set[Variable] = set()
        """The variables that surely have a value at the point being compiled."""
        self.handled: Variable | None = None
        """Holds the exception that a bare `raise` here would raise again."""
        self.weight = 0
        self._kept = {
            name: monitor.restore(m, offered, write_sets.known(offered))
            for name, offered in predefined.items()
            if isinstance(offered, Kept)
        }
        self._predefined = {**predefined, **{name: library.BUILTINS.get(name, UNBOUND) for name in self._kept}}

    def expression(self, node: ast.expr) -> Expression:
        self.weight += 1
        closure: Expression = _RULES[self.deferrable.get(node) or type(node)](self, node)
        self.compiled.closures[node] = closure
        return closure if monitor.fast_paths.WARM_UP else self.inlined(node, closure)

    def inlined(
        self, code: Sequence[ast.stmt] | ast.expr, closure: Callable[[Frame], _Result]
    ) -> Callable[[Frame], _Result]:
        return monitor.inlined(self.m, self.compiled, code, closure) if self.repeats and code else closure

    def operand(self, node: ast.expr) -> Expression:
        """An expression that is worth inlining by itself, since the node around it keeps its closure."""
        closure = self.expression(node)
        return closure if isinstance(node, (ast.Name, ast.Constant)) else self.inlined(node, closure)

    def condition(self, node: ast.expr, *, alone: bool = False) -> Expression:
        """Gives True or False. It stands `alone` as an `operand` does."""
        m, evaluate, truth = self.m, self.expression(node), monitor.truth
        test = evaluate if isinstance(node, ast.Compare) else lambda frame: truth(m, evaluate(frame))
        return self.inlined(monitor.Test(value=node), test) if alone else test

    def block(self, nodes: Sequence[ast.stmt]) -> Statement:
        m, meter = self.m, self.m.meter
        outer, self.weight = self.weight, 3 + len(nodes)
        statements: list[tuple[Statement, ast.stmt]] = [(_RULES[type(node)](self, node), node) for node in nodes]
        weight, self.weight = self.weight, outer

        def run(frame: Frame) -> Signal:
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

        if not self.repeats:
            return run
        self.compiled.closures.update((node, statement) for statement, node in statements)
        self.compiled.weights.update(dict.fromkeys(nodes[:1], weight))
        return self.inlined(nodes, run)

    @contextmanager
    def repeated(self) -> Iterator[None]:
        outer, self.repeats = self.repeats, True
        yield
        self.repeats = outer

    def region(self, nodes: Sequence[ast.AST], *, escaping: bool | None = None, at: ast.AST | None = None) -> Region:
        """`at` is a node whose own work belongs to the region, though not all of its children do."""
        escaping = bool(escapes(nodes)) if escaping is None else escaping
        region = self.write_sets.region(nodes, self.scope, self.m.meter.spend, escapes=escaping)
        if at is None or not ((own := self.site(at)).effects or own.runs):
            return region
        return replace(region, writes=region.writes + own.effects, calls_tools=region.calls_tools or own.calls_tools)

    @contextmanager
    def optional(self) -> Iterator[set[Variable]]:
        """For code that may not run. Gives the variables that are bound if it does."""
        outer, self.bound = self.bound, set(self.bound)
        yield self.bound
        self.bound = outer

    @contextmanager
    def inside(self, node: ast.AST) -> Iterator[None]:
        outer = self.scope, self.handled, self.repeats
        self.scope, self.handled, self.repeats = self.scopes.opened_by[node], None, True
        with self.optional():
            yield
        self.scope, self.handled, self.repeats = outer

    def temporary(self) -> Variable:
        """A new variable of this scope, which the plan cannot name."""
        return self.scope.add(f"<temporary {len(self.scope.variables)}>")

    def unassigned(self, variable: Variable) -> Value:
        """What a name means while no plan has assigned it: a tool, a builtin, or nothing."""
        return monitor.constant(
            self._predefined.get(variable.name, UNBOUND) if variable.scope.parent is None else UNBOUND
        )

    def _is_kept(self, variable: Variable) -> bool:
        return variable.scope.parent is None and variable.name in self._kept

    def fixed(self, variable: Variable) -> Value | None:
        """The value of a name that is never assigned."""
        value = self.unassigned(variable)
        return None if variable.bindings or self._is_kept(variable) or value[0] is UNBOUND else value

    def layout(self) -> Layout:
        """How this scope's frames begin. Its code must have been compiled, since that may add variables."""
        variables = self.scope.variables.values()
        return Layout(
            [self._kept[each.name] if self._is_kept(each) else self.unassigned(each) for each in variables],
            tuple((each.index, self.write_sets.shared[each]) for each in variables if each.shared),
        )

    def load(self, variable: Variable, node: ast.AST | None = None) -> Expression:
        """`node` is the name that reads it."""
        if value := self.fixed(variable):
            self.compiled.reads[node] = value
            return lambda frame: value
        hops = self.scope.hops_to(variable.scope) or 0
        # Data may have decided whether an earlier plan assigned a variable, so a kept one is never sure.
        has_fallback = self.unassigned(variable)[0] is not UNBOUND and not self._is_kept(variable)
        sure = has_fallback or (variable in self.bound and not variable.deleted)
        unbound = None if sure else _unbound(variable.name, local=hops == 0 and variable.scope.parent is not None)
        if self.repeats and not variable.shared:
            self.compiled.reads[node] = monitor.Read(
                hops, variable.index, sure, self.write_sets.library_value(variable)
            )
        return monitor.read_variable(self.m, hops, variable.index, shared=variable.shared, unbound=unbound)

    def store(self, variable: Variable) -> Assignment:
        place = self.write_sets.shared[variable] if variable.shared else None
        return monitor.assign_variable(self.m, self.scope.hops_to(variable.scope) or 0, variable.index, place)

    def local_slot(self, target: ast.expr) -> int | None:
        """Where in this frame a value can be put without a call, if the target is a plain local name."""
        variable = self.scopes.variables.get(target)
        return variable.index if variable and variable.scope is self.scope and not variable.shared else None

    def bind(self, node: ast.AST) -> Assignment:
        """How to assign the name that `node` binds, which the code after it may then count on."""
        self.bound.add(variable := self.scopes.variables[node])
        return self.store(variable)


def _unbound(name: str, *, local: bool) -> NameError:
    if local:
        return UnboundLocalError(f"cannot access local variable {name!r} where it is not associated with a value")
    return NameError(f"name {name!r} is not defined")
