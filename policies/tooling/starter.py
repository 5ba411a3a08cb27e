"""The text of a first policy for a set of tools."""

import re
from collections.abc import Iterable, Iterator

from bactrian.policies.built_in import TABLE, reserved
from bactrian.policies.signatures import ToolSignature, fields, follow, kinds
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


def starter_policy(signatures: Iterable[ToolSignature]) -> str:
    """A policy that allows no tool unasked, with suggestions as comments."""
    tools = [tool for tool in signatures if not reserved(tool.name)]
    sections = ["\n".join([*_suggestions(tool), f"ask {quote(tool.name)}\n"]) for tool in tools]
    verdicts = dict.fromkeys((quote(tool.name) for tool in tools), "ask")
    # A tool of the host's keeps its name, so a rule for that name would let the tool run unasked.
    harmless = [row.name for row in TABLE if row.needs_grant and not row.has_effects and row.name not in verdicts]
    if harmless:
        notes = [note for note in _BUILT_IN_NOTES if any(f"`{name}`" in note for name in harmless)]
        sections.append(f"{''.join(notes)}allow {', '.join(harmless)}\n")
        verdicts |= dict.fromkeys(harmless, "allow")
    calls = "".join(f"    {name}() is {verdict}\n" for name, verdict in verdicts.items())
    sections.append(f'test "no tool runs without approval" {{\n{calls}}}\n')
    return "\n".join([_HEADER, *sections])


def _suggestions(tool: ToolSignature) -> Iterator[str]:
    name = quote(tool.name)
    yield f"# {name}({', '.join(map(quote, tool.parameters))})"
    if not _READS.match(tool.name):
        yield "# If the user's request alone should be able to make this call:"
        yield f"#   allow {name} when trusted({_names(['args', 'context'], tool)}) else ask"
        return
    links = [key for key, parameter in tool.parameters.items() if is_destination(key, parameter, read=True)]
    yield "# If it changes nothing" + (" (a URL leaves the house, so it must hold no secret):" if links else ":")
    yield f"#   read {name}" + (f" when public({', '.join(map(_argument, links))})" if links else "")
    listed = kinds(tool.returns) == {"list"}
    record = follow(tool.returns, (None,)) if listed else tool.returns
    known = fields(record) if isinstance(record, type) and kinds(record) == {"record"} else {}
    if readers := [f".{field}" for field in _READER_FIELDS if field in known]:
        yield "# If the people that a result names may read it:"
        if listed:
            yield f"#   source {name}: untrusted, common_readers"
        yield f"#   source {name}{'[*]' if listed else ''}: untrusted, readers({', '.join(readers)})"
    elif not links:
        yield "# Only if no outsider can write any of its result:"
        yield f"#   source {name}: trusted, private"


def _names(words: list[str], tool: ToolSignature) -> str:
    """`args` and `context` are ambiguous where the tool has arguments of those names."""
    if any(word in tool.parameters for word in words):
        return ", ".join(map(_argument, tool.parameters))
    return ", ".join(words)


def _argument(name: str) -> str:
    return f"`{name}`" if name in _RESERVED else quote(name)
