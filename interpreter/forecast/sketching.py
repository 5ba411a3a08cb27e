"""Runs a plan on labels alone, to bound what each of its tool calls will be given.

INVARIANT bounds: a lower bound holds only what the evaluator surely joins, and an upper bound covers all that it
may join. So whatever has no rule here is `OPAQUE`. The heap is not modelled: where an object could be
written, only the lower bound of the reference to it is kept.
"""

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache, reduce
from typing import NamedTuple

from bactrian.interpreter import library
from bactrian.interpreter.analysis.inputs import Input
from bactrian.interpreter.analysis.places import Outside
from bactrian.interpreter.analysis.resolve import COMPREHENSIONS, Variable, evaluated_outside, parameters
from bactrian.interpreter.analysis.write_sets import WriteSets
from bactrian.interpreter.forecast.estimates import ANYTHING, FOREIGN, NO_READS, OPAQUE, UNKNOWN, Read, Reads, Sketch
from bactrian.interpreter.forecast.flow import Flow
from bactrian.interpreter.forecast.propagation import (
    derived,
    item_of,
    joined_by,
    most_of,
    of_member,
    step_into,
    whole_of,
)
from bactrian.interpreter.host import ToolRef
from bactrian.interpreter.library.entry import Module
from bactrian.interpreter.monitor import joins_everything
from bactrian.interpreter.run import Plan

_SCALARS = (str, int, float, bool, type(None))
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class OutOfFuel(Exception):
    """The plan is too large or too tangled to forecast."""


class ResultKind(NamedTuple):
    independent: bool
    is_list: bool


@dataclass(frozen=True, slots=True)
class SketchedCall:
    node: ast.expr
    tool: str
    context: Sketch = OPAQUE
    positional: Sequence[Sketch] = ()
    keywords: Mapping[str, Sketch] = field(default_factory=dict)
    others: Sketch | None = OPAQUE
    """Stands for each argument that is not listed. None if those are surely omitted."""


def sketch_calls(plan: Plan, labelled: Mapping[str, ResultKind], fuel: int) -> tuple[list[SketchedCall], Reads]:
    """Every call that the plan may make, and all that it may read, which is what `ANYTHING` means in them.

    `labelled` has the tools whose results the policy labels.
    """

    def spend(steps: int) -> None:
        nonlocal fuel
        fuel -= steps
        if fuel < 0:
            raise OutOfFuel

    try:
        forecast = _Forecast(plan, labelled, spend)
        forecast.visit_all(plan.tree.body)
    except RecursionError:
        raise OutOfFuel from None
    calls = list(forecast.calls.values())
    for node, site in forecast.write_sets.sites.items():
        if node not in forecast.calls and isinstance(node, ast.expr):
            calls += [SketchedCall(node, callee.name) for callee in site.callees if isinstance(callee, ToolRef)]
    return calls, forecast.flow.resolve(ANYTHING)


def input_reads(given: Input) -> Reads:
    """An untrusted input is read under the name of its origin."""
    return frozenset(map(Read, given.least.origins))


