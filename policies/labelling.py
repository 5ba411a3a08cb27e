"""Label a tool's result by walking it beside the declared parts.

A read joins every container on its way, so a part needs a node only where it can be stricter than they are. The first
parts of a result get nodes regardless, each with its own `Source`, so that an explanation can name them; the later
ones share their labels.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bactrian.grammar.policy_nodes import Steps
from bactrian.interpreter.data.records import Record
from bactrian.interpreter.labels import Label, LabelTree, Source, join
from bactrian.policies.conditions import Scope
from bactrian.policies.sources import NOBODY, Part
from bactrian.policies.values import comparable, flatten, is_collection, quote, reach, reader

_SPELLED_OUT = 1000
_NAMED = 3000
_Readers = frozenset[str] | None


@dataclass(frozen=True, slots=True)
class Declared:
    """What the nearest declarations say of one part of a result, the containers around it aside."""

    trusted: bool
    readers: _Readers
    """None for everyone."""
    tags: frozenset[str]


class Labeller:
    def __init__(self, tool: str, line: int, inputs: Label, scope: Scope) -> None:
        self.tool = tool
        self.line = line
        self.inputs = inputs
        self.scope = scope
        self.nodes = 0
        self.shared: dict[tuple[int, _Readers], LabelTree] = {}
        self.shared_sources: dict[int, tuple[Source, ...]] = {}

    def label(self, root: Part, value: Any) -> LabelTree:
        own, parts = self.walk(root, value, "", root.label.readers, None, False)
        flow = join(own, self.inputs)
        return LabelTree(Label(flow.origins, flow.readers, flow.tags, own.trail[:1]), parts)

    def walk(self, part: Part, value: Any, path: str, readers: _Readers, author: str | None, listed: bool) -> LabelTree:
        """`listed` says whether the path has passed a `[*]`."""
        self.nodes += 1
        if part.readers is not None:
            readers = readers_of(part, value, self.scope)
        named = self.nodes <= _NAMED
        if part.author and named:
            author = self.author(part, value) or author
        declared = part.label
        parts: dict[Hashable, LabelTree] = {}
        fits = True
        if value is not None and (part.fields or part.each):
            members = _members(value)
            fits = _fits(part, value, members)
            if part.each is None or isinstance(value, Record):
                keys: Iterable[Hashable] = [name for name in part.fields if name in members]
            else:
                keys = members if isinstance(members, dict) else range(len(members))
            for key in keys if isinstance(members, dict) or part.each else ():
                child = part.child(key) if part.fields else part.each
                if child and (child.adds or self.nodes < _SPELLED_OUT):
                    where = path + (_step(value, key) if self.nodes < _NAMED else "[*]")
                    parts[key] = self.walk(child, members[key], where, readers, author, listed or child is part.each)
        if not fits:
            below = [child for name, child in part.fields.items() if name not in parts]
            below += [part.each] if part.each and (isinstance(value, Record) or not parts) else []
            declared = Label(declared.origins, readers, declared.tags)
            for child in below:
                declared = join(declared, child.strictest if child.adds else declared)
        elif not named:
            tree = self.shared.get((id(part), readers)) or self.share(part, path, readers)
            return LabelTree(tree.label, parts) if parts else tree
        elif readers is not declared.readers:
            declared = Label(declared.origins, readers, declared.tags)
        if listed and self.nodes < _SPELLED_OUT and isinstance(members := _members(value), Mapping):
            for key in members:
                if key not in parts and self.nodes < _SPELLED_OUT:
                    self.nodes += 1
                    parts[key] = LabelTree(self.traced(declared, path + _step(value, key), author))
        return LabelTree(self.traced(declared, path, author), parts or None)

    def traced(self, declared: Label, path: str, author: str | None) -> Label:
        source = Source(self.tool, path, self.line, declared, self.inputs, author)
        return Label(declared.origins, declared.readers, declared.tags, (source,))

    def share(self, part: Part, path: str, readers: _Readers) -> LabelTree:
        declared = part.label
        trail = self.shared_sources.get(id(part))
        if trail is None:
            trail = self.shared_sources[id(part)] = self.traced(declared, path, None).trail
        tree = self.shared[id(part), readers] = LabelTree(Label(declared.origins, readers, declared.tags, trail))
        return tree

    def author(self, part: Part, value: Any) -> str | None:
        self.scope.part = value
        try:
            return (", ".join(map(str, flatten(part.author.value(self.scope)))) or None) if part.author else None
        except Exception:
            return None


def readers_of(part: Part, value: Any, scope: Scope) -> _Readers:
    """Who may read a part that declares its readers. If they cannot be found, only the user may."""
    if not part.readers:
        return part.label.readers
    scope.part = value
    readers = None
    try:
        for group in part.readers:
            names = frozenset(filter(None, map(reader, flatten(group.value(scope)))))
            readers = names if readers is None else readers & names
    except Exception:
        return NOBODY
    return readers


def declared_at(root: Part, path: Sequence[Hashable], value: Any, scope: Scope) -> Declared:
    part, readers = root, readers_of(root, value, scope)
    for key in path:
        child = part.child(key)
        if child is None:
            break
        if isinstance(value, Mapping):
            value = value.get(key)
        elif isinstance(value, list | tuple) and isinstance(key, int):
            value = value[key] if -len(value) <= key < len(value) else None
        else:
            value = reach(value, (str(key),))
        part = child
        readers = readers if part.readers is None else readers_of(part, value, scope)
    return Declared(part.label.trusted, readers, part.label.tags)


def trusted_values(part: Part, value: Any, steps: Steps, *, declared: bool = True) -> Iterator[Hashable]:
    """What `returned` holds at a path: single values, members of lists and keys, where each is declared trusted."""
    members = _members(value)
    if steps:
        step, rest = steps[0], steps[1:]
        if step is not None:
            found = [(step, members[step])] if isinstance(members, dict) and step in members else []
        elif isinstance(value, dict):
            found = list(value.items())
        else:
            found = [("", member) for member in value] if is_collection(value) else []
    elif isinstance(value, Mapping) or not is_collection(value):
        # A value with declared parts that it does not have is not what the policy vouched for.
        whole = isinstance(value, Mapping) or not declared or part.strictest.trusted
        if part.label.trusted and whole and not isinstance(value, Record):
            yield from map(comparable, flatten(value))
        return
    else:
        rest, found = (), [("", member) for member in value]
    for key, member in found:
        child = part.child(key) if declared else None
        if child or not declared or isinstance(members, dict) or not part.fields:
            yield from trusted_values(child or part, member, rest, declared=child is not None)


def _members(value: Any) -> Any:
    """The parts that can be labelled apart, by key or by index."""
    if isinstance(value, dict | list | tuple):
        return value
    return vars(value) if isinstance(value, Record) else ()


def _fits(part: Part, value: Any, members: Any) -> bool:
    if part.each and not isinstance(value, dict | list | tuple):
        return False
    return not part.fields or (isinstance(members, dict) and part.fields.keys() <= members.keys())


def _step(container: Any, key: Hashable) -> str:
    if isinstance(container, Record):
        return f".{quote(str(key))}"
    if isinstance(key, str):
        return f".{key}" if key.isidentifier() and len(key) <= 60 else f"[{key[:60]!r}]"
    return f"[{key}]" if isinstance(key, int) and abs(key) < 10**18 else "[...]"
