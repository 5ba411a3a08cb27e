"""The journal's format: every kind of event, with its key, its details and its values.

Details go into the audit log as they are, so they never hold data from a tool. Values are stored apart, and the log has
only their hash. Their types here are those that `Journal.values` gives back; `Event.values` has them as JSON.

Stored runs must keep opening: a field is never renamed or removed, and a new one is `NotRequired`.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Generic, Literal, NamedTuple, NotRequired, TypedDict, TypeGuard, TypeVar

from bactrian.journal.events import Event
from bactrian.journal.ids import CallId, DefaultId, Key, PlanId, QuestionId, key_text
from bactrian.policies.calls import Verdict
from bactrian.results import Status

K = TypeVar("K", bound=Key)
D = TypeVar("D", bound=Mapping[str, Any])
V = TypeVar("V", bound=Mapping[str, Any])
Fields = dict[str, Any]


class Entry(Event, Generic[D, V]):
    """An event of a known kind, for the type checker. At run time it is a plain `Event`."""

    details: D
    values: V


class NewEntry(NamedTuple, Generic[D, V]):
    """What `Journal.write` makes an event of."""

    kind: str
    key: str
    details: D
    values: V


class Kind(str, Generic[K, D, V]):
    """Equal to the `kind` of its events."""

    def new(self, key: K, details: D, values: V) -> NewEntry[D, V]:
        return NewEntry(str(self), key_text(key), details, values)

    def matches(self, event: Event) -> TypeGuard[Entry[D, V]]:
        return event.kind == self


class Nothing(TypedDict):
    pass


# The run


class Accepted(TypedDict, total=False):
    """Ties a run to its tools. A run that waits in a queue has none of this yet."""

    granted: list[str]
    tools: dict[str, str]
    """By name, the fingerprint of each tool's interface."""
    policy: str
    needs_deps: bool
    """Whether its tools and facts were given `deps`, without which it is not carried on."""


class Placement(Accepted, total=False):
    """A run begins either with its tools or in a queue."""

    queue: str
    asked: list[str] | None
    """The tools that a queued run was limited to."""


class Beginning(Placement):
    role: str | None
    parent: str | None
    """The turn before it. Only releases whose turns stored no variables name one."""


class Header(Beginning):
    format: int


class Work(TypedDict):
    user: str | None
    request: str | None
    plan: str | None
    inputs: Fields | None
    """As JSON, from an earlier release."""
    variables: NotRequired[Fields]
    """The inputs, as `runs/inputs.py` records them."""
    returns: NotRequired[Mapping[str, Any]]
    """The type of the value that it is to give: see `return_types.py`."""
    instructions: NotRequired[str]
    """What the host added to the agent's instructions for this run."""


class Setback(TypedDict):
    cause: Literal["lost worker", "unexpected error"]


class StoredLabel(TypedDict):
    origins: list[str]
    readers: list[str] | None
    tags: list[str]


class Inherited(TypedDict):
    label: StoredLabel


class Recalled(TypedDict):
    snapshot: str
    """The digest of what the conversation held when this turn began."""
    number: int
    """Its place in the order of turns."""
    seen: StoredLabel
    """Covers all that the turns before it were handed."""
    lost: list[str]
    """The variables that it found to be lost."""
    unreadable: NotRequired[list[str]]
    """Those whose stored value it could not read, with any that its host and later planners are not told of."""
    new_fields: NotRequired[dict[str, list[str]]]
    """By variable, the fields that its classes had gained when this turn first read it."""


class EndingDetails(TypedDict):
    status: Status
    seconds: float
    tool_calls: int
    replayable: bool


class EndingValues(TypedDict):
    texts: list[str]
    text_labels: list[int]
    """For each text, its place in `labels`."""
    labels: list[StoredLabel]
    """The first is the run's."""
    output_label: NotRequired[Fields]
    value_label: NotRequired[StoredLabel]
    """If the run gave a value, which its last `validation` holds."""
    error: Fields | None
    plan: str | None
    result_labels: NotRequired[dict[str, Fields]]
    world: NotRequired[StoredLabel]
    """Covers what the run has written to the outside, for the turns that overlap it or get none of its variables."""
    changes: NotRequired[Fields]
    """What a turn leaves to its conversation. It names each variable's stored value by its digest."""


