"""Label a tool's result by walking it beside the declared parts.

A read joins every container on its way, so a part needs a node only where it can be stricter than they are. The first
parts of a result get nodes regardless, each with its own `Source`, so that an explanation can name them; the later
ones share their labels.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice, repeat
from typing import Any

from bactrian.grammar.policy_nodes import Steps
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, Source, join, join_all
from bactrian.interpreter.values.records import Record
from bactrian.policies.signatures import Misfit, alternatives, fields, follow, kinds
from bactrian.policies.sources import Part, readers_of
from bactrian.policies.terms import Scope
from bactrian.policies.values import comparable, flatten, is_collection, quote, reach, row_fields

_SPELLED_OUT = 1000
_NAMED = 3000
_CONTAINERS = (dict, list, tuple)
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
        self.typical: dict[tuple[int, _Readers], LabelTree] = {}
        self.is_fixed: dict[int, bool] = {}

    def label(self, root: Part, value: Any) -> LabelTree:
        root = root.settled(value, self.scope)
        own, parts = self.walk(root, value, "", root.label.readers, None, False)
        flow = join(own, self.inputs)
        return LabelTree(Label(flow.origins, flow.readers, flow.tags, own.trail[:1]), parts)

    def walk(self, part: Part, value: Any, path: str, readers: _Readers, author: str | None, listed: bool) -> LabelTree:
        """`listed` says whether the path has passed a `[*]`. The part is settled."""
        self.nodes += 1
        named = self.nodes <= _NAMED
        if part.readers is not None:
            readers = readers_of(part, value, self.scope)
        if named and part.author:
            author = self.author(part, value) or author
        parts: dict[Hashable, LabelTree] = {}
        unplaced = CLEAN
        if value is not None and (part.adds_below or (named and (part.fields or part.each))):
            members = _members(value)
            if not _fits(part, value, members):
                unplaced = _unplaced(part, value, members)
            for key, declared_child in _children(part, value, members):
                child, is_each = declared_child.settled(members[key], self.scope), declared_child is part.each
                if self.nodes >= _NAMED and is_each and child.readers and not child.adds_below:
                    own = readers_of(child, members[key], self.scope)
                    parts[key] = self.shared.get((id(child), own)) or self.share(child, path + "[*]", own)
                elif self.nodes >= _NAMED and is_each and child.adds and self.is_typical(child, members[key]):
                    if (alike := (id(child), readers)) not in self.typical:
                        self.typical[alike] = self.walk(child, members[key], path + "[*]", readers, author, True)
                    parts[key] = self.typical[alike]
                elif child.adds or self.nodes < _SPELLED_OUT:
                    where = path + (_step(value, key) if self.nodes < _NAMED or not is_each else "[*]")
                    parts[key] = self.walk(child, members[key], where, readers, author, listed or is_each)
        if not named and unplaced is CLEAN:
            tree = self.shared.get((id(part), readers)) or self.share(part, path, readers)
            return LabelTree(tree.label, _by_position(value, parts)) if parts else tree
        declared = join(Label(part.label.origins, readers, part.label.tags), unplaced)
        if listed and isinstance(members := _members(value), dict):
            for key in islice(members, max(_SPELLED_OUT - self.nodes, 0)):
                if key not in parts:
                    self.nodes += 1
                    parts[key] = LabelTree(self.traced(declared, path + _step(value, key), author))
        return LabelTree(self.traced(declared, path, author), _by_position(value, parts) or None)

    def is_typical(self, part: Part, value: Any) -> bool:
        """Whether it has all the declared fields, and no label among them depends on what they hold."""
        if (is_fixed := self.is_fixed.get(id(part))) is None:
            varies = any(each.variants or each.readers or each.adds_below for each in part.fields.values())
            is_fixed = self.is_fixed[id(part)] = not (varies or part.readers or part.each)
        members = vars(value) if isinstance(value, Record) else value
        return is_fixed and type(members) is dict and part.fields.keys() <= members.keys()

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


def declared_at(root: Part, path: Iterable[tuple[Hashable, Hashable]], value: Any, scope: Scope) -> Declared:
    """Each step is a key into the value, with the name that it goes by."""
    part = root.settled(value, scope)
    readers = readers_of(part, value, scope)
    for key, name in path:
        child = part.child(name)
        if child is None:
            break
        if isinstance(value, Mapping):
            value = value.get(key)
        elif isinstance(value, list | tuple) and isinstance(key, int):
            value = value[key] if -len(value) <= key < len(value) else None
        else:
            value = reach(value, (str(key),))
        part = child.settled(value, scope)
        readers = readers if part.readers is None else readers_of(part, value, scope)
    return Declared(part.label.trusted, readers, part.label.tags)


def returned_values(
    part: Part, values: list[Any], steps: Steps, scope: Scope, annotation: Any
) -> Iterator[tuple[Part, Hashable]]:
    """What `returned` holds at a path: single values, members of lists and keys, each with its part.

    That part is trusted, unless a condition on the way has left it untrusted, it is an untrusted member of a trusted
    list, or it may be an untrusted part under another name or shape. Such a value still counts against a call.
    """
    if part.variants:
        for value in values:
            yield from returned_values(part.settled(value, scope), [value], steps, scope, annotation)
        return
    may_hide = part.adds_below and not part.strictest.trusted
    placed: list[Any] = []
    doubted: list[Any] = []
    for value in values:
        (doubted if may_hide and _may_hide_untrusted(part, value, steps, annotation) else placed).append(value)
    yield from _values_at(part, placed, steps, scope, annotation)
    for found, key in _values_at(part, doubted, steps, scope, annotation) if doubted else ():
        yield replace(found, label=part.strictest), key


def _may_hide_untrusted(part: Part, value: Any, steps: Steps, annotation: Any) -> bool:
    """Whether an untrusted part that the value lacks may be what the path goes on to."""
    members = _members(value)
    if _fits(part, value, members):
        return False
    if not isinstance(members, dict) or (part.each and not isinstance(value, _CONTAINERS)):
        return True
    if steps and steps[0] in part.fields:  # The policy tells that field from the missing one.
        return False
    missing = [name for name, child in part.fields.items() if name not in members and not child.strictest.trusted]
    # A field that the tool's type has is merely left out. Any other may be misspelt.
    known = {name for option in alternatives(annotation) if kinds(option) == {"record"} for name in fields(option)}
    return not known.issuperset(missing)


def _values_at(
    part: Part, values: list[Any], steps: Steps, scope: Scope, annotation: Any
) -> Iterator[tuple[Part, Hashable]]:
    def below(child: Part, found: list[Any], step: str | None) -> Iterator[tuple[Part, Hashable]]:
        try:
            inner = follow(annotation, (step,))
        except Misfit:
            inner = Any
        return returned_values(child, found, steps[1:], scope, inner)

    inherited = replace(part, fields={}, each=None, adds_below=False)
    if steps and steps[0] is not None:
        name = steps[0]
        found = [members[name] for members in map(_members, values) if isinstance(members, dict) and name in members]
        yield from below(part.child(name) or inherited, found, name)
        return
    found = []
    for value in values:
        if isinstance(value, Record):
            continue
        if (isinstance(value, dict) and steps) or row_fields(value):
            members = _members(value)
            found += [member for key, member in members.items() if key not in part.fields]
            for name in part.fields.keys() & members.keys():
                yield from below(part.fields[name], [members[name]], name)
        elif type(value) is not str and not isinstance(value, dict) and is_collection(value):
            found += value
        elif not steps:
            yield from ((part, comparable(member)) for member in flatten(value))
    if found:
        yield from below(part.each or inherited, found, None)


def _children(part: Part, value: Any, members: Any) -> Iterable[tuple[Hashable, Part]]:
    """The declared parts that a value has."""
    if not isinstance(members, dict):
        return zip(range(len(members)), repeat(part.each)) if part.each else ()
    if part.each and not isinstance(value, Record):
        return ((key, part.fields.get(key, part.each)) for key in members)
    return [(name, child) for name, child in part.fields.items() if name in members]


def _unplaced(part: Part, value: Any, members: Any) -> Label:
    """The strictest label of the declared parts that a value lacks. They may be in it under another name or shape."""
    missing = [child for name, child in part.fields.items() if not isinstance(members, dict) or name not in members]
    if part.each and not isinstance(value, _CONTAINERS):
        missing.append(part.each)
    return join_all(child.strictest for child in missing if child.adds)


def _members(value: Any) -> Any:
    """The parts that can be labelled apart, by key or by index."""
    if isinstance(value, tuple) and (names := row_fields(value)):
        return dict(zip(names, value, strict=True))
    if isinstance(value, _CONTAINERS):
        return value
    return vars(value) if isinstance(value, Record) else ()


def _by_position(value: Any, parts: dict[Hashable, LabelTree]) -> dict[Hashable, LabelTree]:
    """A plan can read a named tuple by index too, so that is how its labels are filed."""
    names = row_fields(value)
    return {index: parts[name] for index, name in enumerate(names) if name in parts} if names else parts


def _fits(part: Part, value: Any, members: Any) -> bool:
    if part.each and not isinstance(value, _CONTAINERS):
        return False
    return not part.fields or (isinstance(members, dict) and part.fields.keys() <= members.keys())


def _step(container: Any, key: Hashable) -> str:
    if isinstance(container, Record):
        return f".{quote(str(key))}"
    if isinstance(key, str):
        return f".{key}" if key.isidentifier() and len(key) <= 60 else f"[{key[:60]!r}]"
    return f"[{key}]" if isinstance(key, int) and abs(key) < 10**18 else "[...]"
