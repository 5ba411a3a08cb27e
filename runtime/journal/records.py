"""How decisions and endings are written as events, and a `Run` read back from them with no agent."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from functools import partial
from heapq import nsmallest
from typing import Any

from bactrian.grammar.diagnostics import Diagnostic
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, Source, join
from bactrian.interpreter.values.to_host import to_json
from bactrian.journal import codec, kinds
from bactrian.journal.approvals import answer_fields, answer_to, as_request, handed_out, open_questions
from bactrian.journal.events import SMALL, Event, decoded, held_size
from bactrian.journal.ids import CallId, QuestionId
from bactrian.journal.journal import Journal
from bactrian.journal.kinds import Entry, Fields
from bactrian.journal.outline import Outline
from bactrian.journal.return_types import stored_answer
from bactrian.journal.store_protocol import QUEUED, RUNNING
from bactrian.policies import Call, Decision, Rule
from bactrian.results import CallOutcome, ModelUsage, Run, ToolCall, Usage

_READERS_NAMED = 8
_NAME_LENGTH = 200


class Provenance:
    """Describes labels for a reader of the journal, each source with the call that gave it.

    A result is labelled only after it is stored. Its label travels with the next decision or the
    ending, which saves a commit.
    """

    def __init__(self) -> None:
        self._calls: dict[Source, str] = {}
        self._unwritten: dict[str, LabelTree] = {}
        self._written: dict[str, Fields] = {}

    def recall(self, journal: Journal) -> None:
        """So that a replay writes a label again only if it has changed."""
        self._written = dict(result_labels(journal))

    def add_result(self, key: CallId, labels: LabelTree) -> None:
        self._unwritten[str(key)] = labels

    def results(self) -> dict[str, Fields]:
        """The whole label of each result since this was last asked."""
        trees, self._unwritten = self._unwritten, {}
        summaries = {key: _summary(self._index(key, tree)) for key, tree in trees.items()}
        return {key: summary for key, summary in summaries.items() if summary != self._written.get(key)}

    def describe(self, label: Label) -> Fields:
        """Empty for what is trusted and public, and came from no call."""
        sources = [
            {
                "call": self._calls.get(source),
                "tool": source.tool,
                "line": source.line,
                "path": source.path,
                "author": source.author and source.author[:_NAME_LENGTH],
                "trusted": source.declared.trusted and source.inputs.trusted,
            }
            for source in label.trail
        ]
        return _summary(label) | ({"sources": sources} if sources else {})

    def _index(self, key: str, tree: LabelTree) -> Label:
        whole, pending = CLEAN, [tree]
        while pending:
            label, parts = pending.pop()
            whole = whole if whole.covers(label) else join(whole, label)
            for source in label.trail:
                self._calls[source] = key
            if parts:  # The later parts of a long result share a few nodes.
                pending += {id(part): part for part in parts.values()}.values()
        return whole


def _summary(label: Label) -> Fields:
    fields: Fields = {name: sorted(held) for name, held in (("origins", label.origins), ("tags", label.tags)) if held}
    if label.readers is not None:
        fields["readers"] = [reader[:_NAME_LENGTH] for reader in nsmallest(_READERS_NAMED, label.readers)]
        fields["reader_count"] = len(label.readers)
    return fields


def described_labels(journal: Journal, strictest: Callable[[str], Label]) -> Iterator[Label]:
    """Labels that together cover all that a run was handed. `strictest` covers any result of a tool."""
    results = list(result_labels(journal))
    labelled = {key for key, _ in results}
    yield from (_covering(summary) for _, summary in results)
    for event in journal.events:
        if kinds.INHERIT.matches(event) or kinds.STORED.matches(event):
            yield recorded_label(event.values["label"])
        elif kinds.DECISION.matches(event):
            values = event.values
            yield from map(_covering, [*values.get("argument_labels", {}).values(), values.get("context_label", {})])
        elif kinds.RESULT.matches(event) and event.key not in labelled:
            yield strictest(event.details["tool"])


def result_labels(journal: Journal) -> Iterator[tuple[str, Fields]]:
    """Each call's key with the label of its result, as often as that was written."""
    for event in journal.among(kinds.DECISION, kinds.PAUSE, kinds.END):
        if kinds.DECISION.matches(event) or kinds.is_ending(event):
            yield from event.values.get("result_labels", {}).items()


def _covering(summary: Fields) -> Label:
    """A reader whom the summary leaves out, or whose name it may have cut short, is not admitted."""
    named = summary.get("readers")
    readers = None if named is None else frozenset(name for name in named if len(name) < _NAME_LENGTH)
    return Label(frozenset(summary.get("origins", ())), readers, frozenset(summary.get("tags", ())))


