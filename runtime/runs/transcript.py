"""Writes a run's output to its journal as it settles, if somebody follows the run."""

from collections.abc import Sequence

from bactrian.interpreter.printing import Piece
from bactrian.journal import kinds
from bactrian.journal.journal import interrupting
from bactrian.journal.output import output_fields, settled_output, with_output
from bactrian.results import Run
from bactrian.state.run_state import RunState


class Transcript:
    """The `Reader` of each of the run's own plans in turn. A sub-plan has none."""

    def __init__(self, run: RunState) -> None:
        self._journal, self._replay = run.journal, run.replay
        with interrupting():
            self._written = settled_output(run.journal.events)
        self._earlier: Sequence[Piece] = ()

    def follow_on(self, earlier: Sequence[Piece]) -> None:
        """Between plans, with all that the run has printed."""
        self._earlier = earlier
        if self.lacks(0):
            self.take((), 0)

    def lacks(self, count: int) -> bool:
        """A replay writes nothing until it has caught up, since it may yet turn out to have gone another way."""
        is_new = len(self._earlier) + count > len(self._written)
        return is_new and self._journal.is_followed and not self._replay.is_under_way

    def take(self, output: Sequence[Piece], count: int) -> None:
        start = len(self._written)
        pieces = [*self._earlier[start:], *output[max(start - len(self._earlier), 0) : count]]
        self._journal.write(kinds.OUTPUT.new(None, {}, output_fields(start, pieces)))
        self._written += pieces

    def completing(self, run: Run) -> Run:
        return with_output(run, self._written)
