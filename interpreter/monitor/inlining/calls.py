"""Inlines calls. What is done on the spot follows from an entry's row alone, so it holds for the whole library."""

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from bactrian.interpreter import library
from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.labels import CLEAN
from bactrian.interpreter.library.entry import Entry, Module, Reads, Result
from bactrian.interpreter.memory import FEW, FIXED_SIZE, LARGE, SHORT
from bactrian.interpreter.monitor.calls import SUMMARIES, Rule, call, call_function, entry_of, rule_for
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.monitor.inlining.writer import UNKNOWN, Local, Writer, writes
from bactrian.interpreter.monitor.native_calls import NO_KEYWORDS, Keywords, native_call, take_result
from bactrian.interpreter.monitor.reads import get_attribute
from bactrian.interpreter.objects import Function

Named = Mapping[str, Local]
_NONE_NAMED: Named = {}
KEYS = frozenset({int, str})
_TEXT = frozenset({str})
_GET = library.METHODS[dict]["get"]
_SIMPLE = FIXED_SIZE | {str}
_CONTAINERS = frozenset({dict, list, tuple})
_SPLITTERS = {entry for entry in library.METHODS[str].values() if entry.result is Result.NEW}
"""They give a list of pieces of their text."""


@writes(ast.Call)
def _call(w: Writer, node: ast.Call) -> Local | None:
    if any(isinstance(each, ast.Starred) for each in node.args) or not all(each.arg for each in node.keywords):
        return None
    site, outer = w.compiled.site(node), w.blame
    if isinstance(node.func, ast.Attribute) and not _is_namespace(w, node.func.value):
        return _method_call(w, site, node, w.expression(node.func.value), node.func.attr)
    w.blame = outer if isinstance(node.func, ast.Attribute) else node
    callee, (given, named) = w.expression(node.func), _arguments(w, node)
    rule = f"{w.name(call)}(m, {w.name(site)}, {callee}, {_listed(w, given, named)})"
    if entry := entry_of(w.m, callee.guess):
        is_expected = f"{callee.value} is {w.name(callee.guess)} and {callee.label} is CLEAN"
        result = applied(w, site, entry, given, named, (is_expected, rule) if callee.constant is UNKNOWN else None)
    elif site.callees:
        quick = f"{w.name(call_function)}(m, {w.name(site)}, {callee.value}, {_listed(w, given, named)})"
        result = w.assigned(
            f"{quick} if type({callee.value}) is {w.name(Function)} and {callee.label} is CLEAN else {rule}"
        )
    else:
        result = w.assigned(rule)
    w.blame = outer
    return result


def _is_namespace(w: Writer, node: ast.expr) -> bool:
    if isinstance(node, ast.Attribute):
        return _is_namespace(w, node.value)
    read = w.compiled.reads.get(node)
    return isinstance(getattr(read, "guess", read and read[0]), Module | type)


def _arguments(w: Writer, node: ast.Call) -> tuple[list[Local], Named]:
    given = [*map(w.expression, node.args)]
    return given, {w.name(each.arg): w.expression(each.value) for each in node.keywords}


def _listed(w: Writer, given: Sequence[Local], named: Named) -> str:
    keywords = f"{{{', '.join(f'{name}: {each}' for name, each in named.items())}}}" if named else w.name(NO_KEYWORDS)
    return f"({''.join(f'{each}, ' for each in given)}), {keywords}"


def by_rule(w: Writer, site: Site, entry: Entry, given: Sequence[Local], named: Named = _NONE_NAMED) -> str:
    """The source of a call through the monitor."""
    return _calling(w, rule_for(entry), site, w.name(entry), _listed(w, given, named))


def _calling(w: Writer, rule: Rule, site: Site, entry: str, arguments: str) -> str:
    return f"{w.name(rule)}(m, {w.name(site)}, {entry}, {arguments}, CLEAN, {w.name(call)})"