def decision_details(decision: Decision, call: Call) -> kinds.DecisionDetails:
    """Which clause failed depends on the data, so that and the explanation are values."""
    rule = decision.rule
    return {
        "verdict": decision.verdict,
        "rule": {"text": rule.text, "file": rule.file, "line": rule.line} if rule else None,
        "because": decision.because,
        "blind": decision.blind,
        "tool": call.tool,
        "line": call.line,
    }


def judged(journal: Journal, key: CallId) -> kinds.Decided | None:
    """The event that fixes a call's arguments: its decision, or else the preview that a person was asked about."""
    return journal.find(kinds.DECISION, key) or journal.find(kinds.PREVIEW, key)


def recorded_decision(event: kinds.Decided) -> Decision:
    details, values = event.details, event.values
    return Decision(
        verdict=details["verdict"],
        rule=Rule(**details["rule"]) if details["rule"] else None,
        because=details["because"],
        blind=details["blind"],
        clause=values["clause"],
        explanation=values["explanation"],
    )


def shadow_decision(journal: Journal, key: CallId) -> Decision | None:
    """What a shadow policy said of the call as it now stands, if that differs."""
    event, decided = journal.find(kinds.SHADOW, key), journal.find(kinds.DECISION, key)
    new = event.details["new"] if event else None
    if not (event and decided and new) or event.details["amended"] != decided.details.get("amended", []):
        return None
    rule = Rule(**new["rule"]) if new["rule"] else None
    return None if new["verdict"] == decided.details["verdict"] else Decision(verdict=new["verdict"], rule=rule)


def label_fields(label: Label) -> kinds.StoredLabel:
    readers = None if label.readers is None else sorted(label.readers)
    return {"origins": sorted(label.origins), "readers": readers, "tags": sorted(label.tags)}


def recorded_label(fields: kinds.StoredLabel) -> Label:
    readers = None if fields["readers"] is None else frozenset(fields["readers"])
    return Label(frozenset(fields["origins"]), readers, frozenset(fields["tags"]))


def ending_fields(run: Run, *, replayable: bool) -> tuple[kinds.EndingDetails, kinds.EndingValues]:
    labels = {label: number for number, label in enumerate(dict.fromkeys([run.label, *(own for _, own in run.pieces)]))}
    details: kinds.EndingDetails = {
        "status": run.status,
        "seconds": run.usage.seconds,
        "tool_calls": run.usage.tool_calls,
        "replayable": replayable,
    }
    values: kinds.EndingValues = {
        "texts": [text for text, _ in run.pieces],
        "text_labels": [labels[label] for _, label in run.pieces],
        "labels": list(map(label_fields, labels)),
        "output_label": Provenance().describe(run.label),
        "error": asdict(run.error) if run.error else None,
        "plan": run.plan,
    }
    if run.returned:
        values["value_label"] = label_fields(run.returned.label)
    return details, values


def recorded_world(journal: Journal) -> tuple[Label, bool]:
    """The label of the run's writes, as of its pauses and its end; and whether that covers every step that it took."""
    world, is_complete = CLEAN, True
    for event in journal.events:
        if event.kind in (kinds.PLAN, kinds.DECISION, kinds.START, kinds.RESULT):
            is_complete = False
        elif kinds.is_ending(event) and (left := event.values.get("world")):
            world, is_complete = join(world, recorded_label(left)), True
    return world, is_complete


def model_usage(events: Iterable[Event]) -> dict[str, ModelUsage]:
    usage: dict[str, ModelUsage] = {}
    for spent in [event.details for event in events if kinds.MODEL.matches(event)]:
        earlier = usage.get(spent["model"], ModelUsage())
        usage[spent["model"]] = ModelUsage(
            calls=earlier.calls + 1,
            input_tokens=earlier.input_tokens + spent["input_tokens"],
            output_tokens=earlier.output_tokens + spent["output_tokens"],
            cost=earlier.cost + spent["cost"],
        )
    return usage


def identified(run: Run, journal: Journal) -> Run:
    """With whose it is, and what was asked."""
    given, role = journal.first.values, journal.header["role"]
    return replace(
        run,
        user=given["user"],
        role=role,
        conversation=journal.conversation,
        request=given["request"],
    )


def current_run(journal: Journal) -> Run:
    """As `stored_run`, but one that has not begun, or has gone on since its last pause, says so."""
    run = stored_run(journal)
    if journal.status in (QUEUED, RUNNING):
        return replace(run, status="queued" if journal.status == QUEUED else "running", pending=())
    return run


