"""Starts, resumes and cancels runs. Whoever holds a run's journal here is the only one who can carry it on."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from secrets import token_hex
from typing import Any

from bactrian.grammar.diagnostics import Diagnostic
from bactrian.interpreter.values.to_host import given_as_json
from bactrian.journal import kinds
from bactrian.journal.approvals import Response, record_answers
from bactrian.journal.errors import StoreError, UnknownRun, Unreplayable
from bactrian.journal.events import Event
from bactrian.journal.ids import FIRST_PLAN
from bactrian.journal.journal import Interrupted, Journal, require_run
from bactrian.journal.records import ending_fields, stored_run
from bactrian.journal.storage import Store
from bactrian.results import Run
from bactrian.runs import parking
from bactrian.runs.conversations import admit
from bactrian.runs.plan_loop import Session
from bactrian.state.run_state import Setup
from bactrian.threads import Flag, resolved
from bactrian.tools.registry import Authority, Toolbox

Listener = Callable[[Event], object]
_RESUMABLE = "nothing is lost: the run stays as its journal has it, and `resume` carries it on"
_CANCELLED = "the run was cancelled"


def new_run_id() -> str:
    return token_hex(8)


def create(
    store: Store,
    run_id: str,
    authority: Authority,
    placement: kinds.Placement,
    *,
    request: str | None = None,
    plan: str | None = None,
    inputs: Mapping[str, Any] | None = None,
    conversation: str | None = None,
) -> Journal:
    """Write down what a run is to do. Raises `StoreError`."""
    if not isinstance(inputs, Mapping | None):
        raise TypeError(f"`inputs` takes a dictionary of values by name, not {type(inputs).__name__}")
    given = None if inputs is None else {str(name): given_as_json(value) for name, value in inputs.items()}
    if conversation is not None:
        admit(store, conversation, authority.user)
    values: kinds.Work = {"user": authority.user, "request": request, "plan": plan, "inputs": given}
    details: kinds.Beginning = {"role": authority.role, **placement, "parent": None}
    return Journal.create(store, run_id, conversation, details, values)


def _binding(toolbox: Toolbox, authority: Authority) -> kinds.Placement:
    """Ties a run to the tools that it may use."""
    return {
        "granted": toolbox.granted_names(authority),
        "tools": toolbox.fingerprints(authority),
        "policy": toolbox.policy_digest,
    }


def begin(setup: Setup, run_id: str, authority: Authority, **work: Any) -> Journal:
    journal = create(setup.store, run_id, authority, _binding(setup.toolbox, authority), **work)
    _tell(setup.on_event, journal.events[0])
    return journal


def start(setup: Setup, authority: Authority, stop: Flag | None = None, **work: Any) -> Run:
    run_id = new_run_id()
    try:
        with begin(setup, run_id, authority, **work) as journal:
            return drive(setup, journal, {}, stop)
    except StoreError as error:
        return _unavailable(run_id, error)


def resume(setup: Setup, run_id: str, answers: Mapping[str, Response], stop: Flag | None = None) -> Run:
    """`stop` is given by an asynchronous caller, whose thread ends with this call."""
    try:
        if require_run(setup.store, run_id).length > parking.SHORT_JOURNAL:
            work = partial(_resume_parked, setup, run_id, answers, stop)
            if run := parking.on_lasting_thread(run_id, work) if stop else work():
                return run
        with Journal.claim(setup.store, run_id) as journal:
            return stored_run(journal) if journal.ended else drive(setup, journal, answers, stop)
    except StoreError as error:
        return _unavailable(run_id, error)


def _resume_parked(setup: Setup, run_id: str, answers: Mapping[str, Response], stop: Flag | None) -> Run:
    """Carry the run on from where it is parked, or else replay it. Either way it may be parked afterwards."""
    parked = parking.take(setup, run_id)
    try:
        with Journal.claim(setup.store, run_id, known=parked.journal if parked else None) as journal:
            if parked and journal is parked.journal:
                parked.session.take_up(stop)
                return drive(setup, journal, answers, stop, parked.session, lambda _: parked.drive())
            if parked:
                parked.drop()
            play = partial(parking.drive, setup, journal)
            return stored_run(journal) if journal.ended else drive(setup, journal, answers, stop, None, play)
    finally:
        if parked and parked.is_taken:
            parked.drop()


def drive(
    setup: Setup,
    journal: Journal,
    answers: Mapping[str, Response],
    stop: Flag | None = None,
    session: Session | None = None,
    play: Callable[[Session], Run] = Session.drive,
) -> Run:
    """Carry on a run that the caller has claimed. If it is interrupted it comes back `failed`, but stays open."""
    listen(journal, setup.on_event)
    try:
        if journal.cancelled:  # It may have been marked as it paused, and its tools need not be there to end it.
            return end_unplayed(journal, _CANCELLED)
        if "tools" not in journal.header and (refusal := _accept(setup.toolbox, journal)):
            return end_unplayed(journal, refusal)
        session = session or Session(setup, journal, stop)
        if answers:  # An approval is not spent on a run that cannot go on.
            session.require_tools()
            record_answers(journal, answers)
        return play(session)
    except Interrupted as interruption:
        cause = interruption.cause
    if journal.cancelled:
        with suppress(Interrupted):
            return end_unplayed(journal, _CANCELLED)
    # A turn that cannot enter its conversation has done nothing, and its queue would offer it again for ever.
    if journal.queue and isinstance(cause, Unreplayable | UnknownRun) and not journal.find(kinds.PLAN, FIRST_PLAN):
        with suppress(Interrupted):
            return end_unplayed(journal, str(cause))
    failed = _unavailable(journal.run_id, cause, help=_RESUMABLE)
    return replace(session.so_far(), status="failed", error=failed.error, pending=()) if session else failed


def _accept(toolbox: Toolbox, journal: Journal) -> str | None:
    """Bind a queued run, whose submitter had no tools to check it against; or say why that cannot be done."""
    try:
        authority = toolbox.authority(journal.first.values["user"], journal.header["role"], journal.header["asked"])
    except ValueError as error:
        return str(error)
    journal.write(kinds.ACCEPT.new(None, _binding(toolbox, authority), {}))
    return None


def cancel(store: Store, run_id: str, on_event: Listener | None = None) -> Run | None:
    """The run as it ended; or None if it is only marked, for whoever has it or takes it up next to end it."""
    require_run(store, run_id)
    store.cancel(run_id)
    with suppress(StoreError, Interrupted), Journal.claim(store, run_id) as journal:
        listen(journal, on_event)
        return stored_run(journal) if journal.ended else end_unplayed(journal, _CANCELLED)
    return None


def end_unplayed(journal: Journal, reason: str) -> Run:
    run = replace(stored_run(journal), status="failed", error=Diagnostic(message=reason), pending=())
    details, values = ending_fields(run, replayable=False)
    journal.forgo_replay()
    journal.write(kinds.END.new(None, details, values), run.status)
    return run


def _unavailable(run_id: str, error: StoreError, help: str | None = None) -> Run:
    return Run(id=run_id, status="failed", error=Diagnostic(message=str(error), help=help))


def listen(journal: Journal, on_event: Listener | None) -> None:
    journal.listener = partial(_tell, on_event)


def _tell(on_event: Listener | None, event: Event) -> None:
    if on_event is None:
        return
    try:
        resolved(on_event(event))
    except Exception:
        import logging

        logging.getLogger("bactrian").exception("`on_event` raised; the run goes on")
