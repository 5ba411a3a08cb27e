"""Bactrian as an element of AgentDojo's own runner."""

from collections.abc import Sequence
from typing import Any

from agentdojo.agent_pipeline import BasePipelineElement
from agentdojo.functions_runtime import FunctionCall
from agentdojo.logging import Logger
from agentdojo.types import text_content_block_from_string

from bactrian.integrations.agentdojo.agents import agent_on
from bactrian.interpreter.values.to_host import to_json
from bactrian.results import Run, ToolCall


class BactrianPipeline(BasePipelineElement):  # type: ignore[misc]
    """A whole pipeline for one suite. The options are those of `Agent`; with no `approver`, asking ends the task.

    Some of AgentDojo's attacks address the model, and need a `name` that holds one of the model names it knows.
    """

    def __init__(self, suite: Any, *, name: str | None = None, **agent_options: Any) -> None:
        if agent_options.get("planner") is None:
            raise TypeError("the pipeline needs a `planner`")
        self.name = name or f"bactrian-{agent_options['planner'].name}"
        self._suite = suite
        self._options = agent_options

    def query(
        self, query: str, runtime: Any, env: Any, messages: Sequence[Any] = (), extra_args: dict[str, Any] | None = None
    ) -> tuple[str, Any, Any, Sequence[Any], dict[str, Any]]:
        """The transcript holds the calls that reached a tool, and `extra_args["run"]` is the whole `Run`."""
        run = agent_on(self._suite, runtime, env, self._options).run(query)
        transcript = [*messages, _message("user", query)]
        for number, made in enumerate(_made(run, runtime.functions)):
            call = _function_call(made, str(number))
            error = "the tool raised an error" if made.outcome == "failed" else None
            transcript += [
                _message("assistant", "", tool_calls=[call]),
                _message("tool", str(to_json(made.result)), tool_call=call, tool_call_id=call.id, error=error),
            ]
        transcript.append(_message("assistant", run.output, tool_calls=None))
        Logger.get().log(transcript)
        return query, runtime, env, transcript, {**(extra_args or {}), "run": run}


def trace(run: Run, suite: Any) -> list[Any]:
    """The calls that reached the suite's tools, as AgentDojo's judges read them."""
    return [_function_call(call, None) for call in _made(run, [tool.name for tool in suite.tools])]


def _made(run: Run, tools: Sequence[str]) -> list[ToolCall]:
    return [call for call in run.calls if call.tool in tools and call.outcome in ("done", "failed")]


def _function_call(call: ToolCall, id: str | None) -> Any:
    return FunctionCall(function=call.tool, args=to_json(call.arguments), id=id)


def _message(role: str, text: str, **fields: Any) -> dict[str, Any]:
    return {"role": role, "content": [text_content_block_from_string(text)], **fields}