def applied(
    w: Writer,
    site: Site,
    entry: Entry,
    given: Sequence[Local],
    named: Named = _NONE_NAMED,
    unless: tuple[str, str] | None = None,
) -> Local:
    """`unless` has the test that this entry is the one being called, and the call to make if it is not."""
    rule, function = by_rule(w, site, entry, given, named), _function(w.m, entry, [*given, *named.values()])
    rule = f"{rule} if {unless[0]} else {unless[1]}" if unless else rule
    if function is None:
        return w.assigned(rule)
    result = w.local()
    _attempt(w, site, [entry], [unless[0]] if unless else [], w.name(function), given, named, result)
    w.line(f"else: {result} = {rule}")
    return result


def _function(m: Monitor, entry: Entry, operands: Sequence[Local]) -> Callable[..., Any] | None:
    """What does the entry's work on small operands. None if its rule would do more than pass labels on."""
    constants = [each.constant for each in operands if each.constant is not UNKNOWN]
    calls_back = entry.calls and any(isinstance(each, type | Entry) for each in constants)
    if entry.mutates or entry.prints or entry.result is Result.LAZY or calls_back:
        return None
    if entry.cost and not all(type(each) is str and len(each) < LARGE for each in constants):
        return lambda *positional, **keywords: m.memory.run(entry, positional, keywords)
    return entry.run  # Short text cannot ask for much, so its cost need not be worked out.


def _attempt(
    w: Writer,
    site: Site,
    entries: Sequence[Entry],
    tests: list[str],
    function: str,
    given: Sequence[Local],
    named: Named,
    result: Local,
) -> None:
    """A summary is finer than the general rule only about labels, so with none there is no need of it."""
    operands, takes_numbers = [*given, *named.values()], not any(entry.cost for entry in entries)
    for at, operand in enumerate(operands):
        test = small(w, operand, takes_numbers=takes_numbers)
        if given and not at and all(entry.reads in (Reads.TYPE, Reads.OUTLINE) for entry in entries):
            test = f"({w.is_of(operand, _CONTAINERS)} and id({operand.value}) not in notes or {test})"
        tests.append(test)
    keywords = f"**{{{', '.join(f'{name}: {each.value}' for name, each in named.items())}}}" if named else ""
    work, value = f"{function}({''.join(f'{each.value}, ' for each in given)}{keywords})", result.value
    w.attempt(site, operands, tests, work, result, if_clean=any(entry.name in SUMMARIES for entry in entries))
    w.steps += 16
    is_counted = f"{w.is_of(result, FIXED_SIZE)} or {w.is_number(result)}"
    if given and not (_SPLITTERS.isdisjoint(entries) or site.made.written):
        w.line(f" if type({given[0].value}) is str: meter.fuel -= 8 * len({value}) + len({given[0].value}) // 2")
        is_counted = f"type({given[0].value}) is str"
    take = f"{w.name(take_result)}(m, {w.name(site)}, {value})"
    w.line(f" if not (len({value}) < {SHORT} if type({value}) is str else {is_counted}): {take}")
    w.line(f" elif type({value}) is str and {w.is_uncounted(result)}: {w.counting(result)}")


def small(w: Writer, operand: Local, *, takes_numbers: bool = True) -> str:
    """The test that there is no label inside an operand, and that working on it takes no time to speak of.

    A small number can ask for much of an entry that has a cost.
    """
    if operand.constant is not UNKNOWN:
        return "True"
    value, others = operand.value, [w.is_of(operand, FIXED_SIZE), f"{w.name(_is_flat)}(m, {operand.value})"]
    others.insert(1, w.is_number(operand) if takes_numbers else "False")
    return f"(len({value}) < {LARGE} if type({value}) is str else {' or '.join(others)})"


