"""The `Agent`: tools, a policy and models, ready to serve any number of runs."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from os import PathLike
from typing import Any

from bactrian.interpreter.limits import Limits
from bactrian.journal import owners
from bactrian.journal.events import Event
from bactrian.journal.journal import require_run
from bactrian.journal.responses import Response, signed
from bactrian.journal.stores import open_store
from bactrian.planning import plans
from bactrian.planning.prompts import PlannerPrompt, instructions_text
from bactrian.policies import Policy
from bactrian.policies.context import RunContext
from bactrian.quarantine import Model
from bactrian.results import ApprovalRequest, Report, Run
from bactrian.runs import lifecycle
from bactrian.runs.inputs import Inputs, record_inputs
from bactrian.runs.lifecycle import Resumption, Task
from bactrian.runs.reading import RunReader
from bactrian.runs.shadow import Shadow
from bactrian.scheduler import Bound, idle
from bactrian.state.run_state import Setup
from bactrian.streams import Stream, of_work
from bactrian.threads import Flag, off_loop
from bactrian.tools.registry import Authority, Toolbox
from bactrian.tools.wanted import Wanted


class Agent(RunReader):
    """Plans with one model, reads untrusted text with another, and calls tools only as the policy allows.

    Mistakes in the set-up raise here. Whatever a plan, a tool, a model or the store does later comes back as
    `Run.status`. An agent holds no state of a run, so threads and tasks may share it.

    - `approver` answers the calls left to a person; `True`, a `Vouch` or an `Amend` approves. Without one, runs pause.
      It is also given a plan's questions to the user, for which the run pauses unless it gives an `Answer` or False.
    - `batch_approvals=True` has a paused run ask about its next calls too, as far as they are known: see `Run.pending`.
    - `review` sees each checked plan with its forecast before it runs; only `True` lets it run.
    - `on_event` is given each event of a run's journal as it is written.
    - `deps` makes a run's deps from its `RunContext`, each time that it begins or goes on without being given any.
    - `store` is a SQLite or PostgreSQL URL. By default runs are kept in memory.
    - `instructions` tell the planner whom it serves and how. They are trusted, and added to the template.
    - `prompt` replaces the planner's template: its text, or a `Path`.
    - `drafts` above 1 has the planner write up to that many plans, and takes the one with the best forecast.
    - `preflight=False` skips the flow forecast, never the gate.
    - `max_runs` is how many calls of `arun` and `aresume` may be under way at once. Further ones queue, in order.
    - `shadow_policy` decides nothing. Where it would have judged a call otherwise, the journal gets a `shadow` event.
    """

    def __init__(
        self,
        *,
        tools: Iterable[object],
        policy: Policy,
        planner: Model | None = None,
        quarantine: Model | None = None,
        approver: Callable[[ApprovalRequest], Response | Awaitable[Response]] | None = None,
        review: Callable[[Report], bool | Awaitable[bool]] | None = None,
        on_event: Callable[[Event], object] | None = None,
        deps: Callable[[RunContext[None]], Any] | None = None,
        limits: Limits | None = None,
        store: str | None = None,
        instructions: str | None = None,
        prompt: str | PathLike[str] | None = None,
        clock: Callable[[], datetime] = datetime.now,
        drafts: int = 1,
        cache_plans: bool = True,
        preflight: bool = True,
        batch_approvals: bool = False,
        max_runs: int = 1000,
        shadow_policy: Policy | None = None,
    ) -> None:
        for role, rules in (("policy", policy), ("shadow_policy", policy if shadow_policy is None else shadow_policy)):
            if not isinstance(rules, Policy):
                advice = "make one with `Policy.load(path)` or `Policy.parse(text)`"
                raise TypeError(f"`{role}` must be a `Policy`; {advice}")
        for role, model in (("planner", planner), ("quarantine", quarantine)):
            if model is not None and not (hasattr(model, "complete") and hasattr(model, "name")):
                examples = "`OpenAIModel(name)` or `PydanticAIModel(model)`"
                raise TypeError(f"`{role}` must be a model, such as {examples}, not {type(model).__name__}")
        hooks = {"approver": approver, "review": review, "on_event": on_event, "deps": deps, "clock": clock}
        for role, hook in hooks.items():
            if hook is not None and not callable(hook):
                raise TypeError(f"`{role}` must be a function, not {type(hook).__name__}")
        for name, count in (("drafts", drafts), ("max_runs", max_runs)):
            if not isinstance(count, int) or count < 1:
                raise ValueError(f"`{name}` must be a whole number, 1 or more")
        self._bound = Bound(max_runs)
        self._store = open_store(store)
        self._setup = Setup(
            toolbox=Toolbox(tools, policy),
            planner=planner,
            quarantine=quarantine or planner,
            prompt=PlannerPrompt(prompt),
            approver=_may_block(approver),
            review=_may_block(review),
            on_event=_may_block(on_event),
            make_deps=_may_block(deps),
            instructions=instructions_text(instructions),
            clock=clock,
            store=self._store,
            limits=limits or Limits(),
            preflight=preflight,
            drafts=drafts,
            cache_plans=cache_plans,
            batch_approvals=batch_approvals,
        )
        if shadow_policy:
            shadow = Shadow(self._setup, list(self._setup.toolbox.tools.values()), shadow_policy)
            shadow.candidate()  # For its errors.
            self._setup = replace(self._setup, shadow=shadow)

    def run(
        self,
        request: str,
        *,
        inputs: Mapping[str, Any] | None = None,
        user: str | None = None,
        role: str | None = None,
        tools: Collection[str] | None = None,
        conversation: str | None = None,
        instructions: str | None = None,
        returns: Any = None,
        deps: object = None,
    ) -> Run:
        """Plan and carry out a request for `user`, in a `role` of the policy, with only the `tools` named.

        - `inputs` become variables, of which the planner sees names and types alone. Wrap an outsider's in `Untrusted`.
        - Runs that name the same `conversation` are its turns: each can use the variables of those before it.
        - `instructions` are added to the agent's, for this run.
        - With `returns`, a type, the plan must end with `final_answer(value)`. `Run.value` is that value, validated.
        - Tools and facts find `deps` in their `RunContext`. They are not stored, so `resume` needs them again.
        """
        authority = self._planning_authority(user, role, tools)
        task = Task(
            request=request, inputs=inputs, conversation=conversation, returns=returns, instructions=instructions
        )
        return lifecycle.start(self._setup, authority, task, Resumption(deps=deps))

    async def arun(
        self,
        request: str,
        *,
        inputs: Mapping[str, Any] | None = None,
        user: str | None = None,
        role: str | None = None,
        tools: Collection[str] | None = None,
        conversation: str | None = None,
        instructions: str | None = None,
        returns: Any = None,
        deps: object = None,
    ) -> Run:
        """As `run`. Asynchronous tools and hooks run on the caller's loop, and cancelling the task cancels the run."""
        authority = self._planning_authority(user, role, tools)
        task = Task(
            request=request, inputs=inputs, conversation=conversation, returns=returns, instructions=instructions
        )
        work = partial(lifecycle.start, self._setup, authority, task)
        return await off_loop(_stoppable(work, Resumption(deps=deps)), self._bound)

    def stream(
        self,
        request: str,
        *,
        inputs: Mapping[str, Any] | None = None,
        user: str | None = None,
        role: str | None = None,
        tools: Collection[str] | None = None,
        conversation: str | None = None,
        instructions: str | None = None,
        returns: Any = None,
        deps: object = None,
    ) -> Stream:
        """As `arun`, but gives updates as the run goes on, and last the `Run`. It outlives a reader that leaves."""
        authority = self._planning_authority(user, role, tools)
        task = Task(
            request=request, inputs=inputs, conversation=conversation, returns=returns, instructions=instructions
        )
        lifecycle.require_valid(task, self._setup)
        work = partial(lifecycle.start, self._setup, authority, task)
        return of_work(_stoppable(work, Resumption(deps=deps)), self._bound)

    def _planning_authority(self, user: str | None, role: str | None, tools: Collection[str] | None) -> Authority:
        if self._setup.planner is None:
            raise ValueError("this agent has no planner; pass `planner=`, or give a plan to `execute`")
        return self._setup.toolbox.authority(user, role, tools)

    def execute(
        self,
        plan: str,
        *,
        inputs: Mapping[str, Any] | None = None,
        user: str | None = None,
        role: str | None = None,
        tools: Collection[str] | None = None,
        returns: Any = None,
        deps: object = None,
    ) -> Run:
        """Check and run a plan that you already have. `inputs` fill the names at its top, or become variables."""
        authority = self._setup.toolbox.authority(user, role, tools)
        task = Task(plan=plan, inputs=inputs, returns=returns)
        return lifecycle.start(self._setup, authority, task, Resumption(deps=deps))

    def check(
        self,
        plan: str,
        *,
        inputs: Mapping[str, Any] | None = None,
        user: str | None = None,
        role: str | None = None,
        tools: Collection[str] | None = None,
        returns: Any = None,
        deps: object = None,
    ) -> Report:
        """All that can be said of a plan without running any of it. No tool or fact is called, so `deps` go unused."""
        toolbox = self._setup.toolbox
        authority = toolbox.authority(user, role, tools)
        given = Inputs.read(record_inputs(inputs, plan, self._setup.limits, toolbox), toolbox.classes, plan)
        environment = given.offered_to(plan, toolbox.environment(authority))
        setting = plans.Setting(authority=authority, environment=environment, wanted=Wanted.given(returns, toolbox))
        return plans.check(self._setup, plan, setting)[1]

    def resume(
        self,
        run_id: str,
        approvals: Mapping[str, Response] | None = None,
        *,
        by: str | None = None,
        deps: object = None,
    ) -> Run:
        """Carry on a run that paused or was interrupted, here or elsewhere. `approvals` are by request id.

        `by` names who gave them, for the record; the run stays its own user's. To look at a run, use `get`.
        A run that has ended comes back as it ended. One that cannot be taken up comes back `failed`, and is unchanged.
        """
        return lifecycle.resume(self._setup, run_id, Resumption(answers=signed(approvals, by), deps=deps))

    async def aresume(
        self,
        run_id: str,
        approvals: Mapping[str, Response] | None = None,
        *,
        by: str | None = None,
        deps: object = None,
    ) -> Run:
        resumption = Resumption(answers=signed(approvals, by), deps=deps)
        return await off_loop(_stoppable(partial(lifecycle.resume, self._setup, run_id), resumption), self._bound)

    def stream_resume(
        self,
        run_id: str,
        approvals: Mapping[str, Response] | None = None,
        *,
        by: str | None = None,
        deps: object = None,
        after: str | None = None,
    ) -> Stream:
        """As `aresume`, with the updates from here on; or with all `after` the one that has this id."""
        resumption = Resumption(answers=signed(approvals, by), deps=deps)
        work = _stoppable(partial(lifecycle.resume, self._setup, run_id), resumption)
        return of_work(work, self._bound, run_id, after)

    def cancel(self, run_id: str) -> None:
        """End a run before its next call, wherever it is running or waiting. Raises `StoreError` if it is unknown."""
        lifecycle.cancel(self._setup.store, run_id, self._setup.on_event)
        owners.interrupt(require_run(self._setup.store, run_id).owner)


def _stoppable(work: Callable[[Resumption], Run], resumption: Resumption) -> Callable[[Flag], Run]:
    return lambda stop: work(replace(resumption, stop=stop))


def _may_block(hook: Callable[[Any], Any] | None) -> Callable[[Any], Any] | None:
    return None if hook is None else idle()(hook)
