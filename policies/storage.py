"""The `storage` statements of a policy: which tools write and read each storage, and under which keys.

A label is saved under the key of a write, and a read takes the labels of every key that may name the same data. Keys
are compared as paths, since that is the loosest way in which tools treat them:

- Spellings that some file system takes for one name are folded into one key.
- A key meets the keys above it and below it.
- A relative key meets every absolute one, because the working directory is not known.
- What cannot be placed in this way stands for the whole storage, which meets every key.

INVARIANT labels: a key that an outsider chose, or that is not public, stands for the whole storage. Otherwise the keys
that were left alone would tell of it, and the store would hold it.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.diagnostics import suggest
from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN
from bactrian.policies.binding import Binding
from bactrian.policies.calls import Call
from bactrian.policies.definitions import fail

WHOLE = ""
"""The key of a whole storage. Every other key begins with `/` or with `./`."""
_MOST_KEYS, _MOST_PARTS, _LONGEST_KEY = 20, 30, 400
_EXPANDS = re.compile(r"""[~$%*?\[\]{}"'`]|^(?:[a-z]|file):""")
"""What a tool may expand or unquote: a home, a variable, an escape, a pattern, a drive or a URL."""
_LISTINGS = {"list", "ls", "search", "find", "glob", "grep", "tree", "walk", "scan"}
_MOVES = {"move", "mv", "copy", "cp", "rename"}


@dataclass(frozen=True, slots=True)
class Location:
    storage: str
    key: str = WHOLE

    def meets(self) -> tuple[list[str], list[str]]:
        """The keys that may name the same data: some exactly, and all that begin with certain prefixes."""
        if self.key == WHOLE:
            return [WHOLE], ["/", "./"]
        parts = self.key.split("/")
        above = ["/".join(parts[:length]) for length in range(2, len(parts) + 1)]
        return [WHOLE, *above], [f"{self.key}/", "./" if self.key.startswith("/") else "/"]


@dataclass(frozen=True, slots=True)
class Footprint:
    """Where one call reads and writes."""

    reads: tuple[Location, ...] = ()
    writes: tuple[Location, ...] = ()
    carries: tuple[Location, ...] = ()
    """Where it may take data from, as a move or a copy does, to put it where it writes."""


@dataclass(frozen=True, slots=True)
class _Access:
    storage: str
    is_keyed: bool
    parameters: tuple[str, ...]
    """Those that name keys. With none, it may touch any."""

    def locations(self, arguments: Mapping[str, Argument]) -> list[Location]:
        keys = [key for name in self.parameters for key in _keys(arguments.get(name))]
        return [Location(self.storage, key) for key in (keys if 0 < len(keys) <= _MOST_KEYS else [WHOLE])]

    def names(self, arguments: Mapping[str, Argument], otherwise: Iterable[str] = ()) -> list[Argument | None]:
        """The keys as the call spells them. None stands for any."""
        given = [arguments.get(name, Argument(None, CLEAN)) for name in self.parameters or otherwise]
        names: list[Argument | None] = [
            Argument(value, each.label) if isinstance(value, str | int) else None
            for each in given
            for value in (each.value[: _MOST_KEYS + 1] if isinstance(each.value, list | tuple) else [each.value])
        ]
        return names if 0 < len(names) <= _MOST_KEYS else [None]

    def may_move(self, arguments: Mapping[str, Argument]) -> bool:
        """Whether a write may take data from one key to another."""
        values = [arguments[name].value for name in self.parameters if name in arguments]
        return self.is_keyed and not (len(values) == 1 and isinstance(values[0], str | int))


_NOTHING = Footprint((), (), ())