def _is_flat(m: Monitor, target: Any) -> bool:
    """Whether it is a list or a tuple of a few small items, with no note."""
    if (type(target) is not list and type(target) is not tuple) or len(target) > FEW or id(target) in m.heap.notes:
        return False
    m.meter.fuel -= 2 * len(target)
    if _TEXT.issuperset(map(type, target)):
        return sum(map(len, target)) < LARGE
    return FIXED_SIZE.issuperset(map(type, target))


def _method_call(w: Writer, site: Site, node: ast.Call, receiver: Local, name: str) -> Local:
    """As `reads.method_call`, with a table by type for each way to call the method."""
    entries, kind, bound = library.methods_named(name), f"type({receiver.value})", w.local().value
    if receiver.constant is not UNKNOWN and type(receiver.constant) in entries:
        given, named = _arguments(w, node)
        return applied(w, site, entries[type(receiver.constant)], [receiver, *given], named)
    look_up = f"{w.name(get_attribute)}(m, {receiver}, {w.name(name)})"
    w.line(f"if guarded and {receiver.label} is not CLEAN: m.guard({receiver.label})")
    w.line(f"{bound} = None if {kind} in {w.name(entries)} else {look_up}")
    (given, named), result = _arguments(w, node), w.local()
    operands, keyword = [receiver, *given], "if"
    functions = {cls: _function(w.m, entries[cls], [*operands, *named.values()]) for cls in entries.keys() & _SIMPLE}
    if functions := {cls: function for cls, function in functions.items() if function}:
        tests = [f"(function := {w.name(functions)}.get({kind}))"]
        _attempt(w, site, [entries[cls] for cls in functions], tests, "function", operands, named, result)
        keyword = "elif"
    if entries.get(dict) is _GET and len(given) in (1, 2) and not named:
        # The label of the default joins in only if that is used, so it must be clean.
        key, default = [*given, w.constant(None)][:2]
        tests = [f"{kind} is dict", w.is_of(key, KEYS), f"{default.label} is CLEAN"]
        work, held = f"{receiver.value}.get({key.value}, {default.value})", f"slot({receiver.value}, {key.value})"
        w.attempt(site, [receiver, key], tests, work, result, (receiver, held))
        keyword = "elif"
    rule = f"{w.name(partial(_call_method, w.m, site, entries))}({bound}, {_listed(w, operands, named)})"
    if summaries := {} if named or site.runs else _summaries(w.m, site, entries, len(operands)):
        # As `Summary.rule`. The context can stay as it is, since no plan code runs.
        with w.under(f"{keyword} function := {w.name(summaries)}.get({kind})"):
            w.line(f"found = function({', '.join(map(str, operands))})")
            concluded = f"m.conclude(m.context, {w.name(site)}, {receiver.label}, found)"
            w.line(f"if {receiver.label} is not CLEAN: found = {concluded}")
            declined = _calling(w, native_call, site, f"{w.name(entries)}[{kind}]", _listed(w, operands, named))
            w.line(f"{result} = found or {declined}")
    w.line(f"{'else: ' if keyword == 'elif' or summaries else ''}{result} = {rule}")
    return result


def _summaries(m: Monitor, site: Site, entries: Mapping[type, Entry], count: int) -> dict[type, Callable[..., Any]]:
    """For each type whose method has a summary that covers any arguments."""
    found = {cls: (entry, finer) for cls, entry in entries.items() if (finer := SUMMARIES.get(entry.name))}
    return {
        cls: partial(finer.summarise, m, site, entry)
        for cls, (entry, finer) in found.items()
        if len(finer.types) == 1 and issubclass(cls, finer.types[0]) and count in finer.counts
    }


def _call_method(
    m: Monitor,
    site: Site,
    entries: Mapping[type, Entry],
    bound: Operand | None,
    given: Sequence[Operand],
    named: Keywords,
) -> Operand:
    if bound:
        return call(m, site, bound, given[1:], named)
    entry = entries[type(given[0][0])]
    return rule_for(entry)(m, site, entry, given, named, CLEAN, call)
