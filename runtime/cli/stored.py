"""Finds runs in a store, and says what state they are in."""

from typing import TYPE_CHECKING, Any

import typer

from bactrian.cli import documents, options
from bactrian.cli.errors import SetupError
from bactrian.cli.flags import read_settings
from bactrian.journal import owners
from bactrian.journal.approvals import as_request, current_question, open_questions
from bactrian.journal.errors import StoreError
from bactrian.journal.journal import Journal
from bactrian.journal.store_protocol import DAMAGED, OPEN, RUNNING, RunInfo, Store

if TYPE_CHECKING:
    from bactrian.journal.sql import SqlStore

_MATCHES_NAMED = 5


def open_runs(context: typer.Context) -> "SqlStore":
    from bactrian.journal.sql import SqlStore

    return SqlStore(options.store_url(read_settings(context).store))


def find_run(store: "SqlStore", name: str) -> RunInfo:
    """`name` is a run's id, the start of only one, or the id of one of its requests."""
    prefix = name.partition("-")[0]
    if exact := store.info(name) or store.info(prefix):
        return exact
    matches = store.runs(prefix=prefix, limit=_MATCHES_NAMED) if prefix else []
    if not matches:
        raise SetupError(f"there is no run `{name}` in this store", "`bactrian runs list` shows those that there are")
    if len(matches) > 1:
        examples = ", ".join(run.id for run in matches)
        raise SetupError(f"several runs begin with `{prefix}`", f"type more of the id: {examples}")
    return matches[0]


def state_of(run: RunInfo, journal: Journal | None) -> str:
    """The stored status, made more exact."""
    if owners.is_held(run) and run.status in OPEN:
        return RUNNING
    if run.status == RUNNING:
        return "interrupted"
    if run.status == "paused" and journal:
        question = current_question(journal)
        return "answered" if not question else "in doubt" if question.details["in_doubt"] else "paused"
    return run.status


def summary(store: Store, run: RunInfo) -> dict[str, Any]:
    fields = {"id": run.id, "conversation": run.conversation, "created": run.created, "updated": run.updated}
    try:
        journal = Journal.read(store, run.id)
        given, pending = journal.first.values, list(map(as_request, open_questions(journal)))
    except StoreError:
        return fields | {"status": DAMAGED, "user": None, "request": None, "plan": None, "pending": []}
    return (
        fields
        | {"status": state_of(run, journal)}
        | {"user": given["user"], "request": given["request"], "plan": given["plan"]}
        | {"pending": list(map(documents.pending, pending))}
    )
