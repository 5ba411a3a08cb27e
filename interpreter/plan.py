"""The way into the interpreter: check a plan's source, then run it."""

import ast
import decimal
from collections.abc import Collection, Mapping
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from inspect import Signature

from bactrian.grammar import parse_plan
from bactrian.grammar.diagnostics import Diagnostic
from bactrian.grammar.errors import PlanSyntaxError
from bactrian.interpreter import definitions, handlers, library, patterns, services, statements  # noqa: F401
from bactrian.interpreter.check import check_plan, resolve_string_annotations
from bactrian.interpreter.compiler import Compiler
from bactrian.interpreter.errors import Exhausted, Halt
from bactrian.interpreter.host import Host
from bactrian.interpreter.labels import CLEAN, Label, Value, join_all
from bactrian.interpreter.limits import Limits, Meter
from bactrian.interpreter.machine import Machine
from bactrian.interpreter.objects import Raised
from bactrian.interpreter.precise import PRECISE
from bactrian.interpreter.scopes import Scopes
from bactrian.interpreter.survey import Survey

_MESSAGE_LENGTH = 2_000


@dataclass(frozen=True, slots=True)
class Environment:
    """What the host offers a plan, beside the library."""

    names: Mapping[str, object]
    """Tools and their types."""
    signatures: Mapping[str, Signature] = field(default_factory=dict)
    attributes: Collection[str] = ("*",)
    """The names of the fields that tool results can have; `*` for any."""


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
        offered = {"__name__": "__main__"} | dict(library.BUILTINS) | dict(self.environment.names)
        return {name: offered[name] for name in self.scopes.module.variables if name in offered}


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    output: list[tuple[str, Label]]
    label: Label
    """Covers the output, and what decided that nothing more was printed."""
    error: BaseException | None
    """A `Halt`, or an exception that the plan did not catch."""
    diagnostic: Diagnostic | None


def load_plan(source: str, environment: Environment) -> Plan | list[Diagnostic]:
    """The plan, or everything that is wrong with it."""
    try:
        tree = parse_plan(source)
    except PlanSyntaxError as error:
        return list(error.diagnostics)
    resolve_string_annotations(tree)
    scopes = Scopes(tree)
    problems = check_plan(source, scopes, environment.names, environment.attributes, environment.signatures)
    return problems or Plan(source, tree, scopes, environment)


def run_plan(plan: Plan, host: Host, limits: Limits) -> Outcome:
    """Whatever the plan does comes back in the outcome."""
    return copy_context().run(_run, plan, host, limits)


def _run(plan: Plan, host: Host, limits: Limits) -> Outcome:
    m = Machine(host, Meter(limits), PRECISE)
    services.current.set(m)
    decimal.setcontext(decimal.Context(prec=28, rounding=decimal.ROUND_HALF_EVEN))
    error: BaseException | None = None
    try:
        predefined = plan.predefined
        survey = Survey(plan.scopes, predefined, m.meter.spend, m.world.place, m.printed.place)
        values: dict[str, Value] = {name: (target, CLEAN) for name, target in predefined.items()}
        compiler = Compiler(m, survey, values)
        body, frame = compiler.block(plan.tree.body), compiler.blank_frame()
        for slot, place in compiler.shared():
            frame[slot + 1] = place.cohort()
        body(frame)
    except RecursionError:
        error = Exhausted("depth", "a value or a chain of iterators is nested too deeply")
    except MemoryError:
        error = Exhausted("memory", "the plan needs too much memory")
    except (Exception, Halt) as raised:
        error = raised.error if isinstance(raised, Raised) else raised
    finally:
        m.stacks.close()
    label = join_all([m.printed.shape, *(label for _, label in m.output)])
    return Outcome(output=m.output, label=label, error=error, diagnostic=_diagnose(m, plan, error) if error else None)


def _diagnose(m: Machine, plan: Plan, error: BaseException) -> Diagnostic:
    message = str(error) if isinstance(error, Halt) else type(error).__name__
    if not isinstance(error, Halt):
        with suppress(Exception, Exhausted):  # Its arguments can be any value, too large to print among them.
            m.heap.admit(m.heap.measure(error)[1])
            message += f": {text[:_MESSAGE_LENGTH]}" if (text := str(error)) else ""
    node = m.failure[1]
    return Diagnostic.at(node, plan.source, message) if node else Diagnostic(message=message)
