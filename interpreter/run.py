"""The way into the interpreter: check a plan's source, then run it."""

import ast
import decimal
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from contextvars import Context, copy_context
from dataclasses import dataclass, field, replace
from functools import cache, partial
from inspect import Signature

from bactrian.grammar import parse_plan
from bactrian.grammar.diagnostics import Diagnostic, diagnostic_at
from bactrian.grammar.errors import PlanSyntaxError
from bactrian.interpreter import library, monitor, services
from bactrian.interpreter.analysis.check import check_plan, prepare_tree
from bactrian.interpreter.analysis.inputs import READ_INPUT, READER, Input, bind_inputs
from bactrian.interpreter.analysis.kept_functions import aliases, define_again, definitions
from bactrian.interpreter.analysis.places import Region
from bactrian.interpreter.analysis.resolve import Scopes
from bactrian.interpreter.analysis.write_sets import WriteSets
from bactrian.interpreter.compile import Compiler
from bactrian.interpreter.errors import Exhausted, Halt
from bactrian.interpreter.futures import Overtaken
from bactrian.interpreter.host import Host, Kept, ToolRef
from bactrian.interpreter.labels import CLEAN, Label
from bactrian.interpreter.limits import Limits, Meter
from bactrian.interpreter.objects import Raised
from bactrian.interpreter.printing import Printer, Reader

_MESSAGE_LENGTH = 2_000
_GLOBALS = {"__name__": "__main__", READER: READ_INPUT, **library.BUILTINS}


@dataclass(frozen=True, slots=True)
class Environment:
    """What the host offers a plan, beside the library."""

    names: Mapping[str, object]
    """Tools, their types, and the variables of earlier plans."""
    signatures: Mapping[str, Signature] = field(default_factory=dict)
    attributes: Collection[str] = ("*",)
    """The names of the fields that tool results can have; `*` for any."""
    inputs: Mapping[str, Input] = field(default_factory=dict)
    """Those of `names` that the host gave as inputs, for a run's first plan."""
    untold: Collection[str] = ()
    """Those of `names` that the plan's author has not been told, so that no diagnostic may suggest them."""
    secret: Mapping[str, object] = field(default_factory=dict)
    """Variables that are offered only to a plan that would be rejected without them, so no other can tell of them."""
    keeps_functions: bool = True
    """If not, a `def` leaves nothing to the next plan, as in the first release."""
    find_type: Callable[[str], type | None] = lambda name: None
    """For the types that are built only if a plan names them."""


