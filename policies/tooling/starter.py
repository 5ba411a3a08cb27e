"""The text of a first policy for a set of tools."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from textwrap import fill, indent

from bactrian.policies.built_in import TABLE, reserved
from bactrian.policies.signatures import ToolSignature, fields, follow, kinds
from bactrian.policies.tooling.fitting_packs import Fit, fitting_packs
from bactrian.policies.tooling.lint import is_destination
from bactrian.policies.values import quote

_READS = re.compile(r"(get|list|search|read|find|fetch|look_?up|show|check|query|view|count)(_|$|[A-Z])")
_READER_FIELDS = ("sender", "recipients", "to", "cc", "owner", "participants", "attendees", "shared_with", "members")
_RESERVED = ("args", "context", "true", "false", "none", "not")

_HEADER = """\
# A safe start: every call of a tool needs approval, and every result is untrusted and private.
# The commented lines are guesses from names and types. Where one is right, enable it and delete that tool's `ask`,
# since `ask` beats `allow`. Then run `bactrian policy check` and `bactrian policy test`.
"""
_BUILT_IN_NOTES = (
    "# `observe` lets the planner look at results and then plan on. It sees trusted values whole, private ones\n"
    "# included, and never text that an outsider wrote.\n",
    "# `ask_user` lets a plan put a question to the user, and wait for the answer.\n",
)


@dataclass(frozen=True, slots=True)
class Origin:
    """The MCP server that a tool is from, and what that server claims of it."""

    server: str
    hints: Mapping[str, bool]


class Starter:
    """What can be suggested for some tools."""

    def __init__(self, signatures: Iterable[ToolSignature], origins: Mapping[str, Origin]) -> None:
        self._tools = [tool for tool in signatures if not reserved(tool.name)]
        self._origins = origins
        servers = {name: origin.server for name, origin in origins.items()}
        self.packs = {fit.pack: fit for fit in fitting_packs(self._tools, servers)}
        self.read_only: dict[str, list[ToolSignature]] = {}
        """By server, the tools that it says change nothing."""
        for tool in self._tools:
            if (origin := origins.get(tool.name)) and origin.hints.get("readOnlyHint") is True:
                self.read_only.setdefault(origin.server, []).append(tool)

    def policy(self, packs: Collection[str] = (), believed: Collection[str] = ()) -> str:
        """Allows no tool unasked, except by the packs and the servers' hints that a person has accepted."""
        sections = [self._pack(fit, is_accepted=name in packs) for name, fit in self.packs.items()]
        settled = {tool for name in packs for tool in self.packs[name].tools.values()}
        for server in believed:
            reads = [tool for tool in self.read_only[server] if tool.name not in settled]
            settled |= {tool.name for tool in reads}
            rules = "".join(f"{self._hinted_rule(tool)}\n" for tool in reads)
            sections.append(f"# The MCP server {server!a} says that these change nothing.\n{rules}")
        asked = [tool for tool in self._tools if tool.name not in settled]
        sections += ["\n".join([*self._suggestions(tool), f"ask {quote(tool.name)}\n"]) for tool in asked]
        ending = _ending(asked, self._tools, "no other tool" if settled else "no tool")
        header = _HEADER + ("# The packs and hints that you accepted are the exception.\n" if settled else "")
        return "\n".join([header, *sections, *ending])

    def _pack(self, fit: Fit, *, is_accepted: bool) -> str:
        tools = fill(f"The pack `{fit.pack}` has rules for {', '.join(map(quote, fit.tools.values()))}.", 118)
        if is_accepted:
            return f"{indent(tools, '# ')}\n{fit.include}\n"
        advice = f"If they do what it expects, write this policy again with `--pack {fit.pack}`, which adds:"
        return indent(f"{tools}\n{advice}\n  {fit.include}\n", "# ")

    def _hinted_rule(self, tool: ToolSignature) -> str:
        """Unless a server says otherwise, a tool may reach the outside, and take its arguments there."""
        if self._origins[tool.name].hints.get("openWorldHint") is False or not tool.parameters:
            return _read_rule(tool)
        return f"read {quote(tool.name)} when public({_names(['args'], tool)}) else ask"

    def _suggestions(self, tool: ToolSignature) -> Iterator[str]:
        name, origin = quote(tool.name), self._origins.get(tool.name)
        yield f"# {name}({', '.join(map(quote, tool.parameters))})"
        hint = origin.hints.get("readOnlyHint") if origin else None
        if hint is True:
            yield "# Its server says that it changes nothing. If you believe that:"
            yield f"#   {self._hinted_rule(tool)}"
        elif hint is None and _READS.match(tool.name):
            caveat = " (a URL leaves the house, so it must hold no secret)" if _links(tool) else ""
            yield f"# If it changes nothing{caveat}:"
            yield f"#   {_read_rule(tool)}"
        else:
            yield "# If the user's request alone should be able to make this call:"
            yield f"#   allow {name} when trusted({_names(['args', 'context'], tool)}) else ask"
            return
        yield from _sources(tool)


def _ending(asked: Sequence[ToolSignature], tools: Sequence[ToolSignature], which: str) -> list[str]:
    """The harmless built-in calls, and a test."""
    sections, names = [], {tool.name for tool in tools}
    verdicts = dict.fromkeys((quote(tool.name) for tool in asked), "ask")
    # A tool of the host's keeps its name, so a rule for that name would let the tool run unasked.
    harmless = [row.name for row in TABLE if row.needs_grant and not row.has_effects and row.name not in names]
    if harmless:
        notes = [note for note in _BUILT_IN_NOTES if any(f"`{name}`" in note for name in harmless)]
        sections.append(f"{''.join(notes)}allow {', '.join(harmless)}\n")
        verdicts |= dict.fromkeys(harmless, "allow")
    calls = "".join(f"    {name}() is {verdict}\n" for name, verdict in verdicts.items())
    return [*sections, f'test "{which} runs without approval" {{\n{calls}}}\n']


def _links(tool: ToolSignature) -> list[str]:
    return [key for key, parameter in tool.parameters.items() if is_destination(key, parameter, read=True)]


def _read_rule(tool: ToolSignature) -> str:
    links = ", ".join(map(_argument, _links(tool)))
    return f"read {quote(tool.name)}" + (f" when public({links})" if links else "")


def _sources(tool: ToolSignature) -> Iterator[str]:
    name = quote(tool.name)
    listed = kinds(tool.returns) == {"list"}
    record = follow(tool.returns, (None,)) if listed else tool.returns
    known = fields(record) if isinstance(record, type) and kinds(record) == {"record"} else {}
    if readers := [f".{field}" for field in _READER_FIELDS if field in known]:
        yield "# If the people that a result names may read it:"
        if listed:
            yield f"#   source {name}: untrusted, common_readers"
        yield f"#   source {name}{'[*]' if listed else ''}: untrusted, readers({', '.join(readers)})"
    elif not _links(tool):
        yield "# Only if no outsider can write any of its result:"
        yield f"#   source {name}: trusted, private"


def _names(words: list[str], tool: ToolSignature) -> str:
    """`args` and `context` are ambiguous where the tool has arguments of those names."""
    if any(word in tool.parameters for word in words):
        return ", ".join(map(_argument, tool.parameters))
    return ", ".join(words)


def _argument(name: str) -> str:
    return f"`{name}`" if name in _RESERVED else quote(name)
