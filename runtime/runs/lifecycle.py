"""Starts, resumes and cancels runs. Whoever holds a run's journal here is the only one who can carry it on."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from secrets import token_hex
from typing import Any

from bactrian.gate.amendments import require_fitting
from bactrian.gate.caller import storable
from bactrian.grammar.diagnostics import Diagnostic
from bactrian.interpreter.limits import Limits
from bactrian.journal import kinds
from bactrian.journal.approvals import record_answers
from bactrian.journal.errors import Busy, StoreError, UnknownRun, Unreplayable
from bactrian.journal.events import Event
from bactrian.journal.ids import FIRST_PLAN
from bactrian.journal.journal import Interrupted, Journal, interrupting, require_run
from bactrian.journal.output import settled_output, with_output
from bactrian.journal.records import ending_fields, identified, stored_run
from bactrian.journal.responses import Answers
from bactrian.journal.store_protocol import Store
from bactrian.planning.prompts import instructions_text
from bactrian.policies.context import RunContext
from bactrian.results import Run
from bactrian.runs import parking
from bactrian.runs.conversations import admit, require_name
from bactrian.runs.inputs import record_inputs
from bactrian.runs.plan_loop import Session
from bactrian.state.replay import STACK_IS_FULL, is_stack_half_full
from bactrian.state.run_state import Setup
from bactrian.threads import Flag, resolved
from bactrian.tools.registry import Authority
from bactrian.tools.wanted import stored_type

Listener = Callable[[Event], object]
_RESUMABLE = "nothing is lost: the run stays as its journal has it, and `resume` carries it on"
_CANCELLED = "the run was cancelled"


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    """What a run is asked to do. Its journal keeps all of it."""

    request: str | None = None
    plan: str | None = None
    inputs: Mapping[str, Any] | None = None
    conversation: str | None = None
    returns: Any = None
    instructions: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Resumption:
    """What belongs to whoever carries a run on, from its beginning or a pause to its next pause or its end."""

    answers: Answers = field(default_factory=dict)
    deps: object = field(default=None, repr=False)
    stop: Flag | None = None
    """Given by an asynchronous caller, whose thread ends with the resumption."""


def new_run_id() -> str:
    return token_hex(8)


def work_of(task: Task, run_id: str, user: str | None, setup: Setup | None) -> kinds.Work:
    """The task as a journal holds it. A fleet's client has no set-up. Raises `TypeError` or `ValueError`."""
    if not isinstance(task.request, str | None):
        raise TypeError(f"the request must be text, not {type(task.request).__name__}; give data as `inputs`")
    limits, toolbox = (setup.limits, setup.toolbox) if setup else (Limits(), None)
    work: kinds.Work = {"user": user, "request": task.request, "plan": task.plan, "inputs": None}
    if variables := record_inputs(task.inputs, task.plan, limits, toolbox):
        work["variables"] = variables
    if instructions := instructions_text(task.instructions):
        work["instructions"] = instructions
    if task.returns is not None:
        work["returns"] = stored_type(task.returns, run_id)
    return work


def require_valid(task: Task, setup: Setup | None) -> None:
    """Raises what `create` would, as far as that is known without the store."""
    work_of(task, "", None, setup)
    if task.conversation is not None:
        require_name(task.conversation)


def create(
    store: Store, run_id: str, authority: Authority, placement: kinds.Placement, task: Task, setup: Setup | None = None
) -> Journal:
    """Write down what a run is to do. Raises `StoreError`."""
    values = work_of(task, run_id, authority.user, setup)
    if task.conversation is not None:
        admit(store, task.conversation, authority.user)
    details: kinds.Beginning = {"role": authority.role, **placement, "parent": None}
    return Journal.create(store, run_id, task.conversation, details, values)


def _binding(setup: Setup, authority: Authority, deps: object = None) -> kinds.Placement:
    """Ties a run to the tools that it may use."""
    binding: kinds.Placement = {
        "granted": setup.toolbox.granted_names(authority),
        "tools": setup.toolbox.fingerprints(authority),
        "policy": setup.toolbox.policy_digest,
    }
    if deps is not None or setup.make_deps:
        binding["needs_deps"] = True
    return binding


def begin(setup: Setup, run_id: str, authority: Authority, task: Task, deps: object = None) -> Journal:
    journal = create(setup.store, run_id, authority, _binding(setup, authority, deps), task, setup)
    _tell(setup.on_event, journal.events[0])
    return journal


def start(setup: Setup, authority: Authority, task: Task, resumption: Resumption) -> Run:
    run_id = new_run_id()
    try:
        with begin(setup, run_id, authority, task, resumption.deps) as journal:
            return drive(setup, journal, resumption)
    except StoreError as error:
        run = replace(_unavailable(run_id, error), user=authority.user, role=authority.role)
        return replace(run, conversation=task.conversation, request=task.request)


