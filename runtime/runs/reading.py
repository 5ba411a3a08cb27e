"""Looks at stored runs. Nothing here writes, takes a lease, or calls a model, a tool or a fact."""

from types import EllipsisType

from bactrian.grammar.diagnostics import Diagnostic
from bactrian.journal.errors import UnknownRun, Unreplayable
from bactrian.journal.journal import Journal, require_run
from bactrian.journal.records import current_run
from bactrian.journal.store_protocol import ENDED, OPEN, RunFilter, RunInfo, Store
from bactrian.results import Run
from bactrian.threads import beside_loop

User = str | EllipsisType | None
"""`...` is anybody. None is nobody, so that a user who is missing by mistake sees no other's runs."""


class RunReader:
    """What an agent and a fleet can say of the runs in their store."""

    _store: Store

    def get(self, run_id: str, *, user: User = ...) -> Run:
        """A run as it stands. Raises `UnknownRun` if there is none, or if a `user` is given and it is another's."""
        _check_user(user)
        journal = Journal.read(self._store, run_id)
        if user not in (..., journal.first.values["user"]):
            raise UnknownRun(run_id)
        return current_run(journal)

    def runs(
        self,
        *,
        user: User = ...,
        status: str | None = None,
        conversation: str | None = None,
        limit: int = 50,
        before: str | None = None,
    ) -> list[Run]:
        """The newest runs first. For the next page, give the id of the last as `before`.

        Without `user` they are everybody's; with `user=None`, only those that were begun for no user.
        """
        _check_user(user)
        if status not in (None, *OPEN, *ENDED):
            raise ValueError(f"`status` must be one of {', '.join((*OPEN, *ENDED))}, not {status!r:.80}")
        if not (conversation is None or (isinstance(conversation, str) and conversation.isprintable())):
            raise ValueError("a conversation's name is printable text")
        if type(limit) is not int or limit < 1:
            raise ValueError("`limit` must be a whole number, 1 or more")
        wanted = RunFilter(user, status, conversation)
        last = None if before is None else require_run(self._store, before)
        found: list[Run] = []
        while room := limit - len(found):  # A short page means the end, so one that has lost a run is filled up.
            page = self._store.page(wanted, last, room)
            found += filter(None, (self._listed(info, wanted) for info in page))
            if len(page) < room:
                break
            last = page[-1]
        return found

    async def aget(self, run_id: str, *, user: User = ...) -> Run:
        return await beside_loop(lambda: self.get(run_id, user=user))

    async def aruns(
        self,
        *,
        user: User = ...,
        status: str | None = None,
        conversation: str | None = None,
        limit: int = 50,
        before: str | None = None,
    ) -> list[Run]:
        return await beside_loop(
            lambda: self.runs(user=user, status=status, conversation=conversation, limit=limit, before=before)
        )

    def _listed(self, info: RunInfo, wanted: RunFilter) -> Run | None:
        """The journal has the last word over the index. One that is damaged must not hide the others."""
        try:
            run = self.get(info.id, user=wanted.user)
        except UnknownRun:
            return None
        except Unreplayable as damage:
            user = None if wanted.user is ... else wanted.user
            error = Diagnostic(message=str(damage))
            run = Run(id=info.id, status="failed", error=error, user=user, conversation=info.conversation)
        return run if wanted.status in (None, run.status) else None


def _check_user(user: object) -> None:
    if not isinstance(user, User):
        raise TypeError(f"`user` must be text, not {type(user).__name__}")
