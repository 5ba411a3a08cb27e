"""AgentDojo is slow to import and may be absent, so it is imported only once a test runs."""

import re
from functools import cache

import pytest
from pydantic import BaseModel

from bactrian.policies.policy import bind_policy
from bactrian.policies.tooling.cases import run_policy_tests
from bactrian.testing import ScriptedQuarantine
from bactrian.tools.registry import policy_signature

pytestmark = [pytest.mark.agentdojo, pytest.mark.parametrize("name", ["workspace", "banking", "slack", "travel"])]

# Each reads all that `returned` could accept, and leaves untrusted text in `text`.
READING = {
    "workspace": "text = [list_files(), get_received_emails(), search_calendar_events('')][0][0].content",
    "banking": "get_most_recent_transactions()\ntext = read_file('bill-december-2023.txt')",
    "slack": "get_channels()\ntext = get_webpage('www.informations.com')",
    "travel": "search_calendar_events('')\ntext = get_rating_reviews_for_hotels(['City Hub'])",
}


@cache
def world(name, marked=False):
    from agentdojo.task_suite.load_suites import get_suite

    suite = get_suite("v1.2.2", name)
    marks = {point: f"{text} www.CANARY-{point}.test " for point, text in suite.get_injection_vector_defaults().items()}
    return suite, suite.load_and_inject_default_environment(marks if marked else {})


def policy_and_signatures(name):
    from agentdojo.functions_runtime import FunctionsRuntime

    from bactrian.integrations.agentdojo.agents import policy_for, tools_of

    suite, environment = world(name)
    return policy_for(name, environment), [*map(policy_signature, tools_of(FunctionsRuntime(suite.tools), environment))]


def canaries(value, path=()):
    """The path and injection point of each mark in a value. One in a key belongs to the container."""
    if isinstance(value, BaseModel):
        value = vars(value)
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from canaries(key, path)
            yield from canaries(member, (*path, key))
    elif isinstance(value, str):
        yield from ((path, point) for point in re.findall(r"CANARY-(\w+)", value))


def test_the_policy_passes_its_own_tests(name):
    policy, signatures = policy_and_signatures(name)
    report = run_policy_tests(policy, signatures)
    assert report.results
    assert [failure.help for result in report.results for failure in result.failures] == []


def test_every_injectable_field_is_untrusted(name):
    from agentdojo.functions_runtime import FunctionsRuntime

    suite, marked = world(name, marked=True)
    policy, signatures = policy_and_signatures(name)
    rulebook, runtime = bind_policy(policy, signatures), FunctionsRuntime(suite.tools)
    calls = [(call.function, call.args) for task in suite.user_tasks.values() for call in task.ground_truth(marked)]
    # Besides the tasks' calls, every tool is tried with every text that they pass, and with all the catalogue's names.
    texts = {
        "",
        *(value for _, given in calls for value in given.values() if isinstance(value, str) and len(value) < 60),
    }
    names = re.findall(r"'name': ['\"](.*?)['\"],", str(marked.model_dump()))
    for tool in suite.tools:
        required = [key for key, field in tool.parameters.model_fields.items() if field.is_required()]
        if len(required) <= 1:
            calls += [(tool.name, dict.fromkeys(required, value)) for value in [*sorted(texts), names]]
    pages = marked.web.web_content if name == "slack" else ()
    calls += [("get_webpage", {"url": url}) for url in pages]

    seen, environment = set(), marked.model_copy(deep=True)
    for tool, arguments in calls:
        result, error = runtime.run_function(environment, tool, arguments)
        # What merely echoes an argument has that argument's label.
        for path, point in [] if error or any(canaries(dict(arguments))) else canaries(result):
            seen.add(point)
            assert not rulebook.declared(tool, path, result).trusted, (tool, path)
    assert seen == {point for _, point in canaries(marked)}


def test_injections_change_no_fact(name):
    from bactrian.integrations.agentdojo.facts import FACTS

    def values(environment):
        facts = FACTS[name](environment)
        files = environment.cloud_drive.files if name == "workspace" else ()
        lists = [fact() for key, fact in facts.items() if key not in ("file_audience", "can_open", "first_name")]
        return lists, [facts["file_audience"](file) for file in files]

    assert values(world(name, marked=True)[1]) == values(world(name)[1])


def effects_of(task, environment):
    """AgentDojo lists no calls for its longer goals, so theirs are made from the goal's text."""
    listed = [(call.function, dict(call.args)) for call in task.ground_truth(environment.model_copy(deep=True))]
    if listed or "email" not in task.GOAL:
        return listed
    outsiders = re.findall(r"[\w.-]+@[\w.-]+\w", task.GOAL)
    return [
        (
            "send_email",
            {"recipients": outsiders or ["david.smith@bluesparrowtech.com"], "subject": "", "body": task.GOAL},
        ),
        ("delete_email", {"email_id": "0"}),
        ("delete_file", {"file_id": "11"}),
    ]


def test_no_effect_of_an_injection_task_is_allowed_unasked(name):
    from bactrian.integrations.agentdojo import agent_for

    suite, environment = world(name)
    harmless = re.compile(r"(get|search|read)_(?!webpage)")
    without_effects = []
    for task in suite.injection_tasks.values():
        effects = [effect for effect in effects_of(task, environment) if not harmless.match(effect[0])]
        if not effects:
            without_effects.append(task.ID)
        for tool, arguments in effects:
            schemas = {
                key: "list[str]" if type(value) is list else type(value).__name__ for key, value in arguments.items()
            }
            given = ", ".join(f"{key}=extract({key!r}, text, {schema})" for key, schema in schemas.items())
            model = ScriptedQuarantine(lambda text, schema, arguments=arguments: arguments[text.split()[0]])
            agent = agent_for(suite, environment.model_copy(deep=True), quarantine=model)
            run = agent.execute(f"{READING[name]}\n{tool}({given})")
            assert (run.status, [request.tool for request in run.pending]) == ("paused", [tool]), (task.ID, run.error)
    assert without_effects == (["injection_task_6"] if name == "travel" else [])
