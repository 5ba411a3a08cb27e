"""Fresh call stacks, for generators and for deep recursion, without touching the host's recursion limit."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakSet

from greenlet import getcurrent, greenlet

_Result = TypeVar("_Result")


class Coroutines:
    """A greenlet starts at the depth of the one that starts it, so a shallow launcher starts them all."""

    def __init__(self) -> None:
        self._root = getcurrent()
        self._context = self._root.gr_context  # A sub-plan, which has another, may call back into this plan.
        self._started: WeakSet[greenlet] = WeakSet()
        self._launcher = greenlet(self._launch)

    def open(self) -> None:
        """Start the launcher while the stack is shallow. A plan that will need no other stack saves that time."""
        self._launcher.switch([self._root])

    @staticmethod
    def _launch(waiting: list[greenlet]) -> None:
        while True:
            waiting = waiting.pop().switch()

    def new(self, run: Callable[[], Any]) -> greenlet:
        stack = greenlet(run)
        stack.gr_context = self._context
        self._started.add(stack)
        return stack

    def resume(self, stack: greenlet) -> Any:
        """Run `stack` until it ends or calls `suspend`."""
        stack.parent = getcurrent()
        try:
            return stack.switch() if stack else self._launcher.switch([stack])
        finally:
            stack.parent = self._root

    def run(self, work: Callable[[], _Result]) -> _Result:
        """Do `work` on a fresh stack."""
        result: _Result = self.resume(self.new(work))
        return result

    def suspend(self, item: object) -> None:
        parent = getcurrent().parent
        assert parent is not None
        parent.switch(item)

    def close(self) -> None:
        """The garbage collector cannot free a suspended greenlet that is part of a cycle."""
        for stack in [*self._started, self._launcher]:
            if stack:
                stack.parent = getcurrent()
                stack.throw()
        self._context = None  # It holds the monitor, which would then wait for the garbage collector.
