"""A tree of labels as flat tables, and back. Equal labels, sources and branches are written once.

Origins, readers and tags are exact. A trail only explains, and is followed back a few calls, so that a variable which
each turn computes from its last value does not grow with the conversation.
"""

from collections.abc import Hashable
from typing import Any

from bactrian.interpreter.labels import CLEAN, Label, LabelTree, Source, join_all

_CALLS_BACK = 8


def flatten(tree: LabelTree) -> list[Any]:
    """The labels and the branches. A row refers only to rows before it, and the last branch is the root."""
    labels: dict[tuple[Any, ...], int] = {}
    numbers: dict[tuple[Label, int], int] = {}
    branches: list[list[Any]] = []
    alike: dict[str, int] = {}

    def label_number(label: Label, back: int = _CALLS_BACK) -> int:
        if (label, back) not in numbers:
            readers = None if label.readers is None else tuple(sorted(label.readers))
            trail = tuple([source_row(source, back - 1) for source in label.trail]) if back else ()
            row = tuple(sorted(label.origins)), readers, tuple(sorted(label.tags)), trail
            numbers[label, back] = labels.setdefault(row, len(labels))
        return numbers[label, back]

    def source_row(source: Source, back: int) -> tuple[Any, ...]:
        declared, inputs = label_number(source.declared, 0), label_number(source.inputs, back)
        return source.tool, source.path, source.line, declared, inputs, source.author

    def branch_number(branch: LabelTree) -> int:
        label, parts = branch
        if parts and any(key != key for key in parts):  # No copy of a NaN finds what was filed under it.
            label, parts = whole_label(branch), None
        row = [label_number(label), list(parts or ()), list(map(branch_number, (parts or {}).values()))]
        if (number := alike.setdefault(repr(row), len(branches))) == len(branches):
            branches.append(row)
        return number

    branch_number(tree)
    return [list(labels), branches]


def unflatten(label_rows: list[Any], branch_rows: list[Any], shared: dict[Hashable, Any]) -> LabelTree:
    """`shared` gives trees one object for one label or source, without which a join would list a source twice."""
    labels: list[Label] = []
    branches: list[LabelTree] = []

    def source(tool: str, path: str, line: int, declared: int, inputs: int, author: str | None) -> Source:
        fields = tool, path, line, labels[declared], labels[inputs], author
        return shared.setdefault(fields, Source(*fields))  # type: ignore[no-any-return]

    for origins, readers, tags, trail in label_rows:
        sources = tuple([source(*row) for row in trail])
        fields = frozenset(origins), None if readers is None else frozenset(readers), frozenset(tags), sources
        is_clean = readers is None and not any(fields)
        labels.append(CLEAN if is_clean else shared.setdefault(fields, Label(*fields)))
    for label, keys, parts in branch_rows:
        filed = {key: branches[at] for key, at in zip(keys, parts, strict=True)}
        branches.append(LabelTree(labels[label], filed or None))
    return branches[-1]


def whole_label(tree: LabelTree) -> Label:
    return join_all([tree.label, *map(whole_label, (tree.parts or {}).values())])
