"""What a planner is shown of the values that its plan observed.

A trusted value is shown whole. Of an untrusted one the planner sees only what it could have written itself: True,
False, None, a word of its vocabulary, a class that it knows, or that a container holds none, one or several. Each part
of a value is judged by its own label, so a trusted id shows beside an untrusted body.

Inside a branch on untrusted data, every value counts as untrusted. Until the branch ends its variables are not marked,
so a plan could spell out an outsider's text from its own constants, and the result would still be labelled trusted.

INVARIANT blind: nothing here writes out an untrusted value. It only chooses among the planner's own words.
"""

from collections.abc import Hashable, Iterable, Mapping, Sized
from enum import Enum
from typing import Any

from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, join
from bactrian.interpreter.values.records import Record, Row, field_names
from bactrian.interpreter.values.to_host import to_json
from bactrian.planning.vocabulary import Vocabulary
from bactrian.quarantine.attachments import media_type, with_bytes

ROOM = 30_000
"""The characters shown of one observation."""
_RECORD_DEPTH = 3
_NO_PARTS = LabelTree(CLEAN)


def full_view(values: Mapping[str, Any]) -> str:
    """For a sub-planner, which is taken to be the attacker's."""
    return "\n".join(f"{name} = {_cut(_written(value), ROOM // len(values))}" for name, value in values.items())


def blind_view(
    values: Mapping[str, Argument], names: Label, branch: Label, vocabulary: Vocabulary
) -> tuple[str, Label]:
    """The text, and the label of all that it depends on. `names` labels the keywords, and `branch` the call."""
    view, lines = _View(vocabulary, trusts=branch.trusted), []
    are_own = names.trusted and branch.trusted
    shown = list(values) if are_own else sorted(name for name in values if name in vocabulary)
    for name in shown:
        argument = values[name]
        text = view.show(argument.value, argument.parts() if argument.parts else LabelTree(argument.label), names)
        lines.append(f"{name} = {_cut(text, ROOM // len(shown))}")
    if len(shown) < len(values):
        lines.append("# and one or more values under untrusted names")
    return "\n".join(lines), join(view.label, names)


class _View:
    def __init__(self, vocabulary: Vocabulary, *, trusts: bool) -> None:
        self._vocabulary = vocabulary
        self._trusts = trusts
        self.label = CLEAN

    def show(self, value: Any, tree: LabelTree, above: Label, depth: int = 0) -> str:
        label = join(above, tree.label)
        self.label = join(self.label, label)
        is_trusted = self._trusts and label.trusted
        if is_trusted and not tree.parts:
            return _written(value)

        def part(key: Hashable, item: Any) -> str:
            return self.show(item, (tree.parts or {}).get(key, _NO_PARTS), label, depth + (not is_trusted))

        if isinstance(value, Record | Row) and depth < _RECORD_DEPTH:
            fields = _fields(value)
            if is_trusted:
                return f"{type(value).__name__}({', '.join(f'{name}={part(*fields[name])}' for name in fields)})"
            known = sorted(name for name in fields if name in self._vocabulary)  # Their order may be data too.
            listed = ", ".join(f"{name}={part(*fields[name])}" for name in known)
            return f"{self._vocabulary.class_name(type(value))}({listed})"
        if not is_trusted:
            return self._hidden(value)
        if isinstance(value, dict):
            return "{" + _listed(f"{_written(key)}: {part(key, item)}" for key, item in value.items()) + "}"
        opening, closing = "[]" if isinstance(value, list) else "()"
        return opening + _listed(part(index, item) for index, item in enumerate(value)) + closing

    def _hidden(self, value: Any) -> str:
        kind = self._vocabulary.class_name(type(value))
        if value is None or type(value) is bool:
            return repr(value)
        if value in self._vocabulary:
            return self._vocabulary.spelling(value)
        if isinstance(value, Enum) and value.name in self._vocabulary:
            return f"{kind}.{value.name}"
        if isinstance(value, Sized) and not isinstance(value, str | bytes | Enum | Row | type):
            return f"<{kind} of {'none' if not value else 'one' if len(value) == 1 else 'several'}>"
        return f"<{kind}>"


def _fields(record: Record | Row) -> dict[str, tuple[Hashable, Any]]:
    """By name, the key and the value of each field that `repr` would show."""
    if isinstance(record, Row):
        return {name: (index, record[index]) for index, name in enumerate(field_names(type(record)))}
    declared = type(record).__shape__.fields
    return {name: (name, item) for name, item in vars(record).items() if name not in declared or declared[name].shown}


def _listed(items: Iterable[str]) -> str:
    shown, size = [], 0
    for item in items:
        shown.append(item)
        if (size := size + len(item) + 2) > ROOM:
            break
    return ", ".join(shown)


def _in_place_of(data: bytes) -> str:
    advice = "only `extract` can read it" if media_type(data) else "if it is text, `.decode()` it with its encoding"
    return f"<{len(data):,} bytes of {media_type(data) or 'binary data'}, not shown: {advice}>"


def _written(value: Any) -> str:
    """A value that holds an image, a PDF or other bytes that are not text is written as plain data, without them."""
    plain = with_bytes(value)
    worded = to_json(plain, spell=_in_place_of)
    try:
        return repr(value if worded == plain else worded)
    except ValueError:  # An integer of thousands of digits.
        return "<too long to show>"


def _cut(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[:room]} ... (cut short: observe a smaller part)"