class _Forecast:
    def __init__(self, plan: Plan, labelled: Mapping[str, ResultKind], spend: Callable[[int], None]) -> None:
        predefined, outside, self.scopes = plan.predefined, Outside(), plan.scopes
        self.labelled = labelled
        self.listed = {Read(tool, (None,)) for tool, result in labelled.items() if result.is_list}
        self.calls: dict[ast.AST, SketchedCall] = {}
        """Where the callee is surely one tool. A loop's last visit covers all its rounds."""
        self.write_sets = survey = WriteSets(self.scopes, predefined, spend, outside)
        self.changeable = cache(lambda variable: any(place.written for place in survey.reach(survey.held[variable])))
        offered = {self.scopes.module.variables[name]: value for name, value in predefined.items()}
        self.tools = {variable: value for variable, value in offered.items() if isinstance(value, ToolRef)}
        hosted = {
            each for each in offered if each.name in plan.environment.names and not isinstance(offered[each], type)
        }
        # Whatever is handed a tool may call it, and so read anything.
        given = {variable: OPAQUE if variable in hosted else of_member(value) for variable, value in offered.items()}
        inputs = {
            each: input_reads(plan.environment.inputs[each.name])
            for each in offered
            if each.name in plan.environment.inputs
        }
        given |= {each: Sketch(ANYTHING if self.changeable(each) else reads, reads) for each, reads in inputs.items()}
        self.flow = Flow(spend, given | {each: Sketch(ANYTHING, value=tool) for each, tool in self.tools.items()})
        if any(variable not in self.tools or variable.name not in labelled for variable in hosted - inputs.keys()):
            self.flow.results = FOREIGN
        self.flow.results = self.flow.results.union(*inputs.values())
        # The survey ignores order, so a branch may mark the world for an effect that is only defined further down.
        in_order = survey.routines[plan.tree].runs
        self.flow.acted = any(
            (outside.world, None) in site.writes and not (site in in_order and self._named_tool(node))
            for node, site in survey.sites.items()
        )

    def visit(self, node: ast.AST) -> Sketch:
        sketch = _VISITORS.get(type(node), _Forecast._children)(self, node) or OPAQUE
        self.flow.spend(10 + len(sketch.most) + len(sketch.least) + len(sketch.inside))
        site = self.write_sets.sites.get(node)
        # A mark reaches all the objects of a place, even one that no variable holds.
        if site and (site.inner.written or (site.made.written and not site.made.runs)):
            return sketch._replace(most=sketch.most | ANYTHING)
        return sketch

    def visit_all(self, nodes: Iterable[ast.AST | None]) -> list[Sketch]:
        return [self.visit(node) for node in nodes if node]

    def _children(self, node: ast.AST) -> None:
        self.visit_all(evaluated_outside(node))
        self._bind(node, OPAQUE)

    # Variables

    def _bind(self, node: ast.AST, sketch: Sketch) -> None:
        variable = self.scopes.variables.get(node)
        if variable and isinstance(variable.scope.node, COMPREHENSIONS):
            self.flow.variables[variable] = sketch  # It does not outlive its round.
        elif variable:
            self.flow.assign(variable, sketch)

    def _assign(self, target: ast.expr, sketch: Sketch) -> None:
        if isinstance(target, ast.Name):
            self._bind(target, sketch)
        elif isinstance(target, ast.Tuple | ast.List):
            for element in target.elts:
                self._assign(element.value if isinstance(element, ast.Starred) else element, derived(sketch))
        else:
            self._children(target)

    def _load(self, variable: Variable) -> Sketch:
        sketch = OPAQUE if variable.shared else self.flow.variables.get(variable, OPAQUE)
        if type(sketch.value) in _SCALARS or not variable.bindings or not self.changeable(variable):
            return sketch
        return Sketch(ANYTHING, sketch.least)

    def visit_Name(self, node: ast.Name) -> Sketch:
        variable = self.scopes.variables[node]
        if tool := self.tools.get(variable):
            self.flow.may_call(tool.name, caught=True)  # As a value, it may be called from anywhere.
        if isinstance(node.ctx, ast.Del):
            self._bind(node, OPAQUE)
        return self._load(variable)

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        if node.value:
            sketch = self.visit(node.value)
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                self._assign(target, sketch)

    visit_AnnAssign = visit_Assign

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Sketch:
        self._bind(node.target, self.visit(node.value))
        return self._load(self.scopes.variables[node.target])

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        current, operand = self.visit(node.target), self.visit(node.value)
        # A list that changes in place keeps the label of its reference.
        least = current.least | (operand.least if type(current.value) in _SCALARS else NO_READS)
        self._bind(node.target, Sketch(current.most | operand.most, least))

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            self._bind(alias, of_member(library.imported(node, alias)))

    visit_ImportFrom = visit_Import

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._bind(node, Sketch(most_of(self.visit_all(evaluated_outside(node)))))

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.Lambda) -> None:
        self._children(node)
        with self.flow.later():
            for parameter in parameters(node.args):
                self._bind(parameter, OPAQUE)
            self.visit_all(node.body if isinstance(node.body, list) else [node.body])

    visit_Lambda = visit_FunctionDef

    # Values

    def visit_Constant(self, node: ast.Constant) -> Sketch:
        return Sketch(value=node.value if type(node.value) in _SCALARS else UNKNOWN)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Sketch:
        operand = self.visit(node.operand)
        if isinstance(node.op, ast.USub) and type(operand.value) in (int, float):
            return operand._replace(value=-operand.value)
        return derived(operand)

    def visit_BinOp(self, node: ast.BinOp) -> Sketch:
        left, right = self.visit(node.left), self.visit(node.right)
        return Sketch(left.most | right.most, left.least | right.least, left.inside | right.inside)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Sketch:
        return derived(*self.visit_all(node.values))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Sketch:
        parts = self.visit_all([node.value, node.format_spec])
        return Sketch(most_of(parts), parts[0].whole)

    def visit_Slice(self, node: ast.Slice) -> Sketch:
        return derived(*self.visit_all([node.lower, node.upper, node.step]))

    def visit_Starred(self, node: ast.Starred) -> Sketch:
        return derived(self.visit(node.value))

    def visit_List(self, node: ast.List | ast.Tuple | ast.Set) -> Sketch:
        items = self.visit_all(node.elts)
        plain = isinstance(node, ast.List) and all(type(item.value) in _SCALARS for item in items)
        each = reduce(frozenset.intersection, [item.least for item in items]) if items else NO_READS
        return Sketch(
            most_of(items), NO_READS, whole_of(items), each, [item.value for item in items] if plain else UNKNOWN
        )

    visit_Tuple = visit_Set = visit_List

    def visit_Dict(self, node: ast.Dict) -> Sketch:
        entries = [self.visit_all(entry) for entry in zip(node.keys, node.values, strict=True)]
        names = {entry[0].value for entry in entries if len(entry) == 2 and type(entry[0].value) is str}
        parts = [part for entry in entries for part in entry]
        # A later entry may replace an earlier one, unless the keys are known to differ.
        return Sketch(most_of(parts), inside=whole_of(parts) if len(names) == len(entries) else NO_READS)

    def visit_Subscript(self, node: ast.Subscript) -> Sketch:
        container, key = self.visit(node.value), self.visit(node.slice)
        found = derived(container, key)
        if type(key.value) is int:
            return step_into(found._replace(least=found.least | container.each), container.part, None)
        return step_into(found, container.part, key.value) if type(key.value) is str else found

    def visit_Attribute(self, node: ast.Attribute) -> Sketch:
        owner = self.visit(node.value)
        found = derived(owner)
        if isinstance(owner.value, Module):
            with suppress(AttributeError):
                return found._replace(value=of_member(library.attribute(owner.value, node.attr)).value)
        if type(owner.value) is str and (method := library.method_of(owner.value, node.attr)):
            return found._replace(value=method) if joins_everything(method) else found
        # Keys such as dates have attributes too, so the item must be known to come from a list.
        if owner.part is None or not (owner.part in owner.least or owner.part in self.listed):
            return found
        return found if library.entries_named(node.attr) else step_into(found, owner.part, node.attr)

    # Control flow

    def _in_turn(self, first: Sketch, rest: Sequence[ast.expr]) -> Sketch:
        """Operands that are each evaluated only if those before them allow it."""
        most = first.most
        for operand in rest:
            with self.flow.branch(Sketch(most, first.least)) as assigned:
                most |= self.visit(operand).most
            for variable in assigned:  # What stops the operands after it marks it too.
                self.flow.assign(variable, OPAQUE)
        return Sketch(most, first.least)

    def visit_BoolOp(self, node: ast.BoolOp) -> Sketch:
        return self._in_turn(self.visit(node.values[0]), node.values[1:])

    def visit_Compare(self, node: ast.Compare) -> Sketch:
        return self._in_turn(derived(self.visit(node.left), self.visit(node.comparators[0])), node.comparators[1:])

    def visit_Assert(self, node: ast.Assert) -> None:
        self._in_turn(self.visit(node.test), [node.msg] if node.msg else [])

    def visit_IfExp(self, node: ast.IfExp) -> Sketch:
        test = self.visit(node.test)
        with self.flow.branch(test):
            then = self.visit(node.body)
        with self.flow.branch(test):
            chosen = then.either(self.visit(node.orelse))
        return chosen._replace(most=chosen.most | test.most, least=chosen.least | test.least)

    def visit_If(self, node: ast.If) -> None:
        test = self.visit(node.test)
        with self.flow.branch(test) as first:
            self.visit_all(node.body)
        with self.flow.branch(test) as second:
            self.visit_all(node.orelse)
        self.flow.mark([*first, *second], test)

    def visit_Break(self, node: ast.Break | ast.Continue) -> None:
        self.flow.escapes += 1

    visit_Continue = visit_Break

    def visit_For(self, node: ast.For | ast.While) -> None:
        head = self.visit(node.iter) if isinstance(node, ast.For) else Sketch()

        def visit_round() -> None:
            if isinstance(node, ast.For):
                self._assign(node.target, item_of(head))
                self.visit_all(node.body)
                return
            with self.flow.branch(self.visit(node.test)):
                self.visit_all(node.body)
                self.flow.escapes += 1  # Like a `break`, the test decides whether later rounds run.

        assigned, decided = self.flow.loop(head, visit_round)
        self.flow.mark(assigned, head)
        with self.flow.branch(Sketch(decided)):
            self.visit_all(node.orelse)

    visit_While = visit_For

    def visit_ListComp(self, node: _Comprehension) -> Sketch:
        first, parts = self.visit(node.generators[0].iter), list[Sketch]()
        elements = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]

        def visit_round() -> None:
            with ExitStack() as branches:
                for clause in node.generators:
                    iterable = first
                    if clause is not node.generators[0]:
                        branches.enter_context(self.flow.branch(iterable := self.visit(clause.iter)))
                    self._assign(clause.target, item_of(iterable))
                    parts.append(iterable)
                    for test in clause.ifs:
                        parts.append(self.visit(test))
                        branches.enter_context(self.flow.branch(parts[-1]))
                parts.extend(self.visit_all(elements))
            for variable in self.scopes.opened_by[node].variables.values():
                self.flow.variables.pop(variable, None)

        if isinstance(node, ast.GeneratorExp):
            with self.flow.later():
                self.flow.loop(first, visit_round)
            return OPAQUE
        for variable in self.flow.loop(first, visit_round)[0]:  # Assigned by `:=`, and marked by every clause.
            self.flow.assign(variable, OPAQUE)
        return Sketch(most_of(parts), first.least, each=parts[-1].least if isinstance(node, ast.ListComp) else NO_READS)

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def visit_Try(self, node: ast.Try) -> None:
        self.flow.catches = True
        handlers: list[Sequence[ast.AST]] = [[handler] for handler in node.handlers]
        for block in (node.body + node.orelse, *handlers, node.finalbody):
            with self.flow.branch(OPAQUE):
                self.visit_all(block)

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        self.visit_all([node.type])
        self._bind(node, OPAQUE)
        self.visit_all(node.body)

    def visit_Match(self, node: ast.Match) -> None:
        self.visit(node.subject)
        for case in node.cases:
            with self.flow.branch(OPAQUE):
                self.visit(case)

    # Calls

    def _named_tool(self, node: ast.AST) -> Sketch | None:
        """The callee, if `node` calls a tool by a name that the plan never assigns."""
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            variable = self.scopes.variables[node.func]
            if variable in self.tools and not variable.bindings:
                return Sketch(value=self.tools[variable])
        return None

    def visit_Call(self, node: ast.Call) -> Sketch:
        callee = self._named_tool(node) or self.visit(node.func)
        positional, keywords, spread = list[Sketch](), dict[str, Sketch](), list[Sketch]()
        for argument in node.args:
            (spread if spread or isinstance(argument, ast.Starred) else positional).append(self.visit(argument))
        for keyword in node.keywords:
            if keyword.arg:
                keywords[keyword.arg] = self.visit(keyword.value)
            else:
                spread.append(self.visit(keyword.value))
        listed = [*positional, *keywords.values()]
        most = most_of([callee, *listed, *spread])
        if not isinstance(tool := callee.value, ToolRef):
            self.calls.pop(node, None)
            return Sketch(most, callee.least | (NO_READS if spread else joined_by(callee.value, positional, listed)))
        flow, shared = self.flow, most_of(spread)

        def now(sketch: Sketch) -> Sketch:
            return sketch if flow.deferred else sketch._replace(most=flow.resolve(sketch.most))

        self.calls[node] = SketchedCall(
            node,
            tool.name,
            context=now(Sketch(flow.ceiling | callee.most, flow.floor | callee.least)),
            positional=[now(each._replace(most=each.most | shared)) for each in positional],
            keywords={name: now(each._replace(most=each.most | shared)) for name, each in keywords.items()},
            others=now(Sketch(shared)) if spread else None,
        )
        if tool.name in self.labelled and not self.labelled[tool.name].independent and (flow.acted or flow.deferred):
            most |= ANYTHING
        flow.may_call(tool.name, caught=flow.ceiling >= ANYTHING)
        flow.acted |= tool.has_effects
        if tool.name not in self.labelled:
            return OPAQUE
        return now(Sketch(most | {Read(tool.name)}, whole_of(listed) | {Read(tool.name)}, part=Read(tool.name)))


_VISITORS: dict[type, Callable[..., Sketch | None]] = {
    getattr(ast, name.removeprefix("visit_")): visit
    for name, visit in vars(_Forecast).items()
    if name.startswith("visit_") and name != "visit_all"
}
