"""What the commands that run plans share: building the agent, reporting the run, and saying what to type next."""

import ast
import json
import math
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import typer

from bactrian.agent import Agent
from bactrian.cli import batches, documents, options, questions, terminal
from bactrian.cli.display import RunDisplay
from bactrian.cli.errors import EXIT_CODES, SetupError
from bactrian.cli.flags import DEFAULTED_MODEL
from bactrian.cli.loading import Host, load_models, open_host
from bactrian.cli.output import LiveOutput
from bactrian.cli.settings import Settings
from bactrian.grammar import parse_plan
from bactrian.grammar.diagnostics import Diagnostic
from bactrian.grammar.errors import PlanSyntaxError
from bactrian.journal.journal import Journal, following
from bactrian.journal.stores import open_store
from bactrian.policies import built_in
from bactrian.results import Run
from bactrian.tools.registry import Toolbox

AGENT_OPTIONS = ("config", "tools", "mcp", "policy", "model", "quarantine_model", "base_url", "store")
OPTIONS_AGAIN = "with the tools, policy and models that it began with"
_PASSWORD = re.compile(r"(://[^/:@]*:).*(?=@)|(password=)[^&]*")


@contextmanager
def open_agent(
    settings: Settings, *, user: str | None = None, role: str | None = None, **arguments: Any
) -> Iterator[Agent]:
    """The agent of a command, whose MCP servers last as long as the block. See `build_agent`."""
    with open_host(settings) as host:
        yield build_agent(settings, host, user=user, role=role, **arguments)


def build_agent(
    settings: Settings, host: Host, *, user: str | None = None, role: str | None = None, **arguments: Any
) -> Agent:
    """`user` and `role` are only checked against the policy. `arguments`, such as `review`, go to `Agent`."""
    if host.tools and settings.policy is None:
        raise SetupError("tools need a policy", "add `--policy FILE`; `bactrian policy init` writes a first one")
    policy = host.policy(settings.policy)
    # A mistake in the set-up should show before a model is downloaded.
    try:
        Toolbox(host.tools, policy).authority(user, role, None)
    except ValueError as error:
        raise SetupError(str(error)) from None
    if settings.model or settings.quarantine_model:
        require_prices(settings)
        open_store(settings.store)
    planner, quarantine = load_models(settings)
    return Agent(
        tools=host.tools,
        policy=policy,
        shadow_policy=host.policy(settings.shadow_policy) if settings.shadow_policy else None,
        planner=planner,
        quarantine=quarantine,
        limits=settings.limits,
        store=settings.store,
        deps=host.deps,
        instructions=settings.instructions,
        **arguments,
    )


def require_prices(settings: Settings) -> None:
    for model in filter(None, (settings.model, settings.quarantine_model)):
        is_priced = model.is_local or model.arguments.keys() >= {"input_price", "output_price"}
        if math.isfinite(settings.limits.cost) and not is_priced:
            hint = "give the model's `input_price` and `output_price` in the project's file"
            raise SetupError(f"the limit `cost` cannot hold, as the model `{model.name}` has no prices", hint)


def names_in(plan: str) -> set[str]:
    """A plan that cannot be parsed names nothing."""
    try:
        return {node.id for node in ast.walk(parse_plan(plan)) if isinstance(node, ast.Name)}
    except PlanSyntaxError:
        return set()


def built_ins_in(plan: str, settings: Settings, host: Host) -> list[built_in.BuiltIn]:
    """Those that it may call. Unless a name is reserved, it may be a tool's or a variable's."""
    rows = built_in.named_in(names_in(plan))
    if all(row.is_reserved for row in rows):
        return rows
    offered = Toolbox(host.tools, host.policy(settings.policy)).built_in.values()
    return [row for row in rows if row in offered]


