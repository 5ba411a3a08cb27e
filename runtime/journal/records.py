"""How decisions and endings are written as events, and a `Run` read back from them with no agent."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from heapq import nsmallest
from typing import Any, NamedTuple

from bactrian.grammar.diagnostics import Diagnostic
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, Source, join
from bactrian.journal.approvals import as_request, open_questions
from bactrian.journal.events import Event
from bactrian.journal.journal import Journal
from bactrian.policies import Call, Decision, Rule
from bactrian.results import CallOutcome, ModelUsage, Run, ToolCall, Usage

Fields = dict[str, Any]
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

    def add_result(self, key: str, labels: LabelTree) -> None:
        self._unwritten[key] = labels

    def fields(self, call: Call) -> Fields:
        results = self.results()  # First, because it ties new sources to their calls.
        arguments = {name: self.describe(argument.label) for name, argument in call.arguments.items()}
        return {"argument_labels": arguments, "context_label": self.describe(call.context), **results}

    def results(self) -> Fields:
        """The whole label of each result since this was last asked."""
        trees, self._unwritten = self._unwritten, {}
        return {"result_labels": {key: _summary(self._index(key, tree)) for key, tree in trees.items()}}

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
    results: Fields = {}
    for event in journal.events:
        if event.kind == "inherit":
            yield recorded_label(event.values["label"])
        elif event.kind in ("decision", "pause", "end"):
            values = event.values
            results |= values.get("result_labels", {})
            summaries = [*values.get("result_labels", {}).values(), *values.get("argument_labels", {}).values()]
            yield from map(_covering, [*summaries, values.get("context_label", {})])
    for event in journal.events:
        if event.kind == "result" and event.key not in results:
            yield strictest(event.details["tool"])


def _covering(summary: Fields) -> Label:
    """A reader whom the summary leaves out, or whose name it may have cut short, is not admitted."""
    named = summary.get("readers")
    readers = None if named is None else frozenset(name for name in named if len(name) < _NAME_LENGTH)
    return Label(frozenset(summary.get("origins", ())), readers, frozenset(summary.get("tags", ())))


def decision_fields(decision: Decision) -> tuple[Fields, Fields]:
    """The details, then the values: which clause failed depends on the data."""
    rule = decision.rule and asdict(decision.rule)
    details = {"verdict": decision.verdict, "rule": rule, "because": decision.because, "blind": decision.blind}
    return details, {"clause": decision.clause, "explanation": decision.explanation}


def recorded_decision(event: Event) -> Decision:
    details, values = event.details, event.values
    return Decision(
        verdict=details["verdict"],
        rule=details["rule"] and Rule(**details["rule"]),
        because=details["because"],
        blind=details["blind"],
        clause=values["clause"],
        explanation=values["explanation"],
    )


def label_fields(label: Label) -> Fields:
    readers = None if label.readers is None else sorted(label.readers)
    return {"origins": sorted(label.origins), "readers": readers, "tags": sorted(label.tags)}


def recorded_label(fields: Fields) -> Label:
    readers = None if fields["readers"] is None else frozenset(fields["readers"])
    return Label(frozenset(fields["origins"]), readers, frozenset(fields["tags"]))


def ending_fields(run: Run) -> tuple[Fields, Fields]:
    labels = {label: number for number, label in enumerate(dict.fromkeys([run.label, *(own for _, own in run.pieces)]))}
    details = {"status": run.status, "seconds": run.usage.seconds, "tool_calls": run.usage.tool_calls}
    return details, {
        "texts": [text for text, _ in run.pieces],
        "text_labels": [labels[label] for _, label in run.pieces],
        "labels": list(map(label_fields, labels)),
        "output_label": Provenance().describe(run.label),
        "error": run.error and asdict(run.error),
        "plan": run.plan,
    }


class Bequest(NamedTuple):
    """The labels that a turn leaves to the others, even if they cannot replay it."""

    context: Label
    world: Label

    def fields(self) -> Fields:
        return {"bequest": {"context": label_fields(self.context), "world": label_fields(self.world)}}


def recorded_bequests(journal: Journal) -> tuple[list[Bequest], bool]:
    """Those written with the run's pauses and its end, and whether they cover every step that it has taken."""
    bequests, is_complete = [], True
    for event in journal.events:
        if event.kind in ("plan", "decision", "start", "result"):
            is_complete = False
        elif event.kind in ("pause", "end") and (left := event.values.get("bequest")):
            bequests.append(Bequest(recorded_label(left["context"]), recorded_label(left["world"])))
            is_complete = True
    return bequests, is_complete


def model_usage(events: Iterable[Event]) -> dict[str, ModelUsage]:
    usage: dict[str, ModelUsage] = {}
    for spent in [event.details for event in events if event.kind == "model"]:
        earlier = usage.get(spent["model"], ModelUsage())
        usage[spent["model"]] = ModelUsage(
            calls=earlier.calls + 1,
            input_tokens=earlier.input_tokens + spent["input_tokens"],
            output_tokens=earlier.output_tokens + spent["output_tokens"],
            cost=earlier.cost + spent["cost"],
        )
    return usage


def stored_run(journal: Journal) -> Run:
    """The run as of its last pause or its end. Arguments and results come as plain JSON values."""
    ending = journal.find("end") or journal.find("pause")
    details: Any = ending.details if ending else {"status": "paused", "seconds": 0.0, "tool_calls": 0}
    values = ending.values if ending else {}
    labels = [*map(recorded_label, values.get("labels", ()))] or [CLEAN]
    keys = dict.fromkeys(event.key for event in journal.events if event.kind == "decision")
    return Run(
        id=journal.run_id,
        status=details["status"],
        pieces=tuple(zip(values.get("texts", ()), map(labels.__getitem__, values.get("text_labels", ())), strict=True)),
        label=labels[0],
        error=Diagnostic(**values["error"]) if values.get("error") else None,
        plan=values.get("plan"),
        calls=tuple(_stored_call(journal, key) for key in keys),
        pending=tuple(map(as_request, open_questions(journal))),
        usage=Usage(tool_calls=details["tool_calls"], seconds=details["seconds"], models=model_usage(journal.events)),
    )


def _stored_call(journal: Journal, key: str) -> ToolCall:
    decided, reuse, answer = (journal.find(kind, key) for kind in ("decision", "reuse", "answer"))
    assert decided
    result = journal.find("result", reuse.details["of"] if reuse else key)
    outcome: CallOutcome = "failed"
    if result:
        outcome = "reused" if reuse else result.details["outcome"]
    elif journal.find("start", key):
        outcome = "failed" if decided.details["tool"] == "delegate" else "in doubt"
    elif answer and answer.details["answer"] != "granted":
        outcome = "refused"
    elif decided.details["verdict"] != "allow":
        outcome = "denied" if decided.details["verdict"] == "deny" else "waiting"
    return ToolCall(
        tool=decided.details["tool"],
        arguments=decided.values["arguments"],
        line=decided.details["line"],
        decision=recorded_decision(decided),
        outcome=outcome,
        _result=(lambda: result.values.get("value")) if result else None,
    )
