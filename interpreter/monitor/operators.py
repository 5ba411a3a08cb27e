"""Operators, slices and f-strings. Those that can throw or look inside an operand are calls of the library."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace

from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.labels import CLEAN, Value, join, join_all
from bactrian.interpreter.library.entry import Entry
from bactrian.interpreter.library.operators import BINARY, IN_PLACE
from bactrian.interpreter.memory import LARGE, MUTABLE
from bactrian.interpreter.monitor.calls import call_entry
from bactrian.interpreter.monitor.control_flow import Monitor, raised
from bactrian.interpreter.objects import Expression, Frame
from bactrian.interpreter.values.from_host import ATOMS

Operation = Callable[[Operand, Operand], Operand]


def operation(m: Monitor, site: Site, entry: Entry) -> Operation:
    return lambda left, right: call_entry(m, site, entry, (left, right))


def in_place(m: Monitor, site: Site, operator: type[ast.operator]) -> Operation:
    """`left += right` and the like. Gives the value to assign."""
    quiet = replace(site, effects=())

    def run(left: Operand, right: Operand) -> Operand:
        target, reference = left
        if type(target) in ATOMS:
            m.taint(site.effects, reference)  # In another run it may be a list.
            return call_entry(m, quiet, BINARY[operator], (left, right))
        if not isinstance(target, MUTABLE):
            return call_entry(m, site, BINARY[operator], (left, right))
        result = call_entry(m, site, IN_PLACE[operator], (left, right))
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


def concatenation(m: Monitor, parts: Sequence[Expression]) -> Expression:
    """An f-string, from parts that each give text."""
    memory = m.memory

    def run(frame: Frame) -> Operand:
        pieces, label, size = [], CLEAN, 48
        operands = [part(frame) for part in parts]
        if m.backlog.unknown and m.backlog.unknown_among(operands):
            return m.backlog.unknown
        for piece, own in operands:
            pieces.append(piece)
            size += len(piece)
            if own is not CLEAN:
                label = join(label, own)
        if size >= LARGE:
            memory.reserve(size := size if all(map(str.isascii, pieces)) else 4 * size)
        memory.hold(text := "".join(pieces), size)
        return text, label

    return run