def stored_run(journal: Journal) -> Run:
    """The run as of its last pause or its end. Arguments and results come as plain JSON values."""
    keys = dict.fromkeys(CallId.parse(event.key) for event in journal.every(kinds.DECISION))
    outline = Outline(() if journal.ended or journal.cancelled else journal.events)
    run = Run(
        id=journal.run_id,
        status="paused",
        calls=tuple(_stored_call(journal, key, is_under_way=outline.is_under_way(key)) for key in keys),
        pending=tuple(map(as_request, open_questions(journal))),
        usage=Usage(models=model_usage(journal.every(kinds.MODEL))),
        lost_variables=tuple(recall.values["lost"]) if (recall := journal.find(kinds.RECALL)) else (),
    )
    run = identified(run, journal)
    if journal.ending is None:
        return run
    details, values = journal.ending.details, journal.ending.values
    labels = list(map(recorded_label, values["labels"]))
    return replace(
        run,
        status=details["status"],
        pieces=tuple(zip(values["texts"], map(labels.__getitem__, values["text_labels"]), strict=True)),
        label=labels[0],
        error=Diagnostic(**values["error"]) if values["error"] else None,
        plan=values["plan"],
        returned=stored_answer(journal, recorded_label(values["value_label"])) if "value_label" in values else None,
        usage=replace(run.usage, tool_calls=details["tool_calls"], seconds=details["seconds"]),
    )


def result_of(journal: Journal, key: CallId) -> Entry[kinds.ResultDetails, kinds.ResultValues] | None:
    """The call's own result, or that of the earlier call which stands for it."""
    reuse = journal.find(kinds.REUSE, key)
    return journal.find(kinds.RESULT, CallId.parse(reuse.details["of"]) if reuse else key)


def recorded_value(result: Event, classes: Mapping[str, type] | None = None) -> Any:
    """A copy of what a call returned, for the host: as JSON, unless the tools' classes are given."""
    value = decoded(result, classes).get("value")
    return to_json(value) if classes is None else value


class StoredArguments(Mapping[str, Any]):
    """A call's arguments, of which those that are not `held` are read from its decision each time."""

    def __init__(
        self, decided: kinds.Decided, names: Iterable[str], held: Fields, restore: Callable[[str, Any], Any]
    ) -> None:
        self._decided, self._names, self._held, self._restore = decided, dict.fromkeys(names), held, restore

    def __getitem__(self, name: str) -> Any:
        if name in self._held or name not in self._names:
            return self._held[name]
        return self._restore(name, self._decided.values["arguments"][name])

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(dict(self))


def small_names(shown: Fields) -> list[str]:
    return [name for name, value in shown.items() if len(codec.encode(value)) <= SMALL]


def recorded_arguments(decided: kinds.Decided) -> Mapping[str, Any]:
    shown = decided.values["arguments"]
    if held_size(decided):
        return shown
    return StoredArguments(decided, shown, {name: shown[name] for name in small_names(shown)}, lambda _, value: value)


def _handed_outcome(journal: Journal, key: CallId, handed: kinds.Question) -> CallOutcome:
    """For a call that the caller was given, and that has no result."""
    answer, is_effect = answer_to(journal, handed), journal.find(kinds.START, key) is not None
    if answer and kinds.said(answer) != "granted":
        return "in doubt" if is_effect else "refused"
    is_over = journal.ended or journal.cancelled or journal.every(kinds.PLAN)[-1].sequence > handed.sequence
    if is_effect:
        return "in doubt" if is_over or answer else "waiting"
    return "failed" if is_over else "waiting"


def _stored_call(journal: Journal, key: CallId, *, is_under_way: bool) -> ToolCall:
    decided, answer = journal.find(kinds.DECISION, key), journal.find(kinds.ANSWER, QuestionId(key))
    assert decided
    result = result_of(journal, key)
    outcome: CallOutcome = "failed"
    if result:
        outcome = "reused" if journal.find(kinds.REUSE, key) else result.details["outcome"]
    elif (question := journal.find(kinds.ASK, QuestionId(key, 1))) and question.details.get("wants_answer"):
        said = answer_to(journal, question)
        outcome = "refused" if said and kinds.said(said) != "granted" else "waiting"
    elif handed := handed_out(journal, key):
        outcome = _handed_outcome(journal, key, handed)
    elif started := journal.find(kinds.START, key):
        outcome = "in doubt" if "attempt" in started.details else "waiting" if is_under_way else "failed"
    elif answer and kinds.said(answer) != "granted":
        outcome = "refused"
    elif decided.details["verdict"] != "allow":
        outcome = "denied" if decided.details["verdict"] == "deny" else "waiting"
    return ToolCall(
        tool=decided.details["tool"],
        arguments=recorded_arguments(decided),
        line=decided.details["line"],
        decision=recorded_decision(decided),
        outcome=outcome,
        shadow=shadow_decision(journal, key),
        _result=partial(recorded_value, result) if result else None,
        **answer_fields(journal, key),
    )