@dataclass(frozen=True, slots=True)
class Plan:
    """A plan that has passed the language check."""

    source: str
    tree: ast.Module
    scopes: Scopes
    environment: Environment
    inherited: frozenset[ast.AST] = frozenset()
    """The nodes that define the functions of earlier plans again. Its author may never have seen them."""

    @property
    def own_names(self) -> set[str]:
        """Those that stand in its own text."""
        return {variable.name for node, variable in self.scopes.variables.items() if node not in self.inherited}

    @property
    def predefined(self) -> dict[str, object]:
        """The globals that it mentions and need not assign."""
        offered, mentioned = self.environment.names, self.scopes.module.variables
        return {
            name: offered.get(name, _GLOBALS.get(name)) for name in mentioned if name in offered or name in _GLOBALS
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    output: list[tuple[str, Label]]
    label: Label
    """Covers the output, and what decided that nothing more was printed."""
    error: BaseException | None
    """A `Halt`, or an exception that the plan did not catch."""
    diagnostic: Diagnostic | None
    decided_by: Label
    """All that may have decided where the plan ended."""
    seen: Callable[[], Label]
    """Joins the plan's context and every label that it was handed."""
    world: Label
    storage: Mapping[str, Label]
    variables: Callable[[], dict[str, object]]
    """Copies the plan's variables, as `Environment.names` for the next plan."""
    changed: Callable[[], set[str]]
    """The names of those that it could have assigned or changed."""


Glance = Callable[[Halt], tuple[Outcome, Label]]
"""The outcome if the plan were halted where it stands, and the label that this would add to its writes to the outside.
The plan is left able to go on, so the outcome has no variables."""


def load_plan(source: str, environment: Environment) -> Plan | list[Diagnostic]:
    """The plan, or everything that is wrong with it."""
    try:
        tree = parse_plan(source)
    except PlanSyntaxError as error:
        return list(error.diagnostics)
    prepare_tree(tree, source)
    problems = bind_inputs(tree, source, environment.inputs)
    names, statements = define_again(tree, environment.names)
    scopes, inherited = Scopes(tree), frozenset(node for statement in statements for node in ast.walk(statement))
    free = {name for name, each in scopes.module.variables.items() if not (each.bindings or name in library.BUILTINS)}
    types = {name: cls for name in scopes.module.variables if (cls := environment.find_type(name))}
    names = {**types, **{name: kept for name, kept in environment.secret.items() if name in free}, **names}
    known, fields, tools = {READER, *names}, environment.attributes, environment.signatures
    told = environment.names.keys() - environment.untold
    problems += check_plan(source, scopes, known, fields, tools, told=told, inherited=inherited)
    return problems or Plan(source, tree, scopes, replace(environment, names=names), inherited)


def run_plan(
    plan: Plan,
    host: Host,
    limits: Limits | Callable[[], Limits],
    *,
    context: Label = CLEAN,
    world: Label = CLEAN,
    storage: Mapping[str, Label] | None = None,
    watch: Callable[[Glance], object] = id,
    reader: Reader | None = None,
) -> Outcome:
    """Whatever the plan does comes back in the outcome. The labels are what earlier plans leave it.

    `watch` is given a way to look at the plan during a call to the host, if no other call is under way.
    `reader` is given its output as that settles, except for what is left when it ends.
    """
    tools = [tool for tool in plan.environment.names.values() if isinstance(tool, ToolRef)]
    storage = {**{name: CLEAN for tool in tools for name in tool.storage}, **(storage or {})}
    variables = copy_context()
    return variables.run(_run, plan, host, limits, context, world, storage, variables, watch, reader)


def _run(
    plan: Plan,
    host: Host,
    limits: Limits | Callable[[], Limits],
    context: Label,
    world: Label,
    storage: Mapping[str, Label],
    variables: Context,
    watch: Callable[[Glance], object],
    reader: Reader | None,
) -> Outcome:
    meter = Meter(limits)
    printer = reader and Printer(host, reader, meter)
    m = monitor.Monitor(printer or host, meter, context, world)
    monitor.mark_storage(m, storage)
    offered, module = plan.predefined, plan.scopes.module
    if any(scope.routine is not module for scope in plan.scopes.opened_by.values()):
        m.coroutines.open()
    services.current.set(m)
    decimal.setcontext(decimal.Context(prec=28, rounding=decimal.ROUND_HALF_EVEN))
    begun: WriteSets | None = None

    def execute() -> None:
        nonlocal begun
        write_sets = WriteSets(plan.scopes, offered, m.meter.spend, m.outside)
        compiler = Compiler(m, write_sets, offered, global_named)
        statements, layout = [compiler.block([node]) for node in plan.tree.body], compiler.layout()
        begun = write_sets
        monitor.run_statements(m, layout, statements)

    def global_named(name: str) -> object:
        variable = module.variables.get(name)
        return monitor.save(m, variable) if variable else plan.environment.names.get(name)

    def region_from(first: int) -> Region:
        assert begun
        return begun.region(plan.tree.body[first:], module, lambda steps: None, escapes=False)

    def saved() -> dict[str, object]:
        m.meter.start_over()
        return dict(_saved(m, plan)) if begun else {}

    def changed() -> set[str]:
        names = {name.strip("<>") for name, value in offered.items() if begun and begun.known(value).written}
        for name, variable in module.variables.items():
            is_alias_changed = f"<{name}>" in offered and begun and any(each.written for each in begun.held[variable])
            if is_alias_changed or not plan.inherited.issuperset(variable.bindings):
                names.add(name)
        return names

    def outcome(error: BaseException | None, label: Label, diagnostic: Diagnostic | None, decided_by: Label) -> Outcome:
        return Outcome(
            output=m.output,
            label=label,
            error=error,
            diagnostic=diagnostic,
            decided_by=decided_by,
            seen=partial(monitor.handed, m),
            world=monitor.world_label(m),
            storage=monitor.storage_labels(m),
            variables=partial(variables.run, saved),
            changed=changed,
        )

    @cache
    def writes_outside(first: int) -> bool:
        places = {m.outside.world, *m.outside.storage.values()}
        return any(place in places for place, _ in region_from(first).writes)

    def glance(halt: Halt) -> tuple[Outcome, Label]:
        unfinished: list[int] = []

        def mark_nothing(first: int) -> Region:
            unfinished.append(first)
            return Region((), (), (), escapes=False)

        decided_by = monitor.finish(m, halt, mark_nothing)
        halted = outcome(halt, monitor.output_label(m), Diagnostic(message=str(halt)), decided_by)
        halted = replace(halted, variables=dict, output=m.output[: m.backlog.settled()])
        return halted, decided_by if writes_outside(unfinished[0]) else CLEAN

    watch(glance)
    if printer:
        printer.open(m.output, m.backlog)
    try:
        error = _attempt(execute)
        error = _attempt(m.backlog.settle) or error  # A call that the plan ran past fails first.
    finally:
        if printer:
            printer.close()
        m.coroutines.close()
    label, diagnostic = monitor.output_label(m), _diagnose(m, plan, error) if error else None
    return outcome(error, label, diagnostic, monitor.finish(m, error, region_from if begun else None))


def _saved(m: monitor.Monitor, plan: Plan) -> Iterator[tuple[str, object]]:
    """Which names are kept is decided by the plan's text alone, because the planner is told them."""
    offered, variables = plan.predefined, plan.scopes.module.variables
    functions = definitions(plan.tree, variables.values())
    tools = {each for name, each in variables.items() if isinstance(offered.get(name), ToolRef)}
    named = aliases(plan.scopes, {*functions, *(each for each in tools if not each.bindings)})
    keeps_functions = plan.environment.keeps_functions
    unkept = (ast.ExceptHandler,) if keeps_functions else (ast.ExceptHandler, ast.FunctionDef)
    for name, variable in variables.items():
        if variable in tools or not name.isidentifier():
            continue
        if variable in functions and keeps_functions:
            yield name, monitor.save_function(m, variable, functions[variable])
        elif variable in named and keeps_functions:
            yield name, monitor.save_alias(m, variable, named[variable])
        elif isinstance(offered.get(name), Kept) or any(type(node) not in unkept for node in variable.bindings):
            yield name, monitor.save(m, variable)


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


def _diagnose(m: monitor.Monitor, plan: Plan, error: BaseException) -> Diagnostic:
    message = str(error) if isinstance(error, Halt) else type(error).__name__
    if not isinstance(error, Halt):
        with suppress(Exception, Exhausted):  # Its arguments can be any value, too large to print among them.
            monitor.require_printable(m, error)
            message += f": {text[:_MESSAGE_LENGTH]}" if (text := str(error)) else ""
    node = m.failure[1]
    return diagnostic_at(node, plan.source, message) if node else Diagnostic(message=message)
