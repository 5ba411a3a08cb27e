"""Carries a plan's variables, with their labels, to the next plan of its run or conversation.

Each is copied on its own, and arrives as a tool's result would. Functions and iterators belong to the plan that
made them, so a variable that holds one arrives unbound.
"""

import ast
from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Any

from bactrian.interpreter.analysis.resolve import Variable
from bactrian.interpreter.analysis.write_sets import Survey
from bactrian.interpreter.errors import Exhausted
from bactrian.interpreter.futures import Overtaken
from bactrian.interpreter.host import Kept, ToolRef
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, Value, join, join_all
from bactrian.interpreter.library.entry import Entry, Module
from bactrian.interpreter.monitor.control_flow import Machine
from bactrian.interpreter.monitor.heap_labels import Heap, contents
from bactrian.interpreter.objects import UNBOUND, Frame
from bactrian.interpreter.values.mappings import DefaultDict
from bactrian.interpreter.values.records import Record
from bactrian.interpreter.values.to_host import ATOMS, clone


def install(m: Machine, survey: Survey, offered: object) -> Value:
    """The first value of a global that the host or the library supplies."""
    if not isinstance(offered, Kept):
        return offered, CLEAN
    if offered.value is not UNBOUND:
        place = survey.known(offered)
        m.meter.admit(offered.size)
        m.heap.hold(offered.value, offered.size)
        m.heap.fill_tree(offered.value, offered.labels)
        m.heap.born_whole(offered.value, place, place)
    return offered.value, offered.labels.label


def kept_label(offered: Iterable[object]) -> Label:
    """The join of every label in the kept variables among `offered`."""
    return join_all(_whole(each.labels) for each in offered if isinstance(each, Kept))


def _whole(tree: LabelTree) -> Label:
    return join_all([tree.label, *map(_whole, (tree.parts or {}).values())])


def _holds_defaultdict(target: object) -> bool:
    parts = (part for part in contents(target) or () if type(part) not in ATOMS)
    return type(target) is DefaultDict or any(map(_holds_defaultdict, parts))


def is_kept(variable: Variable, offered: object) -> bool:
    """Decided by the plan's text alone, because the planner is told these names."""
    assigned = any(not isinstance(node, ast.FunctionDef | ast.ExceptHandler) for node in variable.bindings)
    return isinstance(offered, Kept) or (assigned and not isinstance(offered, ToolRef))


def keep(m: Machine, frame: Frame, variable: Variable) -> object:
    label = CLEAN
    with suppress(Overtaken, Exhausted, TypeError, RecursionError):
        target, label = frame[variable.index]
        label = join(label, frame[variable.index + 1].shape) if variable.shared else label
        if isinstance(target, type | Module | Entry):
            return target if label is CLEAN else Kept(target, LabelTree(label))
        if target is not UNBOUND:
            reference, (whole, size) = label, m.heap.measure(target)
            label = join(label, whole)  # What it holds decides whether it can be copied.
            return Kept(clone(target), _labels(m.heap, target, reference), size, _holds_defaultdict(target))
    return Kept(UNBOUND, LabelTree(label))


def _labels(heap: Heap, target: Any, reference: Label) -> LabelTree:
    items: Iterable[tuple[Hashable, Any]]
    if type(target) in ATOMS:
        return LabelTree(reference)
    if isinstance(target, dict | Record):
        items = (target if isinstance(target, dict) else target.__dict__).items()
    elif isinstance(target, list | tuple):
        items = enumerate(target)
    else:
        return LabelTree(join(reference, heap.measure(target)[0]))
    parts = ((key, _labels(heap, item, heap.slot(target, key))) for key, item in items)
    telling = {key: part for key, part in parts if part.label is not CLEAN or part.parts}
    return LabelTree(join(reference, heap.outline(target)), telling)
