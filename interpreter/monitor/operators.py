"""Operators, slices and f-strings. Those that can throw or look inside an operand are calls of the library."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.labels import CLEAN, Value, join, join_all
from bactrian.interpreter.library.entry import Entry
from bactrian.interpreter.library.operators import BINARY, FORMAT, IN_PLACE
from bactrian.interpreter.memory import LARGE, MUTABLE
from bactrian.interpreter.monitor.calls import call, rule_for
from bactrian.interpreter.monitor.control_flow import Monitor, raised
from bactrian.interpreter.monitor.native_calls import NO_KEYWORDS, native_call
from bactrian.interpreter.objects import Operation
from bactrian.interpreter.values.from_host import ATOMS


def operation(m: Monitor, site: Site, entry: Entry) -> Operation:
    rule = rule_for(entry)
    return lambda left, right: rule(m, site, entry, (left, right), NO_KEYWORDS, CLEAN, call)


def in_place(m: Monitor, site: Site, operator: type[ast.operator]) -> Operation:
    """`left += right` and the like. Gives the value to assign."""
    quietly = operation(m, replace(site, effects=()), BINARY[operator])
    anew, within = operation(m, site, BINARY[operator]), operation(m, site, IN_PLACE[operator])

    def run(left: Operand, right: Operand) -> Operand:
        target, reference = left
        if type(target) in ATOMS:
            if site.effects:
                m.taint(site.effects, reference)  # In another run it may be a list.
            return quietly(left, right)
        if not isinstance(target, MUTABLE):
            return anew(left, right)
        result = within(left, right)
        if result[0] is not target:
            return result
        # A list or a dictionary always stays the same object. For a set, the other operand's type decides that.
        return left if isinstance(target, list | dict) else raised(left, right[1])

    return run


def identical(left: Operand, right: Operand) -> Value:
    return left[0] is right[0], join(left[1], right[1])


def negated(answer: Operand) -> Value:
    """The opposite of True or False."""
    return not answer[0], answer[1]


def new_slice(bounds: Sequence[Operand]) -> Value:
    return slice(*[bound[0] for bound in bounds]), join_all([bound[1] for bound in bounds])


def formatted(m: Monitor, site: Site, value: Operand, conversion: int, spec: Operand) -> Operand:
    """One field of an f-string."""
    if m.backlog.unknown and m.backlog.unknown_among((value, spec)):
        return m.backlog.unknown  # To report a result is no reason to stop looking ahead.
    if type(value[0]) is str and conversion < 0 and spec == ("", CLEAN) and not (m.guards or site.effects):
        return value[0], value[1]
    return native_call(m, site, FORMAT, (value, (conversion, CLEAN), spec))


def concatenate(m: Monitor, parts: Sequence[Operand]) -> Operand:
    """An f-string, from parts that are each text."""
    if m.backlog.unknown and m.backlog.unknown_among(parts):
        return m.backlog.unknown
    pieces, label, size = [], CLEAN, 48
    for piece, own in parts:
        pieces.append(piece)
        size += len(piece)
        if own is not CLEAN and own is not label:
            label = join(label, own)
    if size >= LARGE:
        m.memory.reserve(size if all(map(str.isascii, pieces)) else 4 * size)
    m.memory.hold(text := "".join(pieces), text.__sizeof__())
    return text, label
