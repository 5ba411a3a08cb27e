"""Which tools and types a planner is shown. It has no bearing on which it may call.

If all of them fit in `SIZE`, with the policy's summary, all are shown whole, whatever the request. Otherwise tools are
taken in this order until their share is used: those that the planner asked for, those that its plans name, and those
that rank best for the requests. Their types fill the rest, the nearest first. The other tools are only listed.

INVARIANT: the choice depends only on the tools, the policy and the `Interest`, all of which the planner may know.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

from bactrian.tools.abridging import abridge, clip
from bactrian.tools.annotations import (
    as_identifier,
    describe_class,
    field_note,
    fields_of,
    parts_of,
    show_default,
    spell_as_held,
)
from bactrian.tools.ranking import Ranking, in_turns
from bactrian.tools.registry import Authority, Toolbox
from bactrian.tools.tool import Tool, classes_among, describe_types

SIZE = 24_000
"""In characters, as are the sizes below."""
_ALL_STUBS, _ALL_ASKED_TYPES, _POLICY, _INDEX = 15_000, 8_000, 4_000, 4_000
_BRIEF, _DETAILED = 800, 6_000
"""For one stub or class: unasked among many, and at most."""
_MATCHES = 5
_HOW_TO_ASK = """\
# Not every tool and type is shown, and `...` marks a cut. To see more before you plan, reply with only
# {0}("a tool's name", "a type's name", "tool.parameter", "Type.field", "or words for what you need").
# That runs nothing. Never guess a tool's parameters or a type's fields."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Interest:
    """In each part, the newest comes first."""

    requests: Sequence[str]
    plans: Sequence[str] = ()
    queries: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Page:
    tools: str
    types: str
    policy: str


