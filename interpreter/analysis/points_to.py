"""Finds out, before a plan runs, which places each of its nodes could write.

This is a points-to analysis. Every expression is given the set of places that its value may belong to, without
regard to the order of statements, and the plan is gone over until no set grows. The sets must be wide enough
for the branches that do not run. They are not taken on trust: a write or a call that happens but was not
foreseen stops the run (INVARIANT foreseen, in the monitor).
"""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from bactrian.interpreter import library
from bactrian.interpreter.analysis.places import KEYS, Key, Outside, Place, Site, Write
from bactrian.interpreter.analysis.resolve import Scopes, Variable, parameters
from bactrian.interpreter.host import Kept, ToolRef
from bactrian.interpreter.library.entry import Entry, Method, Module, Result, Shares
from bactrian.interpreter.values.mappings import DefaultDict

Places = set[Place]

_UNKNOWN = Entry("", object, Result.PART)
_CLASS = Entry("", object, Result.NEW)


@dataclass(slots=True)
class Arguments:
    positional: list[Places] = field(default_factory=list)
    keywords: dict[str, Places] = field(default_factory=dict)
    anywhere: Places = field(default_factory=set)
    """Spread with `*` or `**`, or chosen by a library function, so they may land on any parameter."""
    spread: bool = False
    """There may be more positional arguments than those listed."""

    def at(self, position: int | str) -> Places:
        if isinstance(position, str):
            return self.keywords.get(position, set()) | self.anywhere
        return self.anywhere.union(*self.positional[position : position + 1])

    def all(self) -> Places:
        return self.anywhere.union(*self.positional, *self.keywords.values())


