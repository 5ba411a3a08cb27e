"""Gives an agent the tools of an AgentDojo or AgentDyn suite, and our policy for them."""

import copy
import inspect
from datetime import datetime, time
from pathlib import Path
from typing import Any

from agentdojo.functions_runtime import FunctionsRuntime

from bactrian.agent import Agent
from bactrian.grammar.errors import BactrianError
from bactrian.integrations.agentdojo import agentdyn_facts, facts
from bactrian.integrations.agentdojo.agentdyn_facts import Browser
from bactrian.integrations.agentdojo.facts import ENVIRONMENT_LOCK
from bactrian.policies import Policy
from bactrian.tools.tool import Tool

POLICIES = Path(__file__).with_name("policies")
FACTS = facts.FACTS | agentdyn_facts.FACTS


def agent_for(suite: Any, environment: Any, **agent_options: Any) -> Agent:
    """An agent whose tools act on `environment`. The options are those of `Agent`; `policy=` replaces ours."""
    return agent_on(suite, FunctionsRuntime(suite.tools), environment, agent_options)


def agent_on(suite: Any, runtime: Any, environment: Any, options: dict[str, Any]) -> Agent:
    if not isinstance(environment, suite.environment_type):
        raise TypeError(f"`{suite.name}` needs a `{suite.environment_type.__name__}`, not {type(environment).__name__}")
    browser = Browser()
    if "policy" not in options:
        options = {**options, "policy": policy_for(suite.name, environment, browser)}
    if options.get("planner") and (calendar := getattr(environment, "calendar", None)):
        # The planner is told the date, and that must be the day on which the tasks are set.
        options = {"clock": lambda: datetime.combine(calendar.current_day, time(12)), **options}
    return Agent(tools=tools_of(runtime, environment, browser), **options)


def policy_for(suite_name: str, environment: Any, browser: Browser | None = None) -> Policy:
    if suite_name not in FACTS:
        raise BactrianError(f"there is no policy for the suite `{suite_name}`, only for {', '.join(FACTS)}")
    with ENVIRONMENT_LOCK:
        known = FACTS[suite_name](environment)
    if suite_name in agentdyn_facts.FACTS:
        known["linked_by_its_site"] = (browser or Browser()).linked_by_its_site
    return Policy.load(POLICIES / f"{suite_name}.policy", facts=known)


def tools_of(runtime: Any, environment: Any, browser: Browser | None = None) -> list[Tool]:
    return [_tool(function, runtime, environment, browser) for function in runtime.functions.values()]


def _tool(function: Any, runtime: Any, environment: Any, browser: Browser | None) -> Tool:
    def call(**arguments: Any) -> Any:
        with ENVIRONMENT_LOCK:
            result, _ = runtime.run_function(environment, function.name, arguments, raise_on_error=True)
            if browser:
                browser.note(function.name, arguments, result)
            # The mocks return their own records, which the next call may change.
            return copy.deepcopy(result)

    written = inspect.signature(function.run, eval_str=True)
    given = [parameter for name, parameter in written.parameters.items() if name not in function.dependencies]
    vars(call)["__signature__"] = written.replace(parameters=given)
    return Tool(call, name=function.name, description=function.full_docstring)
