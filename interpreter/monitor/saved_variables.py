"""What a plan leaves to the next of its run or conversation: its variables, and what it wrote to the outside.

Each variable is copied on its own, and arrives as a tool's result would. Functions and iterators belong to the plan
that made them, so a variable that holds one is dropped, and reading it stops the next plan.

Within one plan, an exception that nothing catches gives nothing away, because nothing runs after it. Across plans it
would: in `for n in range(100): 1 / (secret - n)`, the next plan finds the secret in `n`. So a plan that stops is a
branch on all that it was handed, and whatever its unfinished statements could have written takes that label.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from bactrian.interpreter.analysis.places import Place, Region, Site
from bactrian.interpreter.analysis.resolve import Variable
from bactrian.interpreter.errors import Exhausted, Halt
from bactrian.interpreter.futures import Overtaken
from bactrian.interpreter.host import Kept
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, Value, join, join_all
from bactrian.interpreter.library.entry import Entry, Module
from bactrian.interpreter.memory import contents
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.monitor.heap_labels import Heap
from bactrian.interpreter.monitor.variables import new_frame, value_of
from bactrian.interpreter.objects import DROPPED, UNBOUND, Frame, Layout, Statement
from bactrian.interpreter.values.from_host import ATOMS, clone
from bactrian.interpreter.values.mappings import DefaultDict
from bactrian.interpreter.values.records import Record


def restore(m: Monitor, kept: Kept, place: Place) -> Value:
    m.received.append(kept.labels)
    if kept.value is not UNBOUND and kept.value is not DROPPED:
        m.heap.adopt(kept.value, kept.labels, kept.size, Site(made=place, inner=place))
    return kept.value, kept.labels.label


def run_statements(m: Monitor, layout: Layout, statements: Sequence[Statement]) -> None:
    m.globals = new_frame(m, layout, Frame())
    for statement in statements:
        statement(m.globals)
        m.finished += 1


def outside_places(m: Monitor) -> tuple[Place, Place]:
    """The places that stand for the outside world and for the output."""
    return m.world.place, m.printed.place


def world_label(m: Monitor) -> Label:
    return m.world.shape


def require_printable(m: Monitor, target: object) -> None:
    m.memory.admit(m.heap.measure(target)[1])


def output_label(m: Monitor) -> Label:
    return join_all([m.printed.shape, *(label for _, label in m.output)])


def stop(m: Monitor, error: BaseException, region_from: Callable[[int], Region] | None) -> Label:
    """End the branch that `error` began, and return its label. `region_from` takes the number of a statement."""
    label = error.decided_by if isinstance(error, Halt) else CLEAN
    while m.received:
        tree = m.received.pop()
        label = join(label, tree.label)
        m.received += {id(part): part for part in (tree.parts or {}).values()}.values()
    if region_from:
        m.mark(region_from(m.finished), m.globals, label)
    return label


def save(m: Monitor, variable: Variable) -> object:
    label = CLEAN
    with suppress(Overtaken, Exhausted, TypeError, RecursionError):
        target, label = value_of(m.globals, variable.index, shared=variable.shared)
        if isinstance(target, type | Module | Entry):
            return target if label is CLEAN else Kept(target, LabelTree(label))
        if target is UNBOUND or target is DROPPED:
            return Kept(target, LabelTree(label))
        size = m.heap.measure(target)[1]
        return Kept(clone(target), _labels(m.heap, target, label), size, _holds_defaultdict(target))
    return Kept(DROPPED, LabelTree(label))


def _labels(heap: Heap, target: Any, reference: Label) -> LabelTree:
    items: Iterable[tuple[Hashable, Any]]
    if type(target) in ATOMS:
        return LabelTree(reference)
    if isinstance(target, list | tuple):
        items = enumerate(target)
    elif isinstance(target, Record):
        items = vars(target).items()
    elif isinstance(target, dict) and ATOMS.issuperset(map(type, target)):  # A copy of any other key may not equal it.
        items = target.items()
    else:
        return LabelTree(join(reference, heap.measure(target)[0]))
    parts = ((key, _labels(heap, item, heap.slot(target, key))) for key, item in items)
    telling = {key: part for key, part in parts if part.label is not CLEAN or part.parts}
    return LabelTree(join(reference, heap.outline(target)), telling)


def _holds_defaultdict(target: object) -> bool:
    parts = (part for part in contents(target) or () if type(part) not in ATOMS)
    return type(target) is DefaultDict or any(map(_holds_defaultdict, parts))
