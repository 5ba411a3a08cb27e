"""Puts all that a paused run waits for to a person: several calls together, and anything else on its own."""

from collections.abc import Sequence

from bactrian.cli import questions, terminal
from bactrian.interpreter.values.to_host import to_json
from bactrian.journal.responses import Response
from bactrian.results import ApprovalRequest


def is_batch(requests: Sequence[ApprovalRequest]) -> bool:
    """Whether one answer could cover them. A question, a result or a call in doubt always needs its own."""
    return len(requests) > 1 and not any(
        each.in_doubt or each.wants_result or each.schema is not None for each in requests
    )


def show_requests(requests: Sequence[ApprovalRequest], *, with_ids: bool = True, err: bool = True) -> None:
    if not is_batch(requests):
        for request in requests:
            questions.show_request(request, err=err)
        return
    terminal.write(("Approval needed", "doubt"), f" for {len(requests)} calls, to be made in this order", err=err)
    first_with: dict[str, int] = {}
    for number, request in enumerate(requests, 1):
        name = f"  {request.id}" if with_ids else ""
        terminal.write((f"{number}. ", "strong"), f"`{request.tool}` (line {request.line})", (name, "faint"), err=err)
        questions.show_arguments(request, err=err)
        if (first := first_with.setdefault(_grounds(request), number)) == number:
            questions.show_reason(request, err=err)
        else:
            terminal.write((f"  For the same reason as call {first}.", "faint"), err=err)


def _grounds(request: ApprovalRequest) -> str:
    """The reason without the arguments that it quotes whole, which are shown anyway."""
    reason = request.reason
    for name, value in request.arguments.items():
        # A bare number could as well be a line or a limit.
        quoted = repr(value) if isinstance(value, str) else f"`{name}` = {to_json(value)!r}"
        reason = reason.replace(quoted, f"`{name}`")
    return reason


class Interview:
    """Asks at the terminal, over all the pauses of a run."""

    def __init__(self, *, takes_answers: bool) -> None:
        """Without `takes_answers`, a plan's question is left open."""
        self._takes_answers = takes_answers
        self._numbers: dict[str, int] = {}
        """By request id, the calls of the batch that is being answered one by one."""

    def answers(self, pending: Sequence[ApprovalRequest]) -> dict[str, Response]:
        """Empty if the run is to stay paused.

        One by one, the run goes on after each answer, since a vouch may settle the calls that follow.
        """
        first = pending[0]
        if first.in_doubt or first.wants_result or (first.schema is not None and not self._takes_answers):
            return {}
        if first.id in self._numbers:
            return self._in_turn(first)
        show_requests(pending, with_ids=False)
        if is_batch(pending):
            return self._together(pending)
        answer = questions.decide(first) if first.schema is None else questions.take_answer(first)
        return {} if answer is None else {first.id: answer}

    def _together(self, batch: Sequence[ApprovalRequest]) -> dict[str, Response]:
        terminal.note(f"a: all {len(batch)}.  o: one by one, where you can also vouch.  n: none; the run stops here.")
        typed = terminal.ask("Allow these calls? [a/o/N]")
        # INVARIANT gate: what answers a single call never approves more than one.
        is_for_first = typed in ("y", "yes", "v", "vouch")
        if not is_for_first and typed not in ("o", "one", "one by one"):
            return {request.id: typed in ("a", "all") for request in batch}
        self._numbers = {request.id: number for number, request in enumerate(batch, 1)}
        if is_for_first:
            terminal.note("That answers call 1 only.")
        return self._in_turn(batch[0], typed if is_for_first else None)

    def _in_turn(self, request: ApprovalRequest, typed: str | None = None) -> dict[str, Response]:
        question = f"Allow call {self._numbers[request.id]} of {len(self._numbers)}, `{request.tool}`?"
        return {request.id: questions.decide(request, question, typed)}
