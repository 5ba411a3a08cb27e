"""Gather the statements of a policy and of all that it includes."""

import hashlib
import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.diagnostics import suggest
from bactrian.grammar.errors import PolicyError, SourceError
from bactrian.grammar.files import read_source
from bactrian.grammar.policy_parser import QUOTED, parse_policy
from bactrian.policies.definitions import fail

PACKS = Path(__file__).with_name("packs")
_MAX_INCLUDES = 200
_WORD = re.compile(rf"{QUOTED}|#[^\n]*|\.?\w+")


@dataclass(frozen=True, slots=True)
class Statement:
    node: nodes.Node
    pack: bool
    """A pack may speak of tools that the host lacks, and its `let` names may be redefined."""


class Loader:
    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self._open: list[Path] = []
        self._done: set[Path] = set()
        self._from_packs: set[tuple[str | None, str]] = set()

    def digest(self) -> str:
        """The same wherever the files lie, and whatever their comments and layout."""
        texts = [(one.pack, one.node.span.text) for one in self.statements]
        return hashlib.sha256(ascii(("policy 1", texts)).encode()).hexdigest()

    def add_file(self, path: Path, include: nodes.IncludeFile | None = None) -> None:
        try:
            text = read_source(path)
        except SourceError as error:
            if include is None or error.diagnostics[0].line:
                raise PolicyError(error.diagnostics) from None
            is_pack = include.path in pack_names()
            help = f"a pack takes no quotes: `include {include.path}`" if is_pack else f"looked for {path}"
            fail(include, error.diagnostics[0].message, help)
        real = path.resolve()
        if include and real in self._open:
            fail(include, f"`{include.path}` includes itself")
        if include and len(self._done) >= _MAX_INCLUDES:
            fail(include, f"more than {_MAX_INCLUDES} files are included")
        if real not in self._done:
            self._done.add(real)
            self._open.append(real)
            self.add_text(text, str(path), path.parent)
            self._open.pop()

    def add_text(self, text: str, file: str | None, folder: Path) -> None:
        for node in parse_policy(text, file=file):
            if isinstance(node, nodes.IncludeFile):
                self.add_file(folder / node.path, node)
            elif isinstance(node, nodes.IncludePack):
                self._add_pack(node)
            else:
                self.statements.append(Statement(node, pack=False))

    def _add_pack(self, include: nodes.IncludePack) -> None:
        """Names are replaced in the pack's text, so that explanations quote its rules in the host's own terms."""
        name, packs = include.pack.name, pack_names()
        if name not in packs:
            help = suggest(name, packs) or f"the packs are: {', '.join(packs)}; put the name of a file in quotes"
            fail(include.pack, f"unknown pack `{name}`", help)
        # The tests at a pack's end are written for its own names.
        text = read_source(PACKS / f"{name}.policy").partition("\ntest ")[0]
        words = set(_WORD.findall(text))
        renames: dict[str, list[str]] = {}
        for old, new in include.renames:
            if old.span.text not in words:
                fail(old, f"the pack `{name}` has no name `{old.span.text}`", suggest(old.span.text, words))
            renames.setdefault(old.span.text, []).extend(node.span.text for node in new)
        for count, choice in enumerate(itertools.product(*renames.values())):
            if count >= _MAX_INCLUDES:
                fail(include, "too many combinations of names", "include the pack once for each group of tools")
            for node in parse_policy(_rename(text, dict(zip(renames, choice, strict=True))), file=f"<pack {name}>"):
                if (name, node.span.text) not in self._from_packs:
                    self._from_packs.add((name, node.span.text))
                    self.statements.append(Statement(node, pack=True))
        self.statements.append(Statement(include, pack=False))


def pack_names() -> list[str]:
    return sorted(path.stem for path in PACKS.glob("*.policy"))


def _rename(text: str, names: Mapping[str, str]) -> str:
    return _WORD.sub(lambda match: names.get(match[0], match[0]), text)
