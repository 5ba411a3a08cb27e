"""Each call with its decision, its labelled arguments and its result; and what people were asked."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bactrian.forms import Field
from bactrian.grammar.diagnostics import counted
from bactrian.journal import kinds
from bactrian.journal.approvals import open_questions
from bactrian.journal.ids import QuestionId
from bactrian.journal.journal import Journal
from bactrian.report.labelled_calls import MARKS, Described, LabelledCall, first_answer, sources, trust, verdict_of
from bactrian.report.markup import Child, Html, badge, clipped, preview, quoted, table, tag

_FEW_CALLS = 100
_VALUE_LENGTH, _VALUE_LENGTH_AMONG_MANY, _EXPLANATION_LENGTH = 4000, 400, 4000
_MOST_OPEN = 10


def list_calls(calls: Sequence[LabelledCall]) -> list[Html]:
    opened = [labelled.key for labelled in calls if labelled.notable][-_MOST_OPEN:]
    few = len(calls) <= _FEW_CALLS

    def entries(chosen: Sequence[LabelledCall]) -> list[Html]:
        return [
            _call(labelled, roomy=few or labelled.key in opened, opened=labelled.key in opened) for labelled in chosen
        ]

    if few:
        return entries(calls)
    routine = [labelled for labelled in calls if not labelled.notable]
    summary = tag("summary", f"{counted(len(routine), 'call')} allowed and done")
    folded = [tag("details", summary, entries(routine), css="fold")] if routine else []
    return entries([labelled for labelled in calls if labelled.notable]) + folded


def _call(labelled: LabelledCall, *, roomy: bool, opened: bool) -> Html:
    call, decision = labelled.call, labelled.call.decision
    limit = _VALUE_LENGTH if roomy else _VALUE_LENGTH_AMONG_MANY
    summary = tag(
        "summary",
        tag("span", str(labelled.key), css="faint"),
        tag("code", tag("b", call.tool)),
        tag("code", preview(dict(call.arguments), 120)[1:].removesuffix("}"), css="gist"),
        badge(decision.verdict),
        badge(call.outcome),
    )
    rows: list[list[Child]] = [
        [tag("code", name), quoted(value, limit), describe(labelled.labels[name])]
        for name, value in call.arguments.items()
    ]
    if labelled.context:
        rows.append(
            ["Context", tag("span", "What decided that this line ran", css="faint"), describe(labelled.context)]
        )
    if labelled.result is not None:
        failure = {name: labelled.result[name] for name in ("error", "limit", "arguments") if name in labelled.result}
        value = quoted(failure or labelled.result["value"], limit)
        part = "Error" if failure else "Shown to the planner" if labelled.is_observation else "Result"
        rows.append([part, value, describe(labelled.result_label)])
    place = tag("a", f"{labelled.plan_name}, line {call.line}", href=f"#line-{labelled.plan}-{call.line}")
    caller = labelled.place.caller
    lent = [", in a function lent to ", tag("a", caller.name, href=f"#plan-{caller.key}")] if caller else None
    body = tag(
        "div",
        tag("pre", clipped(decision.explanation, _EXPLANATION_LENGTH), css="explanation"),
        table(("Part", "Value", "Label"), rows, "parts") if rows else None,
        tag("small", "Called from ", place, lent),
        id=f"call-{labelled.key}",  # A link to the inside of a closed `details` opens it.
    )
    return tag("details", summary, body, css="call", open=opened)


def describe(label: Described) -> Child:
    if label is None:
        return tag("span", "not recorded", css="faint")
    kind = trust(label)
    return [
        tag("span", f"{MARKS[kind]} {kind}", css=f"chip {kind}"),
        tag("span", _readers(label), css="chip"),
        [tag("span", f"tag {name}", css="chip") for name in label.get("tags", ())],
        tag("small", "Origins: ", ", ".join(label["origins"])) if kind == "untrusted" else None,
        tag("small", "Readers: ", tag("code", preview(label["readers"], 400))) if label.get("readers") else None,
        [_source(source) for source in sources(label)],
    ]


def _readers(label: Mapping[str, Any]) -> str:
    if "readers" not in label:
        return "public"
    return counted(label["reader_count"], "reader") if label["readers"] else "private"


def _source(source: Mapping[str, Any]) -> Html:
    name = tag("code", clipped(source["tool"] + source["path"], 200))
    key, author = source["call"], source["author"]
    where = [tag("a", name, href=f"#call-{key}"), f", call {key}"] if key else [name, f", line {source['line']}"]
    return tag("small", "From ", where, author and [", written by ", tag("code", preview(author, 200))])


def approval_rows(journal: Journal) -> Iterator[list[Child]]:
    still_open = {question.sequence for question in open_questions(journal)}
    for question in journal.every(kinds.ASK):
        if question.details.get("wants_result"):
            continue
        is_open = question.sequence in still_open
        key, answer = QuestionId.parse(question.key).call, first_answer(journal, question)
        said: list[Child] = [badge(verdict_of(answer, is_open=is_open))]
        if answer:
            said.append(tag("small", moment(answer.time)))
            if "by" in answer.details:
                said.append(tag("small", f"By {answer.details['by']}"))
            if "changes" in answer.values:
                said += [tag("small", "Amended to"), quoted(answer.values["changes"], _VALUE_LENGTH)]
            if "reason" in answer.values:
                said.append(quoted(answer.values["reason"], _EXPLANATION_LENGTH))
            if "vouched" in answer.values:
                said += [tag("small", "Vouched for"), quoted(answer.values["vouched"], _VALUE_LENGTH_AMONG_MANY)]
            if "value" in answer.values:
                said.append(quoted(answer.values["value"], _VALUE_LENGTH))
            if "failure" in answer.values:
                said.append(quoted(answer.values["failure"], _VALUE_LENGTH_AMONG_MANY))
        elif is_open and question.details["expires"]:
            said.append(tag("small", f"Expires {moment(question.details['expires'])}"))
        call: Child = [tag("code", question.details["tool"]), f" {key}"]
        if journal.find(kinds.DECISION, key):
            call = tag("a", call, href=f"#call-{key}")
        else:  # It was asked about ahead, so its arguments are nowhere else on the page.
            call = [call, tag("small", "Not reached"), quoted(question.values["arguments"], _VALUE_LENGTH)]
        reason = tag("pre", clipped(question.values["reason"], _EXPLANATION_LENGTH))
        yield [[call, tag("small", moment(question.time))], [wording(question.values), reason], said]


def wording(asked: kinds.QuestionValues) -> Child:
    """The text and the choices of a plan's question. A request for approval has none."""
    if "schema" not in asked:
        return None
    field, kind = Field.of(asked["schema"]), "untrusted" if asked.get("untrusted") else "trusted"
    return [
        tag("span", f"{MARKS[kind]} {kind} question", css=f"chip {kind}"),
        quoted(asked["arguments"]["question"], _VALUE_LENGTH),
        tag(
            "small",
            ["Choices: ", tag("code", preview(field.choices, 400))] if field.choices else f"Wants {field.wanted}",
        ),
    ]


def moment(time: str) -> str:
    return f"{time[:10]} {time[11:19]} UTC"
