"""`extract`: a question to the quarantined model, which has no tools and gives a typed answer."""

from functools import partial
from hashlib import sha256
from typing import Any

from bactrian.gate.binding import as_call, require_text
from bactrian.interpreter.host import Argument, Request
from bactrian.interpreter.labels import join
from bactrian.interpreter.values.annotations import host_type
from bactrian.interpreter.values.to_host import to_json
from bactrian.journal.ids import CallId
from bactrian.journal.records import judged
from bactrian.policies.built_in import EXTRACT
from bactrian.quarantine import ModelError, extraction
from bactrian.quarantine.attachments import described, with_bytes
from bactrian.quarantine.schema import compile_schema
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState


def as_shown(run: RunState, key: CallId, parameter: str, value: Any) -> Any:
    """An argument as JSON, with a few words in place of bytes; unless its stored decision spells them out."""
    shown, decided = described(with_bytes(value)), judged(run.journal, key)
    return to_json(value) if decided and decided.values["arguments"].get(parameter) != shown else shown


def bind(run: RunState, request: Request, key: CallId, arguments: list[Argument]) -> Action:
    instruction, *rest, schema = arguments
    data = rest[0] if rest else Argument(None, request.spread)
    require_text(request, instruction)
    if isinstance(data.value, type):
        raise TypeError("`extract` takes the data second and the schema third: `extract(instruction, data, schema)`")
    annotation, plain = host_type(schema.value), with_bytes(data.value)

    def perform(action: Action) -> Any:
        if run.quarantine is None:
            raise ModelError("there is no model to ask; give the agent a `quarantine` or a `planner`")
        return extraction.ask(run.quarantine, instruction.value, plain, annotation)

    # The schema is part of what the model is told.
    told = Argument(instruction.value, join(instruction.label, schema.label))
    shown = Argument(as_shown(run, key, "data", data.value), data.label)
    call = as_call(EXTRACT.name, request, {"instruction": told, "data": shown})
    question = partial(_digest, instruction.value, plain, annotation)
    return Action(call, perform, convert=partial(extraction.typed, schema=annotation), question=question)


def _digest(instruction: str, data: Any, annotation: Any) -> str | None:
    """`repr` keeps apart all that the model can tell apart: the order of keys, 1 and True, an image and its name."""
    try:
        return sha256(repr((instruction, data, compile_schema(annotation)[1])).encode()).hexdigest()
    except Exception:  # The call fails in the same way when it is made, and that is recorded.
        return None
