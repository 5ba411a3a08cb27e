"""Starts, resumes and cancels runs. Whoever holds a run's journal here is the only one who can carry it on."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from secrets import token_hex
from threading import Event as Flag
from typing import Any

from bactrian.approvals import Answer, record_answers
from bactrian.grammar.diagnostics import Diagnostic
from bactrian.interpreter.data.values import to_json
from bactrian.journal.events import Event
from bactrian.journal.journal import Interrupted, Journal
from bactrian.journal.records import ending_fields, stored_run
from bactrian.journal.stores import OPEN, Store, StoreError
from bactrian.results import Run
from bactrian.session import Session
from bactrian.state import Setup
from bactrian.threads import resolved
from bactrian.toolbox import Authority

_RESUMABLE = "nothing is lost: the run stays as its journal has it, and `resume` carries it on"


def new_run_id() -> str:
    return token_hex(8)


def begin(
    setup: Setup,
    run_id: str,
    authority: Authority,
    *,
    request: str | None = None,
    plan: str | None = None,
    inputs: Mapping[str, Any] | None = None,
    conversation: str | None = None,
) -> Journal:
    """Write down what a run is to do. Raises `StoreError`."""
    details = {
        "role": authority.role,
        "granted": setup.toolbox.granted_names(authority),
        "tools": setup.toolbox.fingerprints(authority),
        "policy": setup.toolbox.policy_digest,
        "parent": None if conversation is None else _last_turn(setup, conversation, authority.user),
    }
    values = {"user": authority.user, "request": request, "plan": plan, "inputs": to_json(inputs)}
    journal = Journal.create(setup.store, run_id, conversation, details, values)
    _tell(setup, journal.events[0])
    return journal


def _last_turn(setup: Setup, conversation: str, user: str | None) -> str | None:
    turns = setup.store.runs(conversation=conversation)
    if turns and setup.store.events(turns[0].id)[0].values["user"] != user:
        raise ValueError(f"the conversation `{conversation}` belongs to another user")
    return next((turn.id for turn in turns if turn.status not in OPEN), None)


def start(setup: Setup, authority: Authority, stop: Flag | None = None, **work: Any) -> Run:
    run_id = new_run_id()
    try:
        with begin(setup, run_id, authority, **work) as journal:
            return _drive(setup, journal, {}, stop)
    except StoreError as error:
        return _unavailable(run_id, error)


def resume(setup: Setup, run_id: str, answers: Mapping[str, Answer], stop: Flag | None = None) -> Run:
    try:
        with Journal.claim(setup.store, run_id) as journal:
            return stored_run(journal) if journal.ended else _drive(setup, journal, answers, stop)
    except StoreError as error:
        return _unavailable(run_id, error)


def cancel(setup: Setup, run_id: str) -> None:
    setup.store.cancel(run_id)
    info = setup.store.info(run_id)
    if info is None:
        raise StoreError(f"there is no run `{run_id}` in this store")
    with suppress(StoreError):  # It is marked, so whoever has it, or takes it up next, will end it.
        end_cancelled(setup.store, run_id, partial(_tell, setup))


def end_cancelled(store: Store, run_id: str, listener: Callable[[Event], None] | None = None) -> Run:
    """Needs no tools, since nothing is replayed. Raises `Busy` if somebody is carrying the run on."""
    with Journal.claim(store, run_id) as journal:
        run = stored_run(journal)
        if journal.ended:
            return run
        run = replace(run, status="failed", error=Diagnostic(message="the run was cancelled"), pending=())
        details, values = ending_fields(run)
        if listener:
            journal.listener = listener
        try:
            journal.write("end", "", details | {"replayable": False}, values, run.status)
        except Interrupted as interruption:
            raise interruption.cause from None
        return run


def _drive(setup: Setup, journal: Journal, answers: Mapping[str, Answer], stop: Flag | None) -> Run:
    journal.listener = partial(_tell, setup)
    session = None
    try:
        session = Session(setup, journal, stop)
        if answers:  # An approval is not spent on a run that cannot go on.
            setup.toolbox.require_same(journal.events[0].details["tools"], journal)
            record_answers(journal, answers)
        return session.drive()
    except Interrupted as interruption:
        failed = _unavailable(journal.run_id, interruption.cause, help=_RESUMABLE)
        return replace(session.so_far(), status="failed", error=failed.error, pending=()) if session else failed


def _unavailable(run_id: str, error: StoreError, help: str | None = None) -> Run:
    return Run(id=run_id, status="failed", error=Diagnostic(message=str(error), help=help))


def _tell(setup: Setup, event: Event) -> None:
    if setup.on_event is None:
        return
    try:
        resolved(setup.on_event(event))
    except Exception:
        import logging

        logging.getLogger("bactrian").exception("`on_event` raised; the run goes on")
