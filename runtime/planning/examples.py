"""Example requests and plans for a small planner, made from the signatures of its own tools.

A small model copies what it is shown. So an example calls only tools that the planner really has, and only those that
read: a copy of one passes the check, and makes no effect.
"""

import keyword
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from bactrian.interpreter.library import BUILTINS
from bactrian.planning.drafting import plan_message
from bactrian.planning.hints import is_record, item_of, name_field, read_field
from bactrian.quarantine.model import Message
from bactrian.tools.annotations import bare, fields_of
from bactrian.tools.tool import Tool

_PROSE_FIELDS = ("body", "text", "content", "message", "description")

_Example = tuple[str, str]
"""A request and its plan."""


def examples(readers: Sequence[Tool]) -> list[Message]:
    """One or two of each kind that the tools' types allow."""
    chosen = [*islice(_reading(readers), 1), *islice(_adding(readers), 1), *islice(_finding(readers), 2)]
    return [message for request, plan in chosen for message in (Message("user", request), plan_message(plan))]


def _reading(readers: Sequence[Tool]) -> Iterator[_Example]:
    for tool in readers:
        returns, required = bare(tool.returns), _required(tool)
        if [*required.values()] != [str]:
            continue
        if str in (returns, item_of(returns)):
            variable = text = "text"
        elif prose := next((name for name in _fields(returns, str) if name in _PROSE_FIELDS), None):
            variable = _noun(returns, readers)
            text = read_field(variable, returns, prose)
        else:
            continue
        yield (
            f"What colour is the bike? It is in the {tool.name.rpartition('_')[2]}",
            f'{variable} = {tool.identifier}({next(iter(required))}="bike")\n'
            f'print(extract("What colour is the bike?", {text}))',
        )


def _adding(readers: Sequence[Tool]) -> Iterator[_Example]:
    for call, record, noun in _listings(readers):
        for field in _fields(record, float)[:1]:
            code = f"print(sum({read_field(noun, record, field)} for {noun} in {call}))"
            yield "How much is it altogether?", code


def _finding(readers: Sequence[Tool]) -> Iterator[_Example]:
    for call, record, noun in _listings(readers):
        key = name_field(record)
        wanted = next((name for name in _fields(record, str, int, float) if name != key), None)
        if key and wanted:
            yield (
                f"Get Robin's {noun} {wanted}",
                f"for {noun} in {call}:\n"
                f'    if "robin" in {read_field(noun, record, key)}.lower():\n'
                f"        print({read_field(noun, record, wanted)})",
            )


def _listings(readers: Sequence[Tool]) -> Iterator[tuple[str, type, str]]:
    """Each call without arguments that lists records, with their class and a variable for one."""
    for tool in readers:
        if is_record(record := item_of(bare(tool.returns))) and not _required(tool):
            yield f"{tool.identifier}()", record, _noun(record, readers)


def _required(tool: Tool) -> dict[str, object]:
    parameters = tool.signature.parameters.values()
    return {each.name: bare(each.annotation) for each in parameters if each.default is each.empty}


def _fields(record: Any, *types: type) -> list[str]:
    fields = fields_of(record) if is_record(record) else {}
    return [name for name, each in fields.items() if name.isidentifier() and bare(each) in types]


def _noun(record: type, readers: Sequence[Tool]) -> str:
    noun = record.__name__.lower()
    is_taken = keyword.iskeyword(noun) or noun in BUILTINS or any(tool.identifier == noun for tool in readers)
    return noun if noun.isidentifier() and not is_taken else "item"