class OutputValues(TypedDict):
    start: int
    """How many pieces the run had printed before these."""
    texts: list[str]
    text_labels: list[int]
    labels: list[StoredLabel]


RUN = Kind[None, Header, Work]("run")
"""Always the first event."""
ACCEPT = Kind[None, Accepted, Nothing]("accept")
"""A worker took the run from its queue."""
SETBACK = Kind[None, Setback, Nothing]("setback")
RECALL = Kind[None, Nothing, Recalled]("recall")
"""A turn took its place in its conversation. It is written again if the turn finds another variable lost."""
INHERIT = Kind[CallId, Nothing, Inherited]("inherit")
"""What other turns added to the label of a call's result."""
PAUSE = Kind[None, EndingDetails, EndingValues]("pause")
END = Kind[None, EndingDetails, EndingValues]("end")
OUTPUT = Kind[None, Nothing, OutputValues]("output")
"""Settled output, written only while somebody follows the run. A pause and the end hold all of the output so far."""


# Plans and models


class Planning(TypedDict):
    model: str


Occasion = Literal["request", "step", "replan"]


class PlanDetails(TypedDict):
    ok: bool
    needs_review: bool
    source: NotRequired[str | None]
    """Only if its planner has been shown no data, which the plan might quote."""
    occasion: NotRequired[Occasion]
    """What it answers: a request or a delegation, an observation, or a failure."""


class Interface(TypedDict):
    """What a plan relies on in a tool. A field or member of a class is named `Class.name`."""

    takes: dict[str, str]
    required: list[str]
    order: list[str]
    """The parameters that the plan may give by position."""
    gives: dict[str, str]
    idempotent: bool


class PlanValues(TypedDict):
    interfaces: NotRequired[dict[str, Interface]]
    limits: NotRequired[dict[str, float]]
    source: str | None
    error: Fields | None
    cache_key: NotRequired[str | None]
    redrafted: NotRequired[bool]
    looked_up: NotRequired[list[str]]
    """The names and words by which its planner has asked to see more tools, oldest first."""


class ReviewDetails(TypedDict):
    accepted: bool


class ReviewValues(TypedDict):
    refusal: str | None


class ModelCall(TypedDict):
    model: str
    input_tokens: int
    output_tokens: int
    cost: float
    seconds: float


class Clock(TypedDict):
    now: datetime


class Default(TypedDict):
    value: Any


PLANNING = Kind[PlanId, Planning, Nothing]("planning")
"""The planner is about to be asked."""
PLAN = Kind[PlanId, PlanDetails, PlanValues]("plan")
REVIEW = Kind[PlanId, ReviewDetails, ReviewValues]("review")
MODEL = Kind[None, ModelCall, Nothing]("model")
CLOCK = Kind[CallId, Nothing, Clock]("clock")
"""The time that a plan saw between this call and the next."""
DEFAULT = Kind[DefaultId | CallId, Nothing, Default]("default")
"""A value that could come out otherwise on a replay. Under a call, it is the result with its defaults filled in."""


# Calls


class Keyed(TypedDict, total=False):
    idempotency_key: str


class DecisionDetails(Keyed):
    computed: NotRequired[float]
    """The processor time that the plan had taken."""
    tool: str
    line: int
    verdict: Verdict
    rule: Fields | None
    because: str | None
    blind: str
    built_in: NotRequired[bool]
    """Tells a built-in call from a tool of the host that has its name."""
    amended: NotRequired[list[str]]
    """The parameters whose values a person gave."""


class Amendment(TypedDict):
    """What people have changed in a call."""

    changes: Fields
    answer: int
    """The sequence number of the last answer that changed it."""
    doubts: list[str]
    """The reasons to ask that this answer brought about, and so does not cover."""


class DecisionValues(TypedDict):
    amendment: NotRequired[Amendment]
    clause: str | None
    explanation: str
    arguments: Fields
    facts: Fields
    result_labels: NotRequired[dict[str, Fields]]
    """By call, for the results since the last decision."""
    argument_labels: NotRequired[dict[str, Fields]]
    context_label: NotRequired[Fields]
    defaults: NotRequired[Mapping[str, Any]]


