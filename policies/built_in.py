"""The calls that a plan has without any tool, as rows of one table.

Policies, the prompt, the forecast, the budget and the displays ask a row what a call is like, and never know one by its
name. `gate/built_in.py` adds the two columns that need a run: how a call is bound, and how it is carried out.
"""

import inspect
from collections.abc import Container, Mapping, Set
from dataclasses import dataclass

from bactrian.policies.signatures import Parameter, ToolSignature


@dataclass(frozen=True, slots=True)
class Spelling:
    """One way for a plan to write a built-in call."""

    signature: inspect.Signature
    feeds: Mapping[str, tuple[str, ...]] | None = None
    """For each parameter that the policy sees, the plan's own whose labels it gets. The first gives its value.

    With None, the forecast assumes nothing of the arguments.
    """


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class BuiltIn:
    name: str
    """As policies and journals have it."""
    parameters: Mapping[str, Parameter]
    """As the policy sees them."""
    spellings: Mapping[str, Spelling]
    """By the names that plans use."""
    stub: str = ""
    """What the planner is shown if the run may make the call. Empty if the prompt's own text teaches it."""
    needs_grant: bool = True
    """Whether a rule must allow it by name, and a run's `tools` can withhold it."""
    has_effects: bool = True
    counts_as_tool_call: bool = True
    is_transparent: bool = False
    """Its result and its errors carry the labels of what it was sent, and no others."""
    needs_model: bool = False
    has_sub_plan: bool = False
    endorsable: str | None = None
    """The parameter whose text a person can make their own by vouching for it."""
    activity: str = ""
    """What a display says while the call is under way."""
    is_reserved: bool = False
    """No tool may take its names. That is only for those of the first release: a later one gives way to the tool."""

    @property
    def signature(self) -> ToolSignature:
        return ToolSignature(self.name, self.parameters)


def _signature(*required: str, **optional: object) -> inspect.Signature:
    defaults = dict.fromkeys(required, inspect.Parameter.empty) | optional
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature([inspect.Parameter(name, kind, default=default) for name, default in defaults.items()])


EXTRACT = BuiltIn(
    name="extract",
    parameters={"instruction": Parameter(str), "data": Parameter()},
    # The schema is part of what the model is told.
    spellings={
        "extract": Spelling(
            _signature("instruction", data=None, schema=str),
            {"instruction": ("instruction", "schema"), "data": ("data",)},
        ),
        "query_ai_assistant": Spelling(
            _signature("query", output_schema=str), {"instruction": ("query", "output_schema"), "data": ()}
        ),
    },
    needs_grant=False,
    has_effects=False,
    counts_as_tool_call=False,
    is_transparent=True,
    needs_model=True,
    activity="the quarantined model is reading",
    is_reserved=True,
)
DELEGATE = BuiltIn(
    name="delegate",
    parameters={"instructions": Parameter(str), "tools": Parameter(list[str])},
    spellings={"delegate": Spelling(_signature("instructions", "tools"))},
    stub='''def delegate(instructions: str, tools: list) -> str:
    """Only when asked to do what some text says: has it carried out with just these tools. Returns a report."""''',
    needs_model=True,
    has_sub_plan=True,
    endorsable="instructions",
    is_reserved=True,
)
TABLE = [EXTRACT, DELEGATE]


def beside(tools: Container[str]) -> dict[str, BuiltIn]:
    """By name, the rows that a host with these tools has."""
    return {row.name: row for row in TABLE if row.is_reserved or row.name not in tools}


def named_in(names: Set[str]) -> list[BuiltIn]:
    """The rows that a plan which uses these names may call."""
    return [row for row in TABLE if not names.isdisjoint(row.spellings)]


def reserved(name: str) -> BuiltIn | None:
    """The row that a name stands for whatever tools the host has, for code that has only a record of a call."""
    return next((row for row in TABLE if row.is_reserved and name in row.spellings), None)
