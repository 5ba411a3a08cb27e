"""The way into the interpreter: check a plan's source, then run it."""

import ast
import decimal
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from functools import partial
from inspect import Signature

from bactrian.grammar import parse_plan
from bactrian.grammar.diagnostics import Diagnostic, diagnostic_at
from bactrian.grammar.errors import PlanSyntaxError
from bactrian.interpreter import library, services
from bactrian.interpreter.analysis.check import check_plan, prepare_tree
from bactrian.interpreter.analysis.inputs import READ_INPUT, READER, bind_inputs
from bactrian.interpreter.analysis.places import Region
from bactrian.interpreter.analysis.resolve import Scopes
from bactrian.interpreter.analysis.write_sets import Survey
from bactrian.interpreter.compile import (
    calls,  # noqa: F401
    definitions,  # noqa: F401
    exceptions,  # noqa: F401
    expressions,  # noqa: F401
    match,  # noqa: F401
    statements,  # noqa: F401
)
from bactrian.interpreter.compile.compiler import Compiler
from bactrian.interpreter.errors import Exhausted, Halt
from bactrian.interpreter.futures import Overtaken
from bactrian.interpreter.host import Host
from bactrian.interpreter.labels import CLEAN, Label, join, join_all
from bactrian.interpreter.limits import Limits, Meter
from bactrian.interpreter.monitor.control_flow import Machine
from bactrian.interpreter.monitor.saved_variables import install, is_kept, keep
from bactrian.interpreter.monitor.summaries import (
    containers,  # noqa: F401
    iterators,  # noqa: F401
)
from bactrian.interpreter.monitor.summaries.functions import PRECISE
from bactrian.interpreter.objects import Frame, Raised

_MESSAGE_LENGTH = 2_000


@dataclass(frozen=True, slots=True)
class Environment:
    """What the host offers a plan, beside the library."""

    names: Mapping[str, object]
    """Tools, their types, and the variables of earlier plans."""
    signatures: Mapping[str, Signature] = field(default_factory=dict)
    attributes: Collection[str] = ("*",)
    """The names of the fields that tool results can have; `*` for any."""
    inputs: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Plan:
    """A plan that has passed the language check."""

    source: str
    tree: ast.Module
    scopes: Scopes
    environment: Environment

    @property
    def predefined(self) -> dict[str, object]:
        """The globals that it mentions and need not assign."""
        offered = {"__name__": "__main__", READER: READ_INPUT, **library.BUILTINS, **self.environment.names}
        return {name: offered[name] for name in self.scopes.module.variables if name in offered}


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    output: list[tuple[str, Label]]
    label: Label
    """Covers the output, and what decided that nothing more was printed."""
    error: BaseException | None
    """A `Halt`, or an exception that the plan did not catch."""
    diagnostic: Diagnostic | None
    world: Label
    variables: Callable[[], dict[str, object]]
    """Copies the plan's variables, as `Environment.names` for the next plan."""


def load_plan(source: str, environment: Environment) -> Plan | list[Diagnostic]:
    """The plan, or everything that is wrong with it."""
    try:
        tree = parse_plan(source)
    except PlanSyntaxError as error:
        return list(error.diagnostics)
    prepare_tree(tree, source)
    problems = bind_inputs(tree, source, environment.inputs)
    scopes = Scopes(tree)
    problems += check_plan(source, scopes, {READER, *environment.names}, environment.attributes, environment.signatures)
    return problems or Plan(source, tree, scopes, environment)


def run_plan(plan: Plan, host: Host, limits: Limits, *, context: Label = CLEAN, world: Label = CLEAN) -> Outcome:
    """Whatever the plan does comes back in the outcome. `context` and `world` are what earlier plans leave it."""
    variables = copy_context()
    return variables.run(_run, plan, host, limits, context, world, variables)


def _run(plan: Plan, host: Host, limits: Limits, context: Label, world: Label, variables: Context) -> Outcome:
    m, frame, offered = Machine(host, Meter(limits), PRECISE), Frame(), plan.predefined
    m.inherited, m.world.shape = context, world
    services.current.set(m)
    decimal.setcontext(decimal.Context(prec=28, rounding=decimal.ROUND_HALF_EVEN))
    everything: Callable[[], Region] | None = None

    def execute() -> None:
        nonlocal everything
        survey = Survey(plan.scopes, offered, m.meter.spend, m.world.place, m.printed.place)
        compiler = Compiler(m, survey, {name: install(m, survey, target) for name, target in offered.items()})
        body = compiler.block(plan.tree.body)
        frame.extend(compiler.blank_frame())
        for slot, place in compiler.shared():
            frame[slot + 1] = place.cohort()
        everything = partial(compiler.region, plan.tree.body)
        body(frame)

    try:
        error = _attempt(execute)
        error = _attempt(m.backlog.settle) or error  # A call that the plan ran past fails first.
    finally:
        m.stacks.close()
    unfinished = m.context

    def kept() -> dict[str, object]:
        if everything is None:
            return {}
        m.meter.start_over()
        if unfinished is not CLEAN:  # The branches in which the plan stopped end here.
            m.mark(everything(), frame, unfinished)
        module = plan.scopes.module.variables
        return {name: keep(m, frame, each) for name, each in module.items() if is_kept(each, offered.get(name))}

    return Outcome(
        output=m.output,
        label=join_all([m.printed.shape, *(label for _, label in m.output)]),
        error=error,
        diagnostic=_diagnose(m, plan, error) if error else None,
        world=join(m.world.shape, unfinished),
        variables=partial(variables.run, kept),
    )


def _attempt(work: Callable[[], None]) -> BaseException | None:
    try:
        work()
    except (Exception, Halt) as raised:
        error: BaseException = raised.error if isinstance(raised, Overtaken) else raised
        if isinstance(error, RecursionError):
            return Exhausted("depth", "a value or a chain of iterators is nested too deeply")
        if isinstance(error, MemoryError):
            return Exhausted("memory", "the plan needs too much memory")
        return error.error if isinstance(error, Raised) else error
    return None


def _diagnose(m: Machine, plan: Plan, error: BaseException) -> Diagnostic:
    message = str(error) if isinstance(error, Halt) else type(error).__name__
    if not isinstance(error, Halt):
        with suppress(Exception, Exhausted):  # Its arguments can be any value, too large to print among them.
            m.heap.admit(m.heap.measure(error)[1])
            message += f": {text[:_MESSAGE_LENGTH]}" if (text := str(error)) else ""
    node = m.failure[1]
    return diagnostic_at(node, plan.source, message) if node else Diagnostic(message=message)
