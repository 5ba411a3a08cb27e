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
from bactrian.interpreter.memory import LARGE, SHORT, WORD
from bactrian.interpreter.monitor.calls import SUMMARIES, Rule, call, entry_of, rule_for
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.monitor.inlining.writer import UNKNOWN, Local, Writer, writes
from bactrian.interpreter.monitor.native_calls import (
    FIXED_SIZE,
    NO_KEYWORDS,
    Keywords,
    native_call,
    run_entry,
    take_result,
)
from bactrian.interpreter.monitor.reads import get_attribute

Named = Mapping[str, Local]
_NONE_NAMED: Named = {}
_FEW = 32
_SIMPLE = FIXED_SIZE | {str}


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
    """What does the entry's work on small operands. None if its rule would do more than join their labels."""
    finer, constants = SUMMARIES.get(entry.name), [each.constant for each in operands if each.constant is not UNKNOWN]
    if entry.mutates or entry.prints or entry.result is Result.LAZY or (finer and not finer.only_for_labels):
        return None
    if (finer and finer.keywords and len(operands) > 2) or (
        entry.calls and any(isinstance(each, type | Entry) for each in constants)
    ):
        return None
    if entry.cost and not all(type(each) is str and len(each) < LARGE for each in constants):
        return lambda *positional, **keywords: run_entry(m, entry, positional, keywords)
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
    operands, takes_numbers = [*given, *named.values()], not any(entry.cost for entry in entries)
    is_unread = bool(given) and all(entry.reads in (Reads.TYPE, Reads.OUTLINE) for entry in entries)
    for at, operand in enumerate(operands):
        if operand.constant is UNKNOWN:
            value, is_small = operand.value, w.name(_is_small(w.m, takes_numbers, is_unread and not at))
            other = f"{w.is_of(operand, FIXED_SIZE)} or {is_small}({value})"
            tests.append(f"(len({value}) < {LARGE} if type({value}) is str else {other})")
    keywords = f"**{{{', '.join(f'{name}: {each.value}' for name, each in named.items())}}}" if named else ""
    w.attempt(site, operands, tests, f"{function}({''.join(f'{each.value}, ' for each in given)}{keywords})", result)
    value, w.steps = result.value, w.steps + 16
    is_small = (
        f"len({value}) < {SHORT} if type({value}) is str else {w.is_of(result, FIXED_SIZE)} or {w.is_number(result)}"
    )
    w.line(f" if not ({is_small}): {w.name(take_result)}(m, {w.name(site)}, {value})")


def _is_small(m: Monitor, takes_numbers: bool, is_unread: bool) -> Callable[[Any], bool]:
    """The test for an operand that is neither text nor of a fixed size."""
    notes = m.heap.notes

    def is_small(target: Any) -> bool:
        if type(target) is int:
            return takes_numbers and -WORD < target < WORD
        if id(target) in notes or type(target) not in (list, tuple, dict):
            return False
        if is_unread or type(target) is dict or len(target) > _FEW:
            return is_unread
        for item in target:
            if len(item) >= LARGE if type(item) is str else type(item) not in FIXED_SIZE:
                return False
        m.meter.fuel -= 2 * len(target)
        return True

    return is_small


def _method_call(w: Writer, site: Site, node: ast.Call, receiver: Local, name: str) -> Local:
    """As `reads.method_call`, with a table by type for each way to call the method."""
    entries, kind, bound = library.methods_named(name), f"type({receiver.value})", w.local().value
    if receiver.constant is not UNKNOWN and type(receiver.constant) in entries:
        given, named = _arguments(w, node)
        return applied(w, site, entries[type(receiver.constant)], [receiver, *given], named)
    is_known = f"{kind} in {w.name(entries)} and (not guarded or {receiver.label} is CLEAN)"
    w.line(f"{bound} = None if {is_known} else {w.name(get_attribute)}(m, {receiver}, {w.name(name)})")
    (given, named), result = _arguments(w, node), w.local()
    operands, keyword = [receiver, *given], "if"
    functions = {cls: _function(w.m, entries[cls], [*operands, *named.values()]) for cls in entries.keys() & _SIMPLE}
    if functions := {cls: function for cls, function in functions.items() if function}:
        tests = [f"(function := {w.name(functions)}.get({kind}))"]
        _attempt(w, site, [entries[cls] for cls in functions], tests, "function", operands, named, result)
        keyword = "elif"
    rule = f"{w.name(partial(_call_method, w.m, site, entries))}({bound}, {_listed(w, operands, named)})"
    if summaries := {} if named else _summaries(w.m, site, entries, len(operands)):
        # With a clean receiver, a summary is not a branch on anything.
        w.line(f"{keyword} {receiver.label} is CLEAN and (function := {w.name(summaries)}.get({kind})):")
        declined = _calling(w, native_call, site, f"{w.name(entries)}[{kind}]", _listed(w, operands, named))
        w.line(f" {result} = function({', '.join(map(str, operands))}) or {declined}")
    w.line(f"{'else: ' if functions or summaries else ''}{result} = {rule}")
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
