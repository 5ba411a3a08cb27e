"""The reads of a plan that are under way, on threads or with the caller.

A read changes nothing, so a plan need not wait for it. The gate decides the call, starts it here, and gives the
interpreter a function that waits for the result. The plan runs on, perhaps starting more reads, until it needs the
value. A read whose result is in the journal is not made again. Nor is an `extract` that asks just what an earlier one
asked (`state/answers.py`).

Threads only run tools. A result is journalled, and then labelled, on the plan's own thread when the plan waits for it.
So the order of results in the journal does not depend on which tool was quicker. A read that a crash cuts short leaves
no result, and the replay makes it again.

A read may also be one that the caller runs (`caller.py`). If the plan needs its result before it has come, the run must
pause. It can then be kept in memory where it stands, to save a replay. Before that, every other read is waited for, so
that nothing writes to the journal while the run is paused. If one of them turns out to end the plan, the run is not
kept, and resuming replays it.
"""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace

from bactrian.gate.approval import Paused
from bactrian.gate.caller import collect, hand_out
from bactrian.gate.execution import Result, read, recorded_result
from bactrian.interpreter.errors import Halt
from bactrian.journal import kinds
from bactrian.journal.approvals import handed_out
from bactrian.journal.ids import CallId, QuestionId
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState
from bactrian.tools.tool import is_run_by_caller


def _start(run: RunState, key: CallId, action: Action) -> Callable[[], Result]:
    """Returns the function that waits for the result, and records it."""
    if recorded := recorded_result(run, key):
        return lambda: recorded
    if handed_out(run.journal, key) or (action.tool and is_run_by_caller(action.tool)):
        question = hand_out(run, QuestionId(key, 1, of_caller=True), action)
        return lambda: replace(collect(run, question, action), in_doubt=False).recorded(run, key, action)
    work = run.overlap.add(lambda: read(run, action))
    return lambda: work().recorded(run, key, action)


class Reads:
    """The reads that a plan has run past. A run is parked only when it is the caller alone that they wait for."""

    def __init__(self, run: RunState) -> None:
        self._run = run
        self._under_way: dict[CallId, Callable[[], Result]] = {}
        self.unanswered: set[CallId] = set()

    def start(self, key: CallId, action: Action) -> None:
        run, question = self._run, action.question()
        twins = run.answers.twins(question, action.call) if question else []
        answer = next(filter(None, map(self._answer_of, twins)), None)
        is_new = not run.journal.find(kinds.RESULT, key)
        if answer:
            run.answers.count_repeat(is_new=is_new)
        elif question:
            run.answers.add(question, key, action.call)
        self._add(key, (lambda: answer().recorded(run, key, action)) if answer and is_new else _start(run, key, action))

    def _answer_of(self, twin: CallId) -> Callable[[], Result] | None:
        """None if it failed, so a plan can try again. If it is under way and fails, the plan ends before its twins."""
        if recorded := recorded_result(self._run, twin):
            return None if recorded.error else lambda: recorded
        return self._under_way.get(twin)

    def _add(self, key: CallId, result: Callable[[], Result]) -> None:
        """`result` is called again only after it has raised `Paused`."""
        outcome = Future[Result]()

        def once() -> Result:
            if not outcome.done():
                self.unanswered.discard(key)
                try:
                    outcome.set_result(result())
                except Paused:
                    self.unanswered.add(key)
                    raise
                except Halt as halt:
                    outcome.set_exception(halt)
            return outcome.result()

        self._under_way[key] = once

    def finish(self, key: CallId, wait: Callable[[Paused], None]) -> Result:
        """`wait` returns when the run is resumed, or raises the pause."""
        result = self._under_way.pop(key)
        while True:
            try:
                return result()
            except Paused as pause:
                # Every other read is brought in, so that none writes while the run is parked.
                if [other for other in self._under_way if self._ends_plan(other, is_earlier=other.number < key.number)]:
                    raise
                wait(pause)

    def _ends_plan(self, key: CallId, *, is_earlier: bool) -> bool:
        try:
            return self._under_way[key]().error is not None and is_earlier
        except Halt as halt:
            return not isinstance(halt, Paused)