@contextmanager
def under_way(context: typer.Context, display: RunDisplay, *, stored: bool = True) -> Iterator[None]:
    try:
        with display, terminal.stdout_reserved() as stdout, ExitStack() as stack:
            if not context.params.get("as_json"):
                display.output = LiveOutput(stdout)
                stack.enter_context(following(display.resumed_id, display.output.follow))
            yield
    except KeyboardInterrupt:
        if display.run_id and stored:
            terminal.write("\n", ("interrupted", "doubt"), f": run {display.run_id}", err=True)
            suggest("To carry on", command(context, f"runs resume {display.run_id}", AGENT_OPTIONS))
        raise


def attend(agent: Agent, run: Run, *, as_json: bool = False) -> Run:
    """Carry a run on for as long as a person at the terminal answers it. It is paused, clock and all, meanwhile."""
    interview = batches.Interview(takes_answers=not as_json)
    while run.pending and terminal.is_interactive() and (answers := interview.answers(run.pending)):
        run = agent.resume(run.id, answers, by=questions.login_name())
    return run


def report_run(
    context: typer.Context, run: Run, display: RunDisplay, problems: Sequence[Diagnostic] = (), *, as_json: bool = False
) -> int:
    """Returns the exit code."""
    code = show_outcome(context, run, display, problems, as_json=as_json)
    if run.status == "paused":
        suggest("Then carry on", command(context, f"runs resume {run.id}", AGENT_OPTIONS))
    return code


def show_outcome(
    context: typer.Context, run: Run, display: RunDisplay, problems: Sequence[Diagnostic] = (), *, as_json: bool = False
) -> int:
    if as_json:
        documents.write(**documents.run(run))
    else:
        display.output.finish(run)
        if run.returned:
            terminal.write(json.dumps(run.returned.data))
    display.conclude(run, problems)
    if run.lost_variables:
        terminal.note(f"These variables of earlier turns were lost: {', '.join(run.lost_variables)}.")
    if run.status == "paused":
        terminal.write(f"Run {run.id} waits for an answer.", err=True)
        suggest_answers(context, run)
    return EXIT_CODES[run.status]


def suggest_answers(context: typer.Context, run: Run) -> None:
    """By the request's id, so that a command typed late cannot answer a later question."""
    for request in run.pending[:1]:
        approve = command(context, f"runs approve {request.id}")
        until = f" (by {request.expires.astimezone():%Y-%m-%d %H:%M})" if request.expires else ""
        if request.wants_result:
            terminal.note("The program that runs the tool gives its result.")
        elif request.schema is not None:
            answer = command(context, f"runs answer {request.id} VALUE")
            suggest(f"To answer{until}, where VALUE is {questions.wanted(request)}", answer)
        elif request.in_doubt:
            suggest("If it did happen", f"{approve} --done")
            suggest("If it did not, to make it again", approve)
        elif batches.is_batch(run.pending):
            suggest(f"To allow the first{until}; add `--all` for all {len(run.pending)}, or give another's id", approve)
        else:
            suggest(f"To allow it{until}", approve)
        suggest("To stop the run there", command(context, f"runs deny {request.id}"))


def suggest_next(context: typer.Context, journal: Journal, purpose: str = "To carry on") -> None:
    if journal.queue is None:
        suggest(f"{purpose}, {OPTIONS_AGAIN}", command(context, f"runs resume {journal.run_id}"))
    else:
        suggest("To see how it ends", command(context, f"runs wait {journal.run_id}"))


def suggest(purpose: str, line: str) -> None:
    terminal.write((f"{purpose}:", "faint"), f"\n  {line}", err=True)


def command(context: typer.Context, words: str, parameters: Sequence[str] = ("config", "store")) -> str:
    """A command line that repeats these options as they were typed, but for passwords."""
    line = ["bactrian", words]
    for name in parameters:
        given = context.params[name] if options.was_typed(context, name) else None
        if name == "model":  # `resume` has no default model.
            given = given or context.meta.get(DEFAULTED_MODEL)
        for value in given if isinstance(given, list | tuple) else [given] if given else []:
            line += [f"--{name.replace('_', '-')}", shlex.quote(_PASSWORD.sub(r"\1\2***", str(value)))]
    return " ".join(line)
