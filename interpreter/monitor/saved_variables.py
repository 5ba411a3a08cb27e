"""What a plan leaves to the next of its run or conversation: its variables, and what it wrote to the outside.

Each variable is copied on its own, and arrives as a tool's result would. A function is defined again (see
`analysis/kept_functions.py`). A variable that holds anything else, such as an iterator, is dropped, and reading it
stops the next plan.

Within one plan, an exception that nothing catches gives nothing away, because nothing runs after it. Across plans it
would: in `for n in range(100): 1 / (secret - n)`, the next plan finds the secret in `n`. So a plan that stops is a
branch on all that it was handed, and whatever its unfinished statements could have written takes that label.
A plan that ends itself with `observe` is a branch on the context of that call alone.
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from bactrian.interpreter.analysis.kept_functions import Definition, source_of, still_gives
from bactrian.interpreter.analysis.places import Place, Region, Site
from bactrian.interpreter.analysis.resolve import Variable
from bactrian.interpreter.errors import Ended, Exhausted, Halt
from bactrian.interpreter.futures import Operand, Overtaken, awaited
from bactrian.interpreter.host import Kept
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, Value, join, join_all
from bactrian.interpreter.library.entry import Entry, Module
from bactrian.interpreter.memory import contents
from bactrian.interpreter.monitor.control_flow import Monitor, constant
from bactrian.interpreter.monitor.iteration import pack
from bactrian.interpreter.monitor.variables import new_frame, value_of
from bactrian.interpreter.objects import DROPPED, UNBOUND, Frame, Function, Layout, Statement
from bactrian.interpreter.values.from_host import ATOMS, clone
from bactrian.interpreter.values.mappings import DefaultDict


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


def world_label(m: Monitor) -> Label:
    return m.world.shape


def storage_labels(m: Monitor) -> dict[str, Label]:
    return {name: marks.shape for name, marks in m.storage.items()}


def mark_storage(m: Monitor, labels: Mapping[str, Label]) -> None:
    """A storage must be named here before the plan runs, for its branches to mark it."""
    for name, label in labels.items():
        if name not in m.storage:
            m.storage[name] = m.heap.cohort(m.outside.storage[name])
        m.storage[name].mark(label)


def require_printable(m: Monitor, target: object) -> None:
    m.memory.admit(m.heap.measure(target)[1])


def output_label(m: Monitor) -> Label:
    return join_all([m.printed.shape, *(label for _, label in m.output)])


def handed(m: Monitor) -> Label:
    """The join of every label that the host has handed to the plan."""
    for at, tree in enumerate(m.received):  # Each keeps its place, which a call under way may fill or take back.
        label, pending = CLEAN, [tree]
        while pending:
            label = join(label, (tree := pending.pop()).label)
            pending += {id(part): part for part in (tree.parts or {}).values()}.values()
        m.received[at] = LabelTree(label)
    return join_all(tree.label for tree in reversed(m.received))


def finish(m: Monitor, error: BaseException | None, region_from: Callable[[int], Region] | None) -> Label:
    """The label of all that decided where the plan ended. `region_from` takes the number of a statement."""
    if error is None:
        return m.progress.shape
    label = error.decided_by if isinstance(error, Halt) else CLEAN
    if not isinstance(error, Ended):
        label = join(label, handed(m))
    if region_from:
        m.mark(region_from(m.finished), m.globals, label)
    return label


def save(m: Monitor, variable: Variable) -> object:
    target, label = _last_value(m, variable)
    if isinstance(target, type | Module | Entry):
        return target if label is CLEAN else Kept(target, LabelTree(label))
    return _copied(m, (target, label))


def save_function(m: Monitor, variable: Variable, definitions: Sequence[Definition]) -> Kept:
    function, label = _last_value(m, variable)
    state: list[Operand] = [constant(None)]
    if isinstance(function, Function) and function.code.node in definitions:
        state = [constant(definitions.index(function.code.node)), *function.defaults.values()]
    sources = tuple(source_of(variable.name, each) for each in definitions)
    return replace(_copied(m, pack(m, state, label)), definitions=sources)


def save_alias(m: Monitor, variable: Variable, values: Sequence[ast.expr]) -> Kept:
    target, _ = value = _last_value(m, variable)
    compared = [value]

    def read(name: str) -> object:
        compared.append(_last_value(m, variable.scope.variables[name]))
        return compared[-1][0]

    number = next((at for at, each in enumerate(values) if still_gives(each, target, read)), None)
    label = join_all(label for _, label in compared)
    if isinstance(target, list | tuple):
        label = join_all([label, m.heap.outline(target), *(m.heap.slot(target, at) for at in range(len(target)))])
    state = (None,) if target is UNBOUND else DROPPED if number is None or target is DROPPED else (number,)
    sources = tuple(f"{variable.name} = {ast.unparse(each)}" for each in values)
    return Kept(state, LabelTree(label), definitions=sources, is_alias=True)


def relabelled(kept: object, label: Label) -> object:
    """A variable of an earlier plan, with `label` joined in."""
    if not isinstance(kept, Kept):
        return Kept(kept, LabelTree(label))
    return replace(kept, labels=kept.labels._replace(label=join(kept.labels.label, label)))


def _last_value(m: Monitor, variable: Variable) -> Value:
    try:
        return awaited(value_of(m.globals, variable.index, shared=variable.shared))
    except Overtaken:
        return DROPPED, CLEAN


def _copied(m: Monitor, value: Value) -> Kept:
    target, label = value
    if target is UNBOUND or target is DROPPED:
        return Kept(target, LabelTree(label))
    try:
        size = m.heap.measure(target)[1]
        return Kept(clone(target), m.heap.tree(target, label), size, _holds_defaultdict(target))
    except (Overtaken, Exhausted, TypeError, RecursionError):
        return Kept(DROPPED, LabelTree(label))


def _holds_defaultdict(target: object) -> bool:
    parts = (part for part in contents(target) or () if type(part) not in ATOMS)
    return type(target) is DefaultDict or any(map(_holds_defaultdict, parts))