class PointsTo:
    """The facts found so far, and the rules for calls. `write_sets.py` applies them to the syntax."""

    def __init__(
        self,
        scopes: Scopes,
        predefined: Mapping[str, object],
        spend: Callable[[int], None],
        outside: Outside,
    ) -> None:
        self.scopes = scopes
        self.spend = spend
        self.sites: dict[ast.AST, Site] = {}
        self.routines: defaultdict[ast.AST, Site] = defaultdict(Site)
        self.held: defaultdict[object, Places] = defaultdict(set)
        """By variable, and by function for what it returns."""
        self.shared: defaultdict[Variable, Place] = defaultdict(Place)
        self.outside = outside
        self.frozen = Place(_UNKNOWN)
        """Stands for every value that cannot change, some of which can be called."""
        self.consulted: set[object] = set()
        """What this pass has read. Only if one of these grows afterwards is another pass needed."""
        self.grew = False
        self.stored: Places = set()
        """All that a variable or an object may hold."""
        self._advanced: Places = set()
        self._known: dict[int, Place] = {}
        self._calling: set[tuple[Site, Place]] = set()
        for name, variable in scopes.module.variables.items():
            if name in predefined:
                self.held[variable].add(place := self.known(predefined[name]))
                if isinstance(kept := predefined[name], Kept) and kept.has_factory:
                    place.factories.add(self.frozen)
                if isinstance(kept, Kept) and isinstance(kept.value, Entry | Module | type):
                    self.held[variable].add(self.known(kept.value))

    def known(self, value: object) -> Place:
        """The place of a value that the host or the library supplies."""
        if isinstance(value, Method):
            value = _UNKNOWN
        if id(value) not in self._known:
            place = self._known[id(value)] = Place(value)
            if not isinstance(value, Entry | Module | ToolRef | type):
                place.meaning, place.parts[None] = _UNKNOWN, {place}
        return self._known[id(value)]

    def held_by(self, holder: object) -> Places:
        """What a variable may hold, or a function return."""
        self.consulted.add(holder)
        return self.held[holder]

    def hold(self, holder: object, values: Places) -> None:
        self.flow(self.held[holder], values, stale=holder in self.consulted)

    def flow(self, target: Places, source: Places, *, stale: bool = True) -> None:
        if not source <= target:
            target |= source
            self.grew |= stale or not self._advanced.isdisjoint(source)
            self.stored |= source
            self._advanced -= source

    def store(self, containers: Iterable[Place], key: Key, values: Places) -> None:
        for container in containers:
            if container is not self.frozen and values:
                self.flow(container.parts.setdefault(key, set()), values, stale=container in self.consulted)

    def parts(self, containers: Places, key: Key = None, *, with_keys: bool = True) -> Places:
        found: Places = set()
        self.consulted.update(containers)
        for container in containers:
            for name, places in container.parts.items():
                if with_keys if name is KEYS else key is None or name is None or name == key:
                    found |= places
        self.spend(len(containers) + len(found))
        return found

    def reach(self, roots: Places) -> Places:
        found, newest = set(roots), roots
        while newest := self.parts(newest) - found:
            found |= newest
        return found

    def write(self, writes: set[Write], places: Iterable[Place], key: str | None = None) -> None:
        for place in places:
            if place is not self.frozen:
                place.written = True
                writes.add((place, key))

    def iterate(self, site: Site, iterables: Places) -> Places:
        for place in iterables:
            if place.runs is None:
                continue
            site.runs.add(place.runs)
            if place in self.stored:
                site.advances.discard(place)
                self.write(site.writes, [place])
            else:
                site.advances.add(place)
                self._advanced.add(place)
        return self.parts(iterables)

    def make_lazy(self, place: Place, runs: Site) -> None:
        self.grew |= place.runs is None
        place.runs = runs

    def members(self, owners: Places, name: str) -> tuple[Places, Places]:
        """What `owner.name` may be, apart from methods, and the owners that may have a method of that name."""
        found, receivers = self.parts(owners, name, with_keys=False), set()
        for owner in owners:
            if not isinstance(owner.meaning, Module | type):
                receivers.add(owner)
                continue
            try:
                found.add(self.known(library.attribute(owner.meaning, name)))
            except AttributeError:
                continue
        return found, receivers

    def call(self, site: Site, callees: Places, arguments: Arguments) -> Places:
        result: Places = set()
        for callee in callees:
            # A function that is handed itself, as in `map(map, ...)`, adds nothing the second time.
            if (site, callee) not in self._calling:
                self._calling.add((site, callee))
                result |= self._call(site, callee, arguments)
                self._calling.remove((site, callee))
        return result

    def _call(self, site: Site, callee: Place, arguments: Arguments) -> Places:
        match callee.meaning:
            case ast.FunctionDef() | ast.Lambda() as function:
                return self._call_function(site, function, arguments)
            case ToolRef() as tool:
                site.callees.add(tool)
                self.write(site.writes, [self.outside.world] if tool.has_effects and not tool.is_confined else [])
                self.write(site.writes, [self.outside.storage[name] for name in tool.storage])
                self.write(site.writes, [self.outside.progress] if tool.ends_plan else [])
                self.store([site.made, site.inner], None, {site.inner})
                if tool.calls_back:
                    given = self.reach(arguments.all())
                    functions = {each for each in given if isinstance(each.meaning, ast.FunctionDef)}
                    self.call(site, functions, Arguments(anywhere={site.inner}))
                return {site.made}
            case str(name):
                return self.call_method(site, self.parts({callee}), name, arguments, site.writes)
            case Entry() as entry:
                return self.apply(site, entry, arguments, site.writes)
            case ast.ClassDef():
                return self.apply(site, _CLASS, arguments, site.writes)
            case type() as cls:
                if cls is DefaultDict:
                    self.flow(site.made.factories, arguments.at(0))
                return self.apply(site, library.constructor(cls) or _CLASS, arguments, site.writes)
        return set()

    def _call_function(self, site: Site, function: ast.FunctionDef | ast.Lambda, arguments: Arguments) -> Places:
        site.callees.add(function)
        signature = function.args
        positions = {parameter: index for index, parameter in enumerate(signature.posonlyargs + signature.args)}
        for parameter in parameters(signature):
            if parameter is signature.vararg or parameter is signature.kwarg:
                self.store([self.sites[parameter].made], None, arguments.all())
            else:
                given = arguments.at(parameter.arg) | arguments.at(positions.get(parameter, parameter.arg))
                self.hold(self.scopes.variables[parameter], given)
        if self.scopes.opened_by[function].is_generator:
            return {self.sites[function].inner}
        site.runs.add(self.routines[function])
        return self.held_by(function)

    def call_method(self, site: Site, receivers: Places, name: str, arguments: Arguments, writes: set[Write]) -> Places:
        bound = Arguments([receivers, *arguments.positional], arguments.keywords, arguments.anywhere, arguments.spread)
        kinds = {
            (entry.result, entry.shares, entry.mutates, entry.keeps, entry.calls): entry
            for entry in library.entries_named(name)
        }
        result: Places = set()
        for entry in kinds.values():
            result |= self.apply(site, entry, bound, writes, receivers)
        return result

    def apply(
        self, site: Site, entry: Entry, arguments: Arguments, writes: set[Write], receivers: Places | None = None
    ) -> Places:
        """What a library function may do, going by its row alone."""
        given, single = arguments.all(), len(arguments.positional) == 1 and not arguments.spread
        by_key = entry.shares is Shares.LOOKUP
        others = arguments.anywhere.union(*arguments.positional[1 + by_key :], *arguments.keywords.values())
        picks = by_key or entry.shares is Shares.PICK or (entry.shares is Shares.CHOICE and single)
        picked = self.parts(arguments.at(0), with_keys=not by_key) | others if picks else set()
        pool = self.reach(picked if picks else self.parts(given) if entry.shares is Shares.ITEMS else given)
        if entry.shares is Shares.CONTENTS:
            pool = self.reach(self.parts(given).union(arguments.anywhere, *arguments.keywords.values()))
        self.iterate(site, pool | given)
        if entry.prints:
            self.write(site.writes, [self.outside.output])
        if callbacks := Places().union(*map(arguments.at, entry.calls)):
            pool |= self.reach(self.call(site, callbacks, Arguments(anywhere=pool | self.parts({site.made}))))
        if entry.mutates:
            receivers = arguments.at(0) if receivers is None else receivers
            self.write(writes, receivers)
            self.store(receivers, None, others if entry.keeps else self.reach(others))
            self.store(receivers, KEYS, arguments.at(1) if by_key else set())
        if entry.result is Result.FROZEN and not entry.calls:
            return {self.frozen}
        if entry.shares is Shares.NOTHING:
            return {site.made}
        self.store([site.made, site.inner], None, pool | {site.inner})
        if factories := Places().union(*[source.factories for source in pool]):
            self.flow(site.made.factories, factories)
            self.flow(site.inner.factories, factories)
        if entry.result is Result.LAZY:
            self.make_lazy(site.made, site)
        if entry.nests:
            self.make_lazy(site.inner, site)
            self.write(site.writes, [site.made, site.inner])
        if entry.result is Result.FROZEN:
            return {self.frozen}
        if entry.result is Result.PART:
            return (picked if picks else pool) | {site.made, site.inner, self.frozen}
        return {site.made} | ({place for place in given if place.runs} if entry.shares is Shares.ITERATOR else set())
