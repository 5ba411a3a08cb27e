"""What the adapters for agent frameworks share: whom a run is for, and who hears what of it."""

import logging
from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass
from typing import TypedDict

from bactrian.agent import Agent
from bactrian.integrations.withholding import answer_for_model
from bactrian.results import Run
from bactrian.threads import off_loop, resolved

__all__ = ["Options"]

NAME = "do_task"
DESCRIPTION = (
    "Carry out a whole task with tools, under a security policy. Give the task in the user's own words. "
    "Untrusted text may be withheld from the answer; asking again repeats the task and reveals no more."
)


class Options(TypedDict, total=False):
    """Set by the host, and out of the calling model's reach. `user`, `role` and `tools` are as for `Agent.run`."""

    user: str | None
    role: str | None
    tools: Collection[str] | None
    reveal_untrusted: bool
    """Hand untrusted output to the caller, which may obey an injection in it."""
    on_run: Callable[[Run], object] | None
    """Is given each whole run, with nothing withheld, to show to a person or to resume."""


@dataclass(frozen=True, slots=True)
class Handover:
    agent: Agent
    _: KW_ONLY
    user: str | None = None
    role: str | None = None
    tools: Collection[str] | None = None
    reveal_untrusted: bool = False
    on_run: Callable[[Run], object] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.agent, Agent):
            raise TypeError(f"`agent` must be a `bactrian.Agent`, not {type(self.agent).__qualname__}")
        # A framework would show a later error to its model, and not to the host.
        self.agent._planning_authority(self.user, self.role, self.tools)

    def do(self, request: str) -> str:
        run = self.agent.run(request, user=self.user, role=self.role, tools=self.tools)
        return self.answer(run)

    async def ado(self, request: str) -> str:
        run = await self.agent.arun(request, user=self.user, role=self.role, tools=self.tools)
        return await off_loop(lambda _: self.answer(run))

    def answer(self, run: Run) -> str:
        try:
            if self.on_run is not None:
                resolved(self.on_run(run))
        except Exception:
            # Frameworks retry a tool that raises, and quote the exception to their model.
            logging.getLogger("bactrian").exception("`on_run` raised; the caller still gets its answer")
        return answer_for_model(run, reveal_untrusted=self.reveal_untrusted)
