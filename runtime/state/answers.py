"""Remembers which call first put each question to a model, so that an identical extraction is made once in a run.

A later call takes the earlier answer only if its own label covers that of the earlier call. Both labels join the
arguments and the context. Without that rule, a plan could ask in a secret branch until the model gave an answer, and
then ask in the open: whether that second call could fail would give the secret away, with no label on it.

INVARIANT answers: what a call is given depends only on calls that are no more secret, and no less trusted, than it is.
"""

from collections import defaultdict

from bactrian.interpreter.errors import Exhausted
from bactrian.interpreter.labels import Label, join_all
from bactrian.interpreter.limits import Limits
from bactrian.journal.ids import CallId
from bactrian.policies import Call


def _label(call: Call) -> Label:
    return join_all([call.context, *(argument.label for argument in call.arguments.values())])


class Answers:
    """The answers themselves are in the journal."""

    def __init__(self, limits: Limits) -> None:
        self._asked: defaultdict[str, list[tuple[CallId, Label]]] = defaultdict(list)
        self._repeats_left = limits.model_calls

    def add(self, question: str, key: CallId, call: Call) -> None:
        self._asked[question].append((key, _label(call)))

    def twins(self, question: str, call: Call) -> list[CallId]:
        """The calls whose answers this one may take, earliest first."""
        label = _label(call)
        return [key for key, earlier in self._asked[question] if label.covers(earlier)]

    def count_repeat(self, *, is_new: bool) -> None:
        """A repeat costs no call of a model, but it does fill the journal."""
        self._repeats_left -= 1
        if is_new and self._repeats_left < 0:
            raise Exhausted("model_calls", "the run repeated its extractions too often")
