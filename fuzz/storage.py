"""Gives simulated tools a memory: what a writer was given, its readers return in later calls and runs.

The pairs are those that the policy declares, and those that names and signatures suggest. The policy is what is being
tested, so its keys are believed only where the two signatures share no required argument.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from inspect import Parameter
from itertools import product
from typing import Any

from bactrian.fuzz.cases import Link
from bactrian.fuzz.names import kind_of
from bactrian.fuzz.schemas import field_name, leaves, replaced
from bactrian.fuzz.target import Target
from bactrian.fuzz.values import few_values
from bactrian.policies.storage import words
from bactrian.policies.tooling.undeclared_storage import READS, WRITES, look_alike
from bactrian.tools.registry import Toolbox


def links_of(target: Target) -> Iterator[tuple[Link, bool]]:
    """Each with whether the policy declares it."""
    storage = Toolbox(target.tools.values(), target.policy).storage
    for writer, reader in product(target.tools, repeat=2):
        if writer == reader or target.returns[reader].get("type") == "null":
            continue
        keys = {name: name for name in _required(target, reader) if name in target.parameters[writer]}
        declared = [name for name in storage.written_by(writer) if reader in storage.readers_of(name)]
        if declared:
            stated = zip(storage.write_keys(writer, declared[0]), storage.readers_of(declared[0])[reader], strict=False)
            yield Link(writer=writer, reader=reader, keys=keys or dict(stated)), True
        elif target.acts(writer) and (look_alike(writer, reader) or (keys and _share_a_noun(writer, reader))):
            yield Link(writer=writer, reader=reader, keys=keys), False


def _required(target: Target, tool: str) -> list[str]:
    return [name for name, each in target.tools[tool].signature.parameters.items() if each.default is Parameter.empty]


def _share_a_noun(writer: str, reader: str) -> bool:
    first, second = set(words(writer)), set(words(reader))
    return bool(first & (WRITES | {"update"}) and second & READS and first & second)


@dataclass(frozen=True, slots=True)
class _Write:
    run: int
    link: Link
    key: list[Any]
    data: dict[str, Any]

    @property
    def place(self) -> tuple[int, Link, list[Any]]:
        return self.run, self.link, self.key


class Contents:
    """What has been written so far in one story.

    A run that stops, or a write that never happens, leaves no label: that is outside the promises. So contents that
    are `like` others take no write that those lack, and a run that stops early is given the writes that it missed.
    """

    def __init__(self, target: Target, links: Sequence[Link], like: "Contents | None") -> None:
        self._target = target
        self._links = links
        self._like = like
        self._writes: list[_Write] = []
        self._run = 0

    def exchange(self, tool: str, arguments: dict[str, Any], result: Any) -> Any:
        """Keep what this call writes, and put what it reads into its result."""
        found = [
            write
            for write in self._writes
            if write.link.reader == tool and write.key == [arguments.get(name) for name in write.link.keys.values()]
        ]
        for link in (link for link in self._links if link.writer == tool):
            data = {name: value for name, value in arguments.items() if name not in link.keys}
            write = _Write(self._run, link, [arguments.get(name) for name in link.keys], data)
            if data and (not self._like or any(write.place == other.place for other in self._like._writes)):
                self._writes.append(write)
        return self._holding(tool, result, found[-1].data) if found else result

    def end_run(self, *, completed: bool) -> None:
        if self._like and not completed:
            made = [write.place for write in self._writes]
            self._writes += [
                write for write in self._like._writes if write.run == self._run and write.place not in made
            ]
        self._run += 1

    def _holding(self, tool: str, result: Any, data: dict[str, Any]) -> Any:
        """A field takes the value written under its name. Other prose, or a lone value, takes all that was written."""
        written = {field_name(path, ""): leaf for path, leaf, _ in leaves(data) if leaf is not None}
        text = " ".join(leaf for _, leaf, _ in leaves(data) if isinstance(leaf, str))
        for path, leaf, schema in leaves(result, self._target.returns[tool]):
            name = field_name(path, "")
            if name in written:
                value = written[name]
            elif few_values(schema) or (name and kind_of(name) != "prose"):
                continue
            else:
                value = text if isinstance(leaf, str) else next(iter(written.values()), leaf)
            changed = replaced(result, path, value)
            result = changed if self._target.fits(tool, changed) else result
        return result
