"""The `Agent`: tools, a policy and models, ready to serve any number of runs."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from os import PathLike
from typing import Any

from bactrian.interpreter.limits import Limits
from bactrian.planner import PlannerPrompt
from bactrian.policies import Policy
from bactrian.quarantine import Model
from bactrian.results import ApprovalRequest, Event, Report, Run
from bactrian.session import Session, Setup
from bactrian.threads import off_loop
from bactrian.toolbox import Toolbox
from bactrian.tools import Tool


class Agent:
    """Plans with one model, reads untrusted text with another, and calls tools only as the policy allows.

    Mistakes in the set-up raise here. Whatever a plan, a tool or a model does comes back as `Run.status`.
    An agent holds no state of a run, so threads and tasks may share it.

    - `approver` answers the calls left to a person; only `True` approves. Without one, the run pauses.
    - `review` sees each checked plan with its forecast before anything runs; only `True` lets it run.
    - `prompt` replaces the planner's template: its text, or a `Path`.
    - `preflight=False` skips the flow forecast, never the gate.
    """

    def __init__(
        self,
        *,
        tools: Iterable[Tool | Callable[..., Any]],
        policy: Policy,
        planner: Model | None = None,
        quarantine: Model | None = None,
        approver: Callable[[ApprovalRequest], bool | Awaitable[bool]] | None = None,
        review: Callable[[Report], bool | Awaitable[bool]] | None = None,
        on_event: Callable[[Event], object] | None = None,
        limits: Limits | None = None,
        prompt: str | PathLike[str] | None = None,
        preflight: bool = True,
    ) -> None:
        if not isinstance(policy, Policy):
            raise TypeError("`policy` must be a `Policy`; make one with `Policy.load(path)` or `Policy.parse(text)`")
        for role, model in (("planner", planner), ("quarantine", quarantine)):
            if model is not None and not (hasattr(model, "complete") and hasattr(model, "name")):
                raise TypeError(f"`{role}` must be a model, such as `OpenAIModel(name)`, not {type(model).__name__}")
        for role, hook in (("approver", approver), ("review", review), ("on_event", on_event)):
            if hook is not None and not callable(hook):
                raise TypeError(f"`{role}` must be a function, not {type(hook).__name__}")
        self._setup = Setup(
            toolbox=Toolbox(tools, policy),
            planner=planner,
            quarantine=quarantine or planner,
            prompt=PlannerPrompt(prompt),
            approver=approver,
            review=review,
            on_event=on_event,
            limits=limits or Limits(),
            preflight=preflight,
        )

    def run(
        self, request: str, *, user: str | None = None, role: str | None = None, tools: Collection[str] | None = None
    ) -> Run:
        """Plan and carry out a request for `user`, in a `role` of the policy, with only the `tools` named."""
        if self._setup.planner is None:
            raise ValueError("this agent has no planner; pass `planner=`, or give a plan to `execute`")
        return Session(self._setup, self._setup.toolbox.authority(user, role, tools)).run(request)

    async def arun(
        self, request: str, *, user: str | None = None, role: str | None = None, tools: Collection[str] | None = None
    ) -> Run:
        """As `run`. Asynchronous tools and hooks run on the caller's event loop."""
        return await off_loop(lambda: self.run(request, user=user, role=role, tools=tools))

    def execute(
        self, plan: str, *, user: str | None = None, role: str | None = None, tools: Collection[str] | None = None
    ) -> Run:
        """Check and run a plan that you already have."""
        return Session(self._setup, self._setup.toolbox.authority(user, role, tools)).execute(plan)

    def check(
        self, plan: str, *, user: str | None = None, role: str | None = None, tools: Collection[str] | None = None
    ) -> Report:
        """All that can be said of a plan without running any of it."""
        return self._setup.check(plan, self._setup.toolbox.authority(user, role, tools))[1]
