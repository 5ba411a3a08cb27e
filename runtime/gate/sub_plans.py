"""What stands between a sub-plan and its gate.

A sub-plan's labels cannot be taken as the interpreter works them out, because its very text may come from an outsider.
So each of its calls passes through here first. Every argument is raised to the `floor`, which covers all that its
planner was shown. The context is raised to `seen`, which also covers every result that the sub-plan has had so far.
For that reason its reads never overlap: each result must be in before the next call is judged.

The call then goes to the gate, unless it is one that only a sub-plan has: a lent function, or its `final_answer`.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from bactrian.gate.lending import Lent
from bactrian.interpreter.errors import Ended, Halt
from bactrian.interpreter.host import Argument, Capability, Host, Postponed, Reply, Request, ToolRef
from bactrian.interpreter.labels import Label, LabelTree, join
from bactrian.policies.built_in import FINAL_ANSWER
from bactrian.state.attempts import Attempts


class Answered(Ended):
    def __init__(self, host: "SubHost", value: Any) -> None:
        super().__init__("the sub-plan gave its answer")
        self.host = host
        self.value = value


class SubHost:
    """Raises the labels of all that a sub-plan asks for, and serves the functions that only it has."""

    def __init__(
        self,
        gate: Host,
        attempts: Attempts,
        lent: Mapping[str, Lent],
        floor: Label,
        seen: Label,
        typed: Callable[[Any], Any] | None,
    ) -> None:
        """`typed` converts the value of `final_answer`. It is None if a tool of the host has that name."""
        self._gate = gate
        self._attempts = attempts
        self._lent = lent
        self._floor = floor
        self._typed = typed
        self._seen = seen
        self._unjoined: list[LabelTree] = []
        self.acted: list[tuple[int, str]] = []
        """The line and the name of each call that led to an effect."""
        self.halt: Halt | None = None
        """What came out of the gate or a lent function to stop the sub-plan, and must stop the plan above it too."""

    def seen(self) -> Label:
        """The join of every label that the sub-plan has been handed."""
        while self._unjoined:
            tree = self._unjoined.pop()
            self._seen = join(self._seen, tree.label)
            self._unjoined += (tree.parts or {}).values()
        return self._seen

    def clock(self) -> Callable[[], datetime]:
        return self._gate.clock()

    def remember(self, compute: Callable[[], Any]) -> Any:
        return self._gate.remember(compute)

    def call(self, request: Request) -> Reply | Postponed:
        done = self._attempts.done
        try:
            reply = self._call(self._raised(request))
        except Halt as halt:
            self.halt = self.halt or halt
            raise
        if self._attempts.done > done:
            self.acted.append((request.line, request.tool))
        if isinstance(reply, Postponed):
            self.halt = reply.halt
        else:
            self._unjoined.append(reply.labels)
        return reply

    def _call(self, request: Request) -> Reply | Postponed:
        if lent := self._lent.get(request.tool):
            if self.halt:  # Its calls go through another gate, which does not know that this plan is waiting.
                raise self.halt
            return lent.call(request)
        if request.tool == FINAL_ANSWER.name and self._typed:
            given = [*request.positional, *request.keywords.values()]
            if len(given) != 1:
                raise TypeError(f"`{FINAL_ANSWER.name}` takes one value")
            raise Answered(self, self._typed(given[0].value))
        answer = self._gate.call(request)
        return answer() if callable(answer) else answer

    def _raised(self, request: Request) -> Request:
        def lift(argument: Argument) -> Argument:
            members = argument.members and tuple(join(member, self._floor) for member in argument.members)
            return Argument(argument.value, join(argument.label, self._floor), members)

        def capability(target: object) -> Capability | None:
            lent = self._lent.get(target.name) if isinstance(target, ToolRef) else None
            return lent.function if lent else request.capability(target)

        return replace(
            request,
            positional=tuple(map(lift, request.positional)),
            keywords={name: lift(argument) for name, argument in request.keywords.items()},
            spread=join(request.spread, self._floor),
            context=join(request.context, self.seen()),
            may_overlap=False,  # The context must include each result before the next call is judged.
            capability=capability,
        )
