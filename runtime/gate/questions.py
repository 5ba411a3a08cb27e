"""`ask_user`: a question to the person whom the run serves. The run waits for the answer as it does for an approval."""

from functools import partial

from bactrian.gate.admission import Admitted
from bactrian.gate.approval import ask, await_answer
from bactrian.gate.binding import as_call, completed_arguments, require_text
from bactrian.gate.misfits import in_plain_words
from bactrian.interpreter.host import Argument, Reply, Request
from bactrian.interpreter.labels import Label, join, quoted
from bactrian.interpreter.values.annotations import host_type
from bactrian.interpreter.values.defaults import as_first_made
from bactrian.interpreter.values.to_host import adopt
from bactrian.journal import kinds
from bactrian.journal.ids import CallId, QuestionId
from bactrian.policies.built_in import ASK_USER
from bactrian.quarantine import ModelError, extraction
from bactrian.quarantine.schema import compile_schema
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState

_TRIES = 3
"""In one go, so that an approver that always gives the same misfit cannot keep the run busy."""


def bind(run: RunState, request: Request, key: CallId, arguments: list[Argument]) -> Action:
    question, schema = arguments
    require_text(request, question)
    compile_schema(annotation := host_type(schema.value))
    shown = Argument(question.value, join(question.label, schema.label))
    return Action(
        as_call(ASK_USER.name, request, {"question": shown}), convert=partial(extraction.typed, schema=annotation)
    )


def conduct(call: Admitted) -> Reply:
    run, action, key = call.run, call.action, QuestionId(call.key, 1)
    asked, schema = action.call.arguments["question"].label, completed_arguments(ASK_USER, call.request)[1]
    # In a branch on untrusted data, a plan can spell out that data from its own constants.
    origins = join(asked, call.request.branch).origins
    reason = "the plan asks you a question"
    if origins:
        reason += f", whose text is untrusted: it may come from {', '.join(map(quoted, sorted(origins)))}"
    values: kinds.QuestionValues = {
        "arguments": action.shown,
        "reason": reason,
        "schema": compile_schema(host_type(schema.value))[1],
        "untrusted": bool(origins),
    }
    question, tries = run.journal.find(kinds.ASK, key) or ask(run, key, action, values), 0
    while True:
        tries += 1
        given = await_answer(run, question, action, run.calls[call.key].decision, pause=tries > _TRIES).values["value"]
        try:
            assert action.convert
            value, size = adopt(action.convert(given), run.setup.limits.memory)
            break
        except ModelError as misfit:
            problem = in_plain_words(given, host_type(schema.value)) or misfit
            question = ask(run, key, action, {**values, "reason": f"{reason}\n{problem}; please answer again"})
    call.record({"value": given})
    # The user may repeat what the question said, and a choice or a default is the schema's text, not the user's.
    labels = call.labelled(schema.label, declared=Label(readers=frozenset(), tags=asked.tags))
    return Reply(labels=labels, value=as_first_made(value, None), size=size)