class QuestionDetails(TypedDict):
    tool: str
    line: int
    in_doubt: bool
    expires: str | None
    ahead: NotRequired[bool]
    """It was asked while an earlier call was still waiting, so the plan may never come to its call."""
    wants_answer: NotRequired[bool]
    """It asks for a value, and not for approval. If the value does not fit, it is asked again under the same key."""
    wants_result: NotRequired[bool]
    """It hands a call that has passed the gate to the caller, who runs the tool."""
    revision: NotRequired[int]
    """How often an amendment has made it another question."""


class QuestionValues(TypedDict):
    arguments: Fields
    reason: str
    schema: NotRequired[Fields]
    untrusted: NotRequired[bool]


Said = Literal["granted", "refused", "expired", "done"]


class AnswerDetails(TypedDict):
    tool: str
    answer: Said
    by: NotRequired[str]
    amended: NotRequired[list[str]]
    """The parameters for which the approval gives other values. Then `answer` is "refused": see `said`."""


class AnswerValues(TypedDict, total=False):
    vouched: Any
    fingerprint: str
    """Of the value vouched for, if its JSON does not tell it from others."""
    failure: str
    reason: str
    """Of a refusal."""
    changes: Fields
    value: Any
    """The answer to a question that wants one, or the result of a call that the caller made, as JSON."""
    raised: "ResultValues"
    """The error of a call that the caller made."""
    in_doubt: bool


class Attempt(Keyed):
    tool: str
    attempt: NotRequired[int]
    """From 1. A call that only leads to others, as one that delegates does, has none and is never in doubt."""
    by_caller: NotRequired[bool]


class ResultDetails(TypedDict):
    tool: str
    outcome: Literal["done", "failed", "in doubt"]
    elapsed: NotRequired[float]


class ResultValues(TypedDict, total=False):
    """A value and its size; or the name of an error or of a limit, and its arguments."""

    value: Any
    size: int
    error: str
    limit: str
    arguments: list[Any]
    label: StoredLabel
    """Of what an observation showed."""
    cause: Fields
    """Of an error, the fields of its `Cause`."""


class Reuse(TypedDict):
    tool: str
    of: str
    """The earlier call whose result stands for this one."""


class Judgement(TypedDict):
    verdict: Verdict
    rule: Fields | None


class Comparison(TypedDict):
    """A decision, beside that of a candidate policy."""

    tool: str
    line: int
    amended: list[str]
    old: Judgement
    new: Judgement | None
    problem: str | None
    """Why there is no `new`, or why it may be wrong."""


class Shadowed(Comparison):
    policy: str
    """The digest of the shadow policy."""


SHADOW = Kind[CallId, Shadowed, Nothing]("shadow")
"""A shadow policy judged the call otherwise, or could not judge it. It is only ever shown."""
DECISION = Kind[CallId, DecisionDetails, DecisionValues]("decision")
"""A call that has not begun is judged again on a resume, so the last one counts."""
PREVIEW = Kind[CallId, DecisionDetails, DecisionValues]("preview")
"""The decision on a call that a person is asked about before the plan has come to it. It permits nothing."""
ASK = Kind[QuestionId, QuestionDetails, QuestionValues]("ask")
ANSWER = Kind[QuestionId, AnswerDetails, AnswerValues]("answer")
START = Kind[CallId, Attempt, Nothing]("start")
"""Written before an effect is made. A read has none."""
RESULT = Kind[CallId, ResultDetails, ResultValues]("result")
REUSE = Kind[CallId, Reuse, Nothing]("reuse")
FACTS = Kind[CallId, Nothing, Fields]("facts")
"""The facts that labelled a result, each under the text of its call."""
STORED = Kind[CallId, Nothing, Inherited]("stored")
"""The label that was saved for the storage which a call used, when its result arrived."""

Question = Entry[QuestionDetails, QuestionValues]
Answered = Entry[AnswerDetails, AnswerValues]
Started = Entry[Attempt, Nothing]
Decided = Entry[DecisionDetails, DecisionValues]
Planned = Entry[PlanDetails, PlanValues]
Ending = Entry[EndingDetails, EndingValues]


def is_ending(event: Event) -> TypeGuard[Ending]:
    return event.kind in (PAUSE, END)


def said(answer: Answered) -> Said:
    """An amendment is stored as a refusal of the call as it was, so that an older release does not make that call."""
    return "granted" if "amended" in answer.details else answer.details["answer"]
