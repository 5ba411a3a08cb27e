"""The least labels that the parts of a tool's result can have."""

from collections.abc import Iterator
from itertools import product

from bactrian.grammar.policy_nodes import Steps
from bactrian.policies.binding import Binding
from bactrian.policies.sources import Part
from bactrian.policies.tooling.analysis.changes import parts_of

Marks = frozenset[str]
"""The parts in which a label is at least raised."""
_MOST_CONDITIONS = 10


def declared_marks(binding: Binding, tool: str) -> dict[Marks, list[Steps]]:
    """Each label that a read can get, with the shortest paths that have it. A condition in doubt only adds to one."""
    found: dict[Marks, list[Steps]] = {}
    for root in filter(None, (binding.parts[tool], binding.narrowed.get(tool))):
        for steps, marks in _walk(root, (), frozenset()):
            paths = found.setdefault(marks, [])
            if not any(steps[: len(path)] == path for path in paths):
                paths.append(steps)
    return found


def _walk(part: Part, steps: Steps, above: Marks) -> Iterator[tuple[Steps, Marks]]:
    options = [part]
    if variants := part.variants:
        if len(variants.conditions) > _MOST_CONDITIONS:  # Nothing is assumed of this part.
            yield steps, above
        else:
            options = [*map(variants.part, product((False, True), repeat=len(variants.conditions)))]
    for option in options:
        marks = above | parts_of(option.label)
        yield steps, marks
        for step, child in (*option.fields.items(), (None, option.each)):
            if child:
                yield from _walk(child, (*steps, step), marks)