class Storage:
    """Adds to the binding's errors each statement that does not fit the tools."""

    def __init__(self, binding: Binding) -> None:
        self.binding = binding
        self._writers: dict[str, list[_Access]] = defaultdict(list)
        self._readers: dict[str, list[_Access]] = defaultdict(list)
        self.confined: set[str] = set()
        """The writers whose readers are all named. A pack cannot know them all, so its statements confine nothing."""
        self.echoes: set[tuple[str, str]] = set()
        """Each storage with each reader named in full. If that tool writes there too, its reply shows stored data."""
        for statement in binding.statements:
            if isinstance(statement.node, nodes.StorageStatement):
                self._add(statement.node, statement.pack)
        self.names = tuple(dict.fromkeys(name for tool in self._writers for name in self.written_by(tool)))
        """Of the storages that some tool writes."""
        self.readers, self.writers = self._readers.keys(), self._writers.keys()

    def written_by(self, tool: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(access.storage for access in self._writers.get(tool, ())))

    def footprint(self, call: Call) -> Footprint:
        writers, readers = self._writers.get(call.tool, ()), self._readers.get(call.tool, ())
        if not (writers or readers):
            return _NOTHING
        writes = _distinct(each for access in writers for each in access.locations(call.arguments))
        reads = _distinct(each for access in readers for each in access.locations(call.arguments))
        touched = _distinct((*reads, *writes))
        moves = bool(writes) and (len(touched) > 1 or any(access.may_move(call.arguments) for access in writers))
        return Footprint(reads, writes, touched if moves else ())

    def readers_of(self, name: str) -> dict[str, tuple[str, ...]]:
        """With their key parameters."""
        return {tool: one.parameters for tool, every in self._readers.items() for one in every if one.storage == name}

    def write_keys(self, tool: str, name: str) -> tuple[str, ...]:
        """The parameters that say where a writer writes in this storage."""
        return next(access.parameters for access in self._writers[tool] if access.storage == name)

    def origins(self, call: Call) -> list[tuple[str, Argument | None]]:
        """The storages and names that a call may move data from. With no keys, only its name tells of a move."""
        readers, writers = self._readers.get(call.tool, []), self._writers.get(call.tool, [])
        is_named_so = not readers and not _MOVES.isdisjoint(words(call.tool))
        movers = [access for access in writers if is_named_so or access.may_move(call.arguments)]
        accesses = [*readers, *movers] if is_named_so or self.footprint(call).carries else []
        return [(access.storage, name) for access in accesses for name in self._names(access, call)]

    def destinations(self, call: Call, storage: str) -> list[Argument | None]:
        accesses = (access for access in self._writers[call.tool] if access.storage == storage)
        return [name for access in accesses for name in self._names(access, call)]

    def _names(self, access: _Access, call: Call) -> list[Argument | None]:
        texts = [name for name, each in call.arguments.items() if isinstance(each.value, str | list | tuple)]
        return access.names(call.arguments, texts if len(texts) > 1 and _MOVES.intersection(words(call.tool)) else ())

    def _add(self, node: nodes.StorageStatement, pack: bool) -> None:
        binding, errors = self.binding, len(self.binding.errors)
        parameters: set[str] = set()
        for accesses, is_writer in ((node.writers, True), (node.readers, False)):
            for written in accesses:
                with binding.collecting():
                    for tool in self._tools(written.tool, is_writer=is_writer, pack=pack):
                        keys = self._key_parameters(node, written, tool, is_writer=is_writer, pack=pack)
                        table = self._writers if is_writer else self._readers
                        table[tool].append(_Access(node.name.name, node.key is not None or bool(keys), keys))
                        if is_writer and not pack:
                            self.confined.add(tool)
                        if not is_writer and isinstance(written.tool, nodes.Name):
                            self.echoes.add((node.name.name, tool))
                        parameters.update(binding.tools[tool].parameters)
        needs_key = not pack and not all(written.keys for written in (*node.writers, *node.readers))
        if node.key and needs_key and node.key.name not in parameters and len(binding.errors) == errors:
            with binding.collecting():
                message = f"no tool of this storage has an argument `{node.key.name}`"
                fail(node.key, message, suggest(node.key.name, parameters))

    def _tools(self, written: nodes.Name | nodes.Glob, *, is_writer: bool, pack: bool) -> list[str]:
        tools = self.binding.known.matching(written, lenient=pack)
        if written.name in self.binding.built_in and tools:
            fail(written, f"`{written.name}` is built in, and uses no storage")
        rules = self.binding.rules
        idle = [tool for tool in tools if is_writer and any(bound.written.verb == "read" for bound in rules[tool])]
        if idle and isinstance(written, nodes.Name):
            help = "writing tools stand before `->`, and take `allow` or `ask`"
            fail(written, f"`{written.name}` is declared with `read`, so it cannot write to a storage", help)
        return [tool for tool in tools if tool not in idle]

    def _key_parameters(
        self, node: nodes.StorageStatement, written: nodes.Access, tool: str, *, is_writer: bool, pack: bool
    ) -> tuple[str, ...]:
        known = self.binding.tools[tool].parameters
        if not written.keys:
            is_listing = not is_writer and not _LISTINGS.isdisjoint(words(tool))
            return (node.key.name,) if node.key and node.key.name in known and not is_listing else ()
        missing = next((key for key in written.keys if key.name not in known), None)
        if missing and not pack and isinstance(written.tool, nodes.Name):
            fail(missing, f"`{tool}` has no argument `{missing.name}`", suggest(missing.name, known))
        return () if missing else tuple(key.name for key in written.keys)


def words(name: str) -> list[str]:
    """Those of a tool's name, in snake case or camel case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def key_of(value: object) -> str:
    """The one key for all the spellings of a name, or `WHOLE`."""
    text = str(value) if type(value) is int and value.bit_length() < _LONGEST_KEY else value
    if not isinstance(text, str) or len(text) > _LONGEST_KEY:
        return WHOLE
    letters = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold().upper().casefold())
    path = "".join(each for each in letters if unicodedata.category(each) not in ("Mn", "Cf")).replace("\\", "/")
    path = path.strip(" ")
    parts = [part.lstrip(" ").rstrip(". ") for part in path.removeprefix("/").removesuffix("/").split("/")]
    is_long = len(path) > _LONGEST_KEY or len(parts) > _MOST_PARTS
    if is_long or not all(parts) or not path.isprintable() or _EXPANDS.search(path):
        return WHOLE
    parts = [(part.lstrip("0") or "0") if part.isdigit() else part for part in parts]  # A database may read numbers.
    return ("/" if path.startswith("/") else "./") + "/".join(parts)


def keys_meet(first: str, second: str) -> bool:
    exact, prefixes = Location("", first).meets()
    return second in exact or second.startswith(tuple(prefixes))


def _keys(argument: Argument | None) -> list[str]:
    if argument is None or not CLEAN.covers(argument.label):
        return [WHOLE]
    value = argument.value
    return [key_of(each) for each in value[: _MOST_KEYS + 1]] if isinstance(value, list | tuple) else [key_of(value)]


def _distinct(locations: Iterable[Location]) -> tuple[Location, ...]:
    return tuple(dict.fromkeys(locations))
