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
    stepping_stub: str = ""
    """Takes the place of `stub` where the policy also allows a call that ends a plan."""
    inner_stub: str = ""
    """Takes the place of both for a sub-plan's planner."""
    is_judged: bool = True
    """Whether it is the policy's business. If not, no rule can name or match it."""
    needs_grant: bool = True
    """Whether a rule must allow it by name."""
    is_withheld: bool = True
    """Whether a run whose `tools` do not name it must do without it."""
    has_effects: bool = True
    counts_as_tool_call: bool = True
    is_transparent: bool = False
    """Its result and its errors carry the labels of what it was sent, and no others."""
    needs_model: bool = False
    has_sub_plan: bool = False
    ends_plan: bool = False
    endorsable: str | None = None
    """The parameter whose text a person can make their own by vouching for it."""
    activity: str = ""
    """What a display says while the call is under way."""
    is_reserved: bool = False
    """No tool may take its names. That is only for those of the first release: a later one gives way to the tool,
    and exists only for a policy that names it."""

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
    spellings={"delegate": Spelling(_signature("instructions", "tools", returns=str))},
    stub='''def delegate(instructions: str, tools: list, returns: type = str):
    """Only when asked to do what some text says: another planner carries it out with just these tools.
    It sees the instructions and nothing else of yours, and its calls are as untrusted as they are."""''',
    stepping_stub='''def delegate(instructions: str, tools: list, returns: type = str):
    """Hands a goal to another planner, which reads tool results in full and works step by step with just these tools.
    Use it when the next steps depend on untrusted text that you cannot foresee, such as an unknown site or
    instructions in a mail. Never write your own loop that extracts the next action and dispatches it.
    It sees only `instructions`, so state the whole goal, and put the text in as it is rather than a summary.
    Give it every tool that the goal may turn out to need: the policy still judges each call. Once it has read untrusted
    text, all that it passes is untrusted. So wrap a tool in your own `def` to fix an argument that you know or to hide
    a secret: it sees a function's signature and docstring only, and what the body fixes stays trusted.
    Returns its answer as the type `returns`, or raises MissingTool or ToolError."""''',
    needs_model=True,
    has_sub_plan=True,
    endorsable="instructions",
    is_reserved=True,
)
OBSERVE = BuiltIn(
    name="observe",
    parameters={"values": Parameter(dict[str, object])},
    spellings={"observe": Spelling(inspect.Signature([inspect.Parameter("values", inspect.Parameter.VAR_KEYWORD)]))},
    stub='''def observe(**values):
    """Ends this plan and shows you the values. You then write the next plan, with your variables and functions kept.
    Use it when what to do next depends on a result: write the steps that you are sure of, then observe, as the last
    line, outside any `if`, loop or `try`. Do not guess, or write a branch for every case or a loop that dispatches.
    Trusted values are shown whole. Of untrusted ones you see only True, False, None, constants of your own plans, and
    whether a container holds none, one or several; other text and numbers show as their type. So ask closed
    questions, as many as you need in one schema, and keep the details in variables:
    `observe(state=extract("What does it ask for?", reply, Literal["nothing", "code", "login", "other"]))`.
    An action's reply may say that it is not done yet, so observe that before you report success. What you have
    printed stays in the answer.
    After you observe untrusted or private data, the context of later calls is so too; constants stay trusted."""''',
    inner_stub='''def observe(**values):
    """Ends this plan and shows you the values in full. You then write the next plan, with your variables kept.
    Work step by step: make a few calls, observe their results as the last line, and go on until the goal is reached.
    If a plan fails you are shown the error, and can go on from there."""''',
    is_withheld=False,
    has_effects=False,
    counts_as_tool_call=False,
    needs_model=True,
    ends_plan=True,
)
ASK_USER = BuiltIn(
    name="ask_user",
    parameters={"question": Parameter(str)},
    spellings={"ask_user": Spelling(_signature("question", schema=str), {"question": ("question", "schema")})},
    stub='''def ask_user(question: str, schema: type = str):
    """Waits for the user's answer, which is trusted and private. Only for what the request leaves open and no tool
    can tell you. Do not ask for permission: the policy does that."""''',
    is_withheld=False,
    has_effects=False,
    counts_as_tool_call=False,
)
FINAL_ANSWER = BuiltIn(
    name="final_answer",
    parameters={"value": Parameter()},
    spellings={"final_answer": Spelling(_signature("value"))},
    stub="""Ends the plan, and hands the value to the program that made the request. Every way through your last plan
    must come to it; printing does not. If the request cannot be met and no value can say so, raise an error.""",
    is_judged=False,
    needs_grant=False,
    is_withheld=False,
    has_effects=False,
    counts_as_tool_call=False,
    ends_plan=True,
)
TABLE = [EXTRACT, DELEGATE, OBSERVE, ASK_USER, FINAL_ANSWER]


def judged() -> list[BuiltIn]:
    return [row for row in TABLE if row.is_judged]


def beside(tools: Container[str], named: Container[str]) -> dict[str, BuiltIn]:
    """By name, the rows that a host has, given its tools and the names in its policy's rules."""
    return {row.name: row for row in judged() if row.is_reserved or (row.name in named and row.name not in tools)}


def named_in(names: Set[str]) -> list[BuiltIn]:
    """The rows that a plan which uses these names may put to the policy."""
    return [row for row in judged() if not names.isdisjoint(row.spellings)]


def reserved(name: str) -> BuiltIn | None:
    """The row that a name stands for whatever tools the host has, for code that has only a record of a call."""
    return next((row for row in TABLE if row.is_reserved and name in row.spellings), None)