class Catalog:
    """The tools that one planner may use."""

    def __init__(self, toolbox: Toolbox, authority: Authority, *, inner: bool) -> None:
        self._toolbox, self._authority, self._inner = toolbox, authority, inner
        self._tools = toolbox.usable(authority)
        self._named = {name: tool for tool in self._tools for name in (tool.name, tool.identifier)}
        self.finder = "find_tools"
        """The call by which the planner asks for more."""
        while self.finder in toolbox.tools:
            self.finder += "_"

    @cached_property
    def whole(self) -> Page | None:
        """None if that would be too large, which is found out with as little as possible written."""
        if sum(len(tool.name) + len("".join(tool.description.split())) for tool in self._tools) > SIZE:
            return None
        texts = chain(map(self._toolbox.stub, self._tools), map(describe_class, self._classes))
        if any(size > SIZE for size in accumulate(map(len, texts))):
            return None
        stubs = "\n".join(map(self._toolbox.stub, self._tools))
        page = Page(stubs, describe_types(self._tools), self._policy(self._tools))
        return page if len(page.tools + page.types + page.policy) <= SIZE else None

    @cached_property
    def _classes(self) -> dict[type, str]:
        return {cls: as_identifier(cls.__name__) for cls in classes_among(self._tools)}

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(self._tools)

    def _policy(self, tools: Iterable[Tool]) -> str:
        names = [*(tool.name for tool in tools), *(row.name for row in self._toolbox.usable_built_in(self._authority))]
        return self._toolbox.rulebook.summary(names, self._authority.role, inner=self._inner)

    def found(self, query: str) -> list[str]:
        """The names of what a query brings."""
        return [query] if self._declarations(query) else [tool.identifier for tool in self._matches(query)]

    def _matches(self, query: str) -> list[Tool]:
        if query in self._named:
            return [self._named[query]]
        return [] if self._declarations(query) else self._ranking.for_words(query)[:_MATCHES]

    def _declarations(self, query: str) -> list[str]:
        """The type, field or parameter that a query names, if it does."""
        owner, _, part = query.rpartition(".")
        classes = [cls for cls, name in self._classes.items() if name == (owner or part)]
        if not owner:
            return [_class_text(cls, _DETAILED) for cls in classes]
        lines = [line.strip() for cls in classes for line in describe_class(cls).splitlines()]
        lines += self._parameters(self._named[owner]) if owner in self._named else []
        return [f"{owner}.{abridge([line], _DETAILED)[0]}" for line in lines if line.startswith(f"{part}:")]

    def page(self, interest: Interest) -> Page:
        if self.whole:
            return self.whole
        mentioned = re.findall(r"\w+", " ".join([*interest.plans, *interest.requests[:1]]))
        named = [self._named[word] for word in mentioned if word in self._named]
        asked = in_turns(map(self._matches, interest.queries))
        ranked = in_turns(map(self._ranking.for_request, interest.requests))
        # Neither many old queries nor a long plan may crowd out the other, or the request.
        first = [*in_turns([asked, named]), *ranked]
        order = list(dict.fromkeys([*first[: _MATCHES * 2], *in_turns([first, ranked]), *self._tools]))
        wanted = {self._named[query] for query in interest.queries if query in self._named}.union(named)
        stubs = self._stubs(order, wanted)
        while len(policy := self._policy(stubs)) > 2 * _POLICY and len(stubs) > _MATCHES:
            stubs.popitem()
        tools, policy = "\n".join(stubs.values()), clip(policy, 2 * _POLICY)
        types = self._types(list(stubs), interest.queries, SIZE - len(tools) - max(0, len(policy) - _POLICY))
        index = _index([tool.identifier for tool in order if tool not in stubs])
        return Page("\n".join([tools, *index, _HOW_TO_ASK.format(self.finder)]), types, policy)

    def _stubs(self, order: Sequence[Tool], wanted: set[Tool]) -> dict[Tool, str]:
        stubs, room = {}, _ALL_STUBS
        share = min(_DETAILED, max(_BRIEF, room // max(1, len(order))))
        for place, tool in enumerate(order):
            if room < _BRIEF:
                break
            detailed = (_DETAILED if tool in wanted else 3 * _BRIEF) // (place + 1)
            stubs[tool] = self._stub(tool, min(room, max(share, detailed)))
            room -= len(stubs[tool]) + 1
        return stubs

    def _stub(self, tool: Tool, size: int) -> str:
        if len(whole := self._toolbox.stub(tool)) <= size:
            return whole
        description = clip(" ".join(tool.description.split()).replace('"""', "'''"), size // 4)
        end = f') -> {abridge([spell_as_held(tool.returns)], size // 4)[0]}:\n    """{description} """'
        parameters = abridge(self._parameters(tool), size - len(tool.identifier) - len(end))
        return "\n    ".join([f"def {tool.identifier}(", *parameters]) + f"\n{end}"

    def _parameters(self, tool: Tool) -> list[str]:
        lines = []
        for name, each in self._toolbox.signature(tool).parameters.items():
            if each.kind is each.KEYWORD_ONLY and "*," not in lines:
                lines.append("*,")
            if each.kind is each.VAR_KEYWORD:
                lines.append(f"**{name}: Any,")
                continue
            default = "" if each.default is each.empty else f" = {show_default(each.default)}"
            note = field_note(tool._inputs[name].info) if name in tool._inputs else ""
            lines.append(f"{name}: {spell_as_held(each.annotation)}{default},{note and f'  # {note}'}")
        return lines

    def _types(self, tools: Sequence[Tool], queries: Sequence[str], room: int) -> str:
        texts, spare = [], min(room, _ALL_ASKED_TYPES)
        for text in dict.fromkeys(chain.from_iterable(map(self._declarations, queries))):
            if len(text) < spare:
                texts.append(text)
                spare, room = spare - len(text) - 1, room - len(text) - 1
        asked = [cls for cls, name in self._classes.items() if name in queries]
        roots = [[*fields_of(cls).values()] for cls in asked]
        roots += [[tool.returns, *(each.annotation for each in tool.signature.parameters.values())] for tool in tools]
        for place, cls in enumerate(self._nearest_first(roots)):
            if room < _BRIEF:
                break
            if not any(f"class {self._classes[cls]}(" in text for text in texts if cls in asked):
                texts.append(_class_text(cls, min(room, max(2 * _BRIEF, 4 * _BRIEF // (place + 1)))))
                room -= len(texts[-1]) + 1
        return "\n".join(texts)

    def _nearest_first(self, roots: Sequence[Sequence[Any]]) -> Iterator[type]:
        """The classes that these groups of annotations lead to. Each round goes one level deeper, and two groups on."""
        seen: set[type] = set()
        level: list[Any] = []
        while level or roots:
            level, roots = [*chain.from_iterable(roots[:2]), *level], roots[2:]
            parts = (part for each in level for part in parts_of(each) if isinstance(part, type))
            found = [cls for cls in dict.fromkeys(parts) if cls in self._classes and cls not in seen]
            seen.update(found)
            yield from found
            level = [annotation for cls in found for annotation in fields_of(cls).values()]


def _class_text(cls: type, size: int) -> str:
    head, *lines = describe_class(cls).split("\n    ")
    return "\n    ".join([head, *abridge(lines, size - len(head))])


def _index(names: Sequence[str]) -> list[str]:
    """All the names if they fit. Otherwise the first of them, and how all of them begin."""
    if len(listed := ", ".join(names)) <= _INDEX:
        return [f"# Other tools: {listed}"] if names else []
    groups = Counter(re.split(r"(?<=.)(?:_|(?<=[a-z])(?=[A-Z]))", name)[0] for name in names)
    grouped = clip(", ".join(f"{group}* ({count})" for group, count in groups.most_common()), _INDEX // 4)
    first = listed[: _INDEX - len(grouped)].rpartition(", ")[0]
    return [f"# {len(names)} other tools: {first}, ...", f"# Their names begin: {grouped}"]
