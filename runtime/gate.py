"""The one way from a plan to a tool: bind, decide, ask, act, label."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from bactrian.actions import Action, as_plan_error, extraction_action, tool_action
from bactrian.budget import Budget
from bactrian.interpreter.data.values import adopt, clone, to_json
from bactrian.interpreter.errors import Halt
from bactrian.interpreter.host import Reply, Request
from bactrian.interpreter.labels import LabelTree, join_all
from bactrian.interpreter.limits import Limits
from bactrian.policies import Decision, History
from bactrian.quarantine import Model
from bactrian.results import ApprovalRequest, ToolCall
from bactrian.threads import resolved
from bactrian.toolbox import MODEL_FUNCTIONS, Authority, Toolbox

Approver = Callable[[ApprovalRequest], Any]
Emit = Callable[[str, Mapping[str, Any], Mapping[str, Any]], None]


class Blocked(Halt):
    """The policy denied a call, or a person refused it."""

    def __init__(self, message: str, decision: Decision) -> None:
        super().__init__(message)
        self.decision = decision


class Paused(Halt):
    def __init__(self, request: ApprovalRequest) -> None:
        super().__init__(f"`{request.tool}` is waiting for approval")
        self.request = request


class Gate:
    def __init__(
        self,
        *,
        run_id: str,
        toolbox: Toolbox,
        authority: Authority,
        quarantine: Model | None,
        approver: Approver | None,
        limits: Limits,
        budget: Budget,
        emit: Emit,
    ) -> None:
        self.calls: list[ToolCall] = []
        self._run_id = run_id
        self._tools = toolbox.tools
        self._rulebook = toolbox.rulebook
        self._history = History(user=authority.user, role=authority.role)
        self._quarantine = quarantine
        self._approver = approver
        self._limits = limits
        self._budget = budget
        self._emit = emit

    def now(self) -> datetime:
        return datetime.now().astimezone()

    def call(self, request: Request) -> Reply:
        if request.tool in MODEL_FUNCTIONS:
            action = extraction_action(self._quarantine, request)
        else:
            action = tool_action(self._tools[request.tool], request)
        self._authorize(action)
        if request.tool not in MODEL_FUNCTIONS:
            self._budget.start_tool_call()
        self._rulebook.record(action.call, self._history)
        reply = self._perform(action, request)
        self.calls[-1] = replace(self.calls[-1], outcome="failed" if reply.error else "done", result=clone(reply.value))
        self._emit("result", {"call": len(self.calls), "tool": action.call.tool, "outcome": self.calls[-1].outcome}, {})
        return reply

    def _authorize(self, action: Action) -> None:
        """Returns only if the call may go ahead."""
        call = action.call
        decision = self._rulebook.decide(call, self._history)
        record = ToolCall(
            tool=call.tool, arguments=action.arguments(), line=call.line, decision=decision, outcome="failed"
        )
        self.calls.append(record)
        details = {"call": len(self.calls), "tool": call.tool, "line": call.line, "verdict": decision.verdict}
        values = {"arguments": to_json(record.arguments), "explanation": decision.explanation}
        self._emit("decision", details | {"rule": decision.rule and str(decision.rule)}, values)
        if decision.verdict == "allow":
            return
        if decision.verdict == "deny":
            self.calls[-1] = replace(record, outcome="denied")
            raise Blocked(f"the policy denied `{call.tool}`", decision)
        request = ApprovalRequest(
            id=f"{self._run_id}-{len(self.calls)}",
            tool=call.tool,
            arguments=action.arguments(),
            reason=decision.explanation,
            line=call.line,
        )
        if self._approver is None:
            self.calls[-1] = replace(record, outcome="waiting")
            raise Paused(request)
        self.calls[-1] = replace(record, outcome="refused")
        try:
            with self._budget.waiting_for_a_person():
                granted = resolved(self._approver(request)) is True
        except Exception as error:
            raise Blocked(f"`{call.tool}` was not approved: the approver raised {error!r}", decision) from error
        self._emit("approval", {"call": len(self.calls), "tool": call.tool, "granted": granted}, {})
        if not granted:
            raise Blocked(f"approval for `{call.tool}` was refused", decision)

    def _perform(self, action: Action, request: Request) -> Reply:
        call, value, size, error = action.call, None, 0, None
        given = join_all(argument.label for argument in call.arguments.values())
        try:
            value, size = adopt(action.perform(), self._limits.memory)
        except (Exception, SystemExit) as raised:
            error = as_plan_error(raised)
        if error is None:
            labels = self._rulebook.label_result(
                call.tool,
                value,
                line=call.line,
                inputs=given,
                world=request.world,
                history=self._history,
                arguments=call.arguments,
            )
            return Reply(labels=labels, value=value, size=size)
        if call.tool == "extract":  # The model knows nothing but what it was sent.
            label = given
        else:
            label = self._rulebook.label_error(call.tool, line=call.line, inputs=given, world=request.world)
        return Reply(labels=LabelTree(label), error=(error, label))