def resume(setup: Setup, run_id: str, resumption: Resumption) -> Run:
    try:
        if require_run(setup.store, run_id).length > parking.SHORT_JOURNAL:
            work = partial(_resume_parked, setup, run_id, resumption)
            if run := parking.on_lasting_thread(run_id, work) if resumption.stop else work():
                return run
        with Journal.claim(setup.store, run_id) as journal:
            return stored_run(journal) if journal.ended else drive(setup, journal, resumption)
    except StoreError as error:
        with suppress(StoreError):
            if isinstance(error, Busy):
                return identified(_unavailable(run_id, error), Journal.read(setup.store, run_id))
        return _unavailable(run_id, error)


def _resume_parked(setup: Setup, run_id: str, resumption: Resumption) -> Run:
    """Carry the run on from where it is parked, or else replay it. Either way it may be parked afterwards."""
    parked = parking.take(setup, run_id)
    try:
        with Journal.claim(setup.store, run_id, known=parked.journal if parked else None) as journal:
            if parked and journal is parked.journal:
                return drive(setup, journal, resumption, parked.session, lambda _: parked.drive())
            if parked:
                parked.drop()
            play = partial(parking.drive, setup, journal)
            return stored_run(journal) if journal.ended else drive(setup, journal, resumption, None, play)
    finally:
        if parked and parked.is_taken:
            parked.drop()


def drive(
    setup: Setup,
    journal: Journal,
    resumption: Resumption,
    session: Session | None = None,
    play: Callable[[Session], Run] = Session.drive,
) -> Run:
    """Carry on a run that the caller has claimed. If it is interrupted it comes back `failed`, but stays open."""
    listen(journal, setup.on_event)
    try:
        if journal.cancelled:  # It may have been marked as it paused, and its tools need not be there to end it.
            return end_unplayed(journal, _CANCELLED)
        if "tools" not in journal.header and (refusal := _accept(setup, journal)):
            return end_unplayed(journal, refusal)
        deps = _made_deps(setup, journal) if resumption.deps is None else resumption.deps
        session = session or Session(setup, journal, resumption.stop)
        session.take_up(resumption.stop, deps)
        if resumption.answers:  # An approval is not spent on a run that cannot go on.
            session.require_tools()
            record_answers(journal, storable(resumption.answers), partial(require_fitting, setup.toolbox))
        run = play(session)
        session.take_up(resumption.stop)  # If it is parked, it must not hold on to the deps.
        return identified(run, journal)
    except Interrupted as interruption:
        cause = interruption.cause
    except RecursionError:  # Reading a deep value in the journal takes stack too.
        if not is_stack_half_full():
            raise
        cause = journal.mismatch(STACK_IS_FULL).cause
    if journal.cancelled:
        with suppress(Interrupted):
            return end_unplayed(journal, _CANCELLED)
    # A turn that cannot enter its conversation has done nothing, and its queue would offer it again for ever.
    if journal.queue and isinstance(cause, Unreplayable | UnknownRun) and not journal.find(kinds.PLAN, FIRST_PLAN):
        with suppress(Interrupted):
            return end_unplayed(journal, str(cause))
    failed = _unavailable(journal.run_id, cause, help=_RESUMABLE)
    failed = replace(session.so_far(), status="failed", error=failed.error, pending=()) if session else failed
    with suppress(StoreError):  # A large first event is read from the store, which may be what failed.
        return identified(failed, journal)
    return failed


def _made_deps(setup: Setup, journal: Journal) -> object:
    """For a resumption that brings none. They follow from whose run it is, not from who carries it on."""
    run_id = journal.run_id
    if setup.make_deps is None:
        if journal.header.get("needs_deps"):
            advice = "pass `deps=`, or have the agent make them with `Agent(deps=function)`"
            raise Interrupted(StoreError(f"the run `{run_id}` began with `deps`, and needs them to go on; {advice}"))
        return None
    user, role = journal.first.values["user"], journal.header["role"]
    context = RunContext[None](user=user, role=role, run_id=run_id, conversation=journal.conversation)
    try:
        return resolved(setup.make_deps(context))
    except Exception as error:  # Its message may hold a secret, so only the host's log has it.
        logging.getLogger("bactrian").exception("`deps` raised for the run `%s`", run_id)
        problem = f"the agent's `deps` function raised {type(error).__name__} for the run `{run_id}`"
        raise Interrupted(StoreError(problem)) from error


def _accept(setup: Setup, journal: Journal) -> str | None:
    """Bind a queued run, whose submitter had no tools to check it against; or say why that cannot be done."""
    header = journal.header
    try:
        authority = setup.toolbox.authority(journal.first.values["user"], header["role"], header["asked"])
    except ValueError as error:
        return str(error)
    journal.write(kinds.ACCEPT.new(None, _binding(setup, authority), {}))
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
    with interrupting():  # What was streamed is not taken back.
        run = with_output(run, settled_output(journal.events))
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
        logging.getLogger("bactrian").exception("`on_event` raised; the run goes on")
