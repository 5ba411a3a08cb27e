"""Applies the rules of `points_to.py` to each kind of syntax, and gathers what a region of code could write."""

import ast
from collections.abc import Callable, Iterable, Mapping

from bactrian.interpreter import library
from bactrian.interpreter.analysis.places import KEYS, Outside, Place, Region, Site, Write
from bactrian.interpreter.analysis.points_to import Arguments, Places, PointsTo
from bactrian.interpreter.analysis.resolve import (
    Scope,
    Scopes,
    Variable,
    defaults,
    evaluated_outside,
    parameters,
    run_with,
)
from bactrian.interpreter.host import Kept
from bactrian.interpreter.library.entry import Entry, Module
from bactrian.interpreter.library.operators import BINARY

_ALWAYS_NEW = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)
_THROWN = "thrown"


class WriteSets(PointsTo):
    def __init__(
        self,
        scopes: Scopes,
        predefined: Mapping[str, object],
        spend: Callable[[int], None],
        outside: Outside,
    ) -> None:
        super().__init__(scopes, predefined, spend, outside)
        self._routine = scopes.module.node
        self._idle = Site()
        self._has_slices = "slice" in predefined or any(isinstance(each, Kept) for each in predefined.values())
        self._bindings = {node for variable in set(scopes.variables.values()) for node in variable.bindings}
        self._new_bindings: set[ast.AST] = set()
        self.applications: dict[ast.AST, ast.AST] = {}
        """For each decorator, a node that stands for applying it."""
        self._owners: dict[Site, ast.AST] = {}
        self.grew = True
        while self.grew:
            self.grew = False
            self.consulted.clear()
            self.spend(30 * len(scopes.variables))
            self._children(scopes.module.node)
        for site, owner in self._owners.items():
            if variable := site.receiver:
                own = variable.scope.node is owner and not variable.scope.is_generator
                site.receiver_is_own = own and self._new_bindings.issuperset(variable.bindings)
        self._later_calls = self._sites_of_later_calls()

    def _sites_of_later_calls(self) -> set[Site]:
        """The sites that make a function or a generator which can be kept, and can call a tool when it runs."""
        callers = {
            node for node in self.scopes.opened_by if node in self.routines and self.routines[node].may_call_tool()
        }
        generators = {node for node in callers if self.scopes.opened_by[node].is_generator}
        makers = {site for site in filter(None, map(self.sites.get, callers)) if site.made in self.stored}
        return makers | {site for site in self.sites.values() if not generators.isdisjoint(site.callees)}

    def _leads_to_call(self, site: Site) -> bool:
        return bool(self._later_calls) and not self._later_calls.isdisjoint({site, *site.reached()})

    def site(self, node: ast.AST) -> Site:
        if node not in self.sites:
            site = self.sites[node] = Site(node)
            self.routines[self._routine].runs.add(site)
            self._owners[site] = self._routine
        return self.sites[node]

    def settled(self, node: ast.AST) -> Site:
        """The site of `node`, with its effects worked out."""
        site = self.sites.get(node, self._idle)
        if not (site.writes or site.receiver_writes or site.runs):
            return site
        direct = site.writes | site.receiver_writes
        site.writable = frozenset(place for place, _ in direct)
        site.effects = tuple(direct | site.indirect_writes())
        site.calls_tools = site.may_call_tool() or self._leads_to_call(site)
        self.spend(len(site.effects) + 10 * len(site.runs))
        return site

    def may_call_tool(self, node: ast.AST) -> bool:
        sites = map(self.sites.get, (node, self.applications.get(node, node)))
        return any(site and site.may_call_tool() for site in sites)

    def library_value(self, variable: Variable) -> object:
        """The function, class or module of the library that it holds, if it can hold nothing else; or None."""
        places = self.held[variable] - {self.frozen}
        meaning = next(iter(places)).meaning if len(places) == 1 else None
        return meaning if isinstance(meaning, (Entry, Module, type)) else None

    def may_change(self, node: ast.AST) -> bool:
        """Whether any part of the plan could change the value of this expression, at any depth."""
        is_method = isinstance(node, ast.Attribute) and node not in self.sites
        places = self._children(node) if is_method else self._visit(node)
        return any(place.written for place in self.reach(places))

    def region(
        self, nodes: Iterable[ast.AST], scope: Scope, spend: Callable[[int], object], *, escapes: bool
    ) -> Region:
        inside = [inner for node in nodes for inner in run_with(node)]
        inside += [self.applications[node] for node in inside if node in self.applications]
        spend(5 * len(inside))
        assigned = {self.scopes.variables[node] for node in self._bindings.intersection(inside)}
        variables = tuple((hops, each.index) for each in assigned if (hops := scope.hops_to(each.scope)) is not None)
        sites = [site for site in filter(None, map(self.sites.get, inside)) if site.acts or site in self._later_calls]
        # A function that an exception ends does not mark its own variables, and its closures can still read them.
        is_exposed = scope.routine.parent is not None and self._leads_to_call(self.routines[scope.routine.node])
        if not sites:
            return Region(variables, (), (), escapes, calls_tools=is_exposed)
        receivers: dict[tuple[Variable, str | None], set[Write]] = {}
        together = Site()
        for site in sites:
            together.writes |= site.writes
            together.runs |= site.runs
            together.callees |= site.callees
            for write in site.receiver_writes:
                if site.receiver is None or site.receiver in assigned or site.receiver.shared:
                    together.writes.add(write)
                else:
                    receivers.setdefault((site.receiver, write[1]), set()).add(write)
        return Region(
            variables,
            tuple(
                (scope.hops_to(variable.scope) or 0, variable.index, key, tuple(writes))
                for (variable, key), writes in receivers.items()
            ),
            tuple(together.writes | together.indirect_writes()),
            escapes,
            is_exposed or together.may_call_tool() or self._leads_to_call(Site(runs=set(sites))),
        )

    def _children(self, node: ast.AST) -> Places:
        found: Places = set()
        for child in evaluated_outside(node):
            found |= self._visit(child)
        return found

    def _visit(self, node: ast.AST) -> Places:
        """Note what `node` does, and return the places of its value. The caller must not change that set."""
        visit = _VISITORS.get(type(node), WriteSets._children)
        return visit(self, node) or set()

    def _bind(self, node: ast.AST, values: Places) -> None:
        if variable := self.scopes.variables.get(node):
            self.hold(variable, values)
            if variable.shared:
                self.write(self.site(node).writes, [self.shared[variable]])

    def _writes_through(self, site: Site, receiver: ast.expr) -> set[Write]:
        if not isinstance(receiver, ast.Name):
            return site.writes
        site.receiver = self.scopes.variables[receiver]
        return site.receiver_writes

    def _assign(self, target: ast.expr, values: Places) -> None:
        if isinstance(target, ast.Name):
            self._bind(target, values)
            return
        site = self.site(target)
        if isinstance(target, ast.Tuple | ast.List):
            items = self.iterate(site, values)
            fixed = not any(isinstance(element, ast.Starred) for element in target.elts)
            for index, element in enumerate(target.elts):
                self._assign(element, self.parts(values, index) if fixed else items)
        elif isinstance(target, ast.Starred):
            self.store([site.made], None, values)
            self._assign(target.value, {site.made})
        elif isinstance(target, ast.Subscript | ast.Attribute):
            containers, key = self._visit(target.value), _key(target)
            key = key if isinstance(key, str) else None
            self.write(self._writes_through(site, target.value), containers, key)
            self.store(containers, key, values)
            if isinstance(target, ast.Subscript):
                self.store(containers, KEYS, self._visit(target.slice))
                if isinstance(target.slice, ast.Slice):
                    self.store(containers, None, self.iterate(site, values))

    def visit_Name(self, node: ast.Name) -> Places:
        return self.held_by(self.scopes.variables[node])

    def visit_Constant(self, node: ast.Constant) -> None:
        return None

    def visit_JoinedStr(self, node: ast.JoinedStr) -> None:
        self._children(node)

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        if node.value is None:
            return
        values = self._visit(node.value)
        for target in targets:
            self._assign(target, values)
        if isinstance(node.value, _ALWAYS_NEW) or self._copies(node.value):
            self._new_bindings.update(targets)

    visit_AnnAssign = visit_Assign

    def _copies(self, node: ast.expr) -> bool:
        if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
            return False
        return node.func.id in ("dict", "list", "set", "sorted") and not self.scopes.variables[node.func].bindings

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Places:
        values = self._visit(node.value)
        self._bind(node.target, values)
        return values

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        site, current, operand = self.site(node), self._visit(node.target), self._visit(node.value)
        if may_change_operand(node):
            self.write(self._writes_through(site, node.target), current)
            self.store(current, None, self.reach(self.iterate(site, operand)))
        self._assign(node.target, current | self._operate(site, node.op, current, operand))
        self._new_bindings.add(node.target)

    def visit_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            self._assign(target, set())

    def visit_BinOp(self, node: ast.BinOp) -> Places:
        return self._operate(self.site(node), node.op, self._visit(node.left), self._visit(node.right))

    def _operate(self, site: Site, operator: ast.operator, left: Places, right: Places) -> Places:
        if not (left or right) or type(operator) not in BINARY:
            return set()
        self.store([site.made], None, self.iterate(site, left | right))
        self.flow(site.made.factories, set().union(*(place.factories for place in left | right)))
        return {site.made}

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Places:
        self._visit(node.operand)
        return {self.site(node).made}

    def visit_Compare(self, node: ast.Compare) -> None:
        self._visit(node.left)
        for operator, operand in zip(node.ops, node.comparators, strict=True):
            places = self._visit(operand)
            if isinstance(operator, ast.In | ast.NotIn):
                self.iterate(self.site(node), places)

    def visit_IfExp(self, node: ast.IfExp) -> Places:
        self._visit(node.test)
        return self._visit(node.body) | self._visit(node.orelse)

    def visit_Starred(self, node: ast.Starred) -> Places:
        return self.iterate(self.site(node), self._visit(node.value))

    def visit_List(self, node: ast.List | ast.Set | ast.Tuple) -> Places:
        made = self.site(node).made
        fixed = isinstance(node, ast.Tuple) and not any(isinstance(element, ast.Starred) for element in node.elts)
        for index, element in enumerate(node.elts):
            self.store([made], index if fixed else None, self._visit(element))
        return {made}

    visit_Set = visit_Tuple = visit_List

    def visit_Dict(self, node: ast.Dict) -> Places:
        made = self.site(node).made
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                self.store([made], None, self.parts(self._visit(value)))
            else:
                name = key.value if isinstance(key, ast.Constant) and isinstance(key.value, str) else None
                self.store([made], KEYS, self._visit(key))
                self.store([made], name, self._visit(value))
        return {made}

    def visit_Subscript(self, node: ast.Subscript) -> Places:
        site, containers, keys, key = self.site(node), self._visit(node.value), self._visit(node.slice), _key(node)
        for container in list(containers):
            if container.factories:
                site.inserts = True
                self.write(site.writes, [container])
                self.store([container], KEYS, keys)
                self.store([container], None, self.call(site, set(container.factories), Arguments()))
        found = self.parts(containers, key, with_keys=False)
        if isinstance(node.slice, ast.Slice) or (key is None and self._has_slices):
            self.store([site.made], None, found)
            return {site.made} if isinstance(node.slice, ast.Slice) else found | {site.made}
        return found

    def visit_Attribute(self, node: ast.Attribute) -> Places:
        return self._attribute(self.site(node).inner, self._visit(node.value), node.attr)

    def _attribute(self, method: Place, owners: Places, name: str) -> Places:
        found, receivers = self.members(owners, name)
        if not library.entries_named(name):
            return found
        method.meaning = name
        self.store([method], None, receivers)
        return found | {method}

    def visit_Call(self, node: ast.Call) -> Places:
        site, arguments = self.site(node), Arguments()
        for argument in node.args:
            arguments.spread |= isinstance(argument, ast.Starred)
            if arguments.spread:
                arguments.anywhere |= self._visit(argument)
            else:
                arguments.positional.append(self._visit(argument))
        for keyword in node.keywords:
            if keyword.arg is None:
                arguments.anywhere |= self.parts(self._visit(keyword.value))
            else:
                arguments.keywords[keyword.arg] = self._visit(keyword.value)
        match node:
            case ast.Call(func=ast.Attribute(value=owner, attr=name)):
                owners = self._visit(owner)
                callees, receivers = self.members(owners, name)
                result = self.call(site, callees, arguments)
                if receivers or not owners:
                    result |= self.call_method(site, receivers, name, arguments, self._writes_through(site, owner))
                return result
            case ast.Call(func=ast.Name(id="getattr"), args=[_, ast.Constant(value=str(name)) as text, *_]):
                found = self._attribute(self.site(text).inner, arguments.at(0), name)
                return found | self.call(site, set(self._visit(node.func)), arguments)
        return self.call(site, set(self._visit(node.func)), arguments)

    def _within(self, node: ast.AST, visit: Callable[[], object]) -> None:
        outer, self._routine = self._routine, self.scopes.opened_by[node].routine.node
        visit()
        self._routine = outer

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.Lambda) -> Places:
        site, signature = self.site(node), node.args
        site.made.meaning = node
        if self.scopes.opened_by[node].is_generator:
            self.make_lazy(site.inner, self.routines[node])
        optional = defaults(signature)
        for parameter in parameters(signature):
            variable = self.scopes.variables[parameter]
            if parameter in optional:
                self.hold(variable, self._visit(optional[parameter]))
            elif parameter is signature.vararg or parameter is signature.kwarg:
                self.hold(variable, {self.site(parameter).made})
        if isinstance(node, ast.Lambda):
            self._within(node, lambda: self.hold(node, self._visit(node.body)))
        else:
            decorated = {site.made}
            for decorator in reversed(node.decorator_list):
                # A site of its own, because the decorator's node may be a call that has one.
                applied = self.site(self.applications.setdefault(decorator, ast.copy_location(ast.Pass(), decorator)))
                decorated = self.call(applied, set(self._visit(decorator)), Arguments([decorated]))
            self._bind(node, decorated)
            self._within(node, lambda: [self._visit(statement) for statement in node.body])
        return {site.made}

    visit_Lambda = visit_FunctionDef

    def visit_Return(self, node: ast.Return) -> None:
        self.hold(self._routine, self._children(node))

    def visit_Yield(self, node: ast.Yield | ast.YieldFrom) -> None:
        values = self._children(node)
        if isinstance(node, ast.YieldFrom):
            values = self.iterate(self.site(node), values)
        self.store([self.sites[self._routine].inner], None, values)

    visit_YieldFrom = visit_Yield

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp) -> Places:
        made, first = self.site(node).made, self._visit(node.generators[0].iter)
        if isinstance(node, ast.GeneratorExp):
            self.make_lazy(made, self.routines[node])

        def inside() -> None:
            for clause in node.generators:
                iterables = first if clause is node.generators[0] else self._visit(clause.iter)
                self._assign(clause.target, self.iterate(self.site(clause), iterables))
                for test in clause.ifs:
                    self._visit(test)
            if isinstance(node, ast.DictComp):
                self.store([made], KEYS, self._visit(node.key))
            self.store([made], None, self._visit(node.value if isinstance(node, ast.DictComp) else node.elt))

        self._within(node, inside)
        return {made}

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def visit_For(self, node: ast.For) -> None:
        self._assign(node.target, self.iterate(self.site(node), self._visit(node.iter)))
        for statement in node.body + node.orelse:
            self._visit(statement)

    def visit_Raise(self, node: ast.Raise) -> None:
        self.hold(_THROWN, self._children(node))

    visit_Assert = visit_Raise

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        made = self.site(node).made
        self.store([made], None, self.held_by(_THROWN))
        self._bind(node, self.held_by(_THROWN) | {made})
        self._children(node)

    def visit_Match(self, node: ast.Match) -> None:
        captured = self.reach(self._visit(node.subject))
        for case in node.cases:
            for pattern in ast.walk(case.pattern):
                if isinstance(pattern, ast.MatchStar | ast.MatchMapping):
                    self.store([self.site(pattern).made], None, captured)
                    self._bind(pattern, {self.site(pattern).made})
                elif isinstance(pattern, ast.MatchAs):
                    self._bind(pattern, captured)
            self._children(case)

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._children(node)
        self.site(node).made.meaning = node
        self._bind(node, {self.site(node).made})

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            self._bind(alias, {self.known(library.imported(node, alias))})

    visit_ImportFrom = visit_Import


_VISITORS: dict[type, Callable[..., Places | None]] = {
    getattr(ast, name.removeprefix("visit_")): visit
    for name, visit in vars(WriteSets).items()
    if name.startswith("visit_")
}


def may_change_operand(node: ast.AugAssign) -> bool:
    """False for `x += 1` and the like, which no container accepts."""
    number = isinstance(node.value, ast.Constant) and isinstance(node.value.value, int | float)
    return not number or isinstance(node.op, ast.Mult)


def _key(node: ast.Subscript | ast.Attribute) -> str | int | None:
    if isinstance(node, ast.Attribute):
        return node.attr
    key = node.slice.value if isinstance(node.slice, ast.Constant) else None
    return key if isinstance(key, str | int) else None
