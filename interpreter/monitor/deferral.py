"""Putting off the work on a read's result, so that the plan comes to its next read while the first is under way.

The work becomes a job of the backlog (see `futures.py`). It gives the same value and label later, because it reads
nothing that can change (see `analysis/deferrable.py`). If it fails, the plan ends as of the point where it was put off.

A generator runs ahead only of a function that is sure to take all its items. That function runs on a stack of its own,
and taking each item is one job. Only an error can stop it early, and with no `try` active that ends the plan. So its
generator runs in the context of the call, as a list comprehension would, whatever the earlier items were.
"""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from bactrian.interpreter import library
from bactrian.interpreter.analysis.places import Place, Site
from bactrian.interpreter.errors import Halt
from bactrian.interpreter.futures import Operand, any_pending, awaited
from bactrian.interpreter.labels import CLEAN, Label, Value
from bactrian.interpreter.monitor.calls import call
from bactrian.interpreter.monitor.containers import Arguments
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.monitor.iteration import advance, new_iterator
from bactrian.interpreter.monitor.tool_calls import checkpoint
from bactrian.interpreter.objects import NOTHING, Expression, Frame, Walk


def deferrable(m: Monitor, site: Site, node: ast.AST, operands: Sequence[Expression], work: Expression) -> Expression:
    def run(frame: Frame) -> Operand:
        given = Frame([evaluate(frame) for evaluate in operands])
        if any_pending(given) and m.backlog.is_busy and not m.guards:
            return _in_turn(m, site, node, lambda: work(Frame(map(awaited, given))), given)
        return _blaming(m, node, work, given)

    return run


def consumption(
    m: Monitor, site: Site, node: ast.AST, place: Place, callee: Expression, arguments: Arguments
) -> Expression:
    """A call whose first argument is a generator expression, which makes its generators in `place`."""
    quiet = replace(site, effects=())  # The marks wait for the end, so that they do not depend on the timing.

    def run(frame: Frame) -> Operand:
        function, (positional, keywords, spread) = callee(frame), arguments(frame)
        if m.guards or not library.takes_every_item(function[0]):
            return call(m, site, function, positional, keywords, spread)
        (source, reference), relay, outer = positional[0], Walk(), (m.context, m.running_call)
        handed: list[Operand | None] = []

        def relayed() -> Iterator[Value]:
            m.coroutines.suspend(NOTHING)
            while (item := handed.pop()) is not None:
                yield awaited(item)
                m.coroutines.suspend(NOTHING)

        def hand(item: Operand | None, label: Label) -> Any:
            handed.append(item)
            relay.label = label
            return m.coroutines.resume(stack)

        relay.items, given = relayed(), [new_iterator(m, place, "generator", relay), *positional[1:]]
        source.walk.items = ((item, CLEAN) for item in source.walk.items)  # Boxed, or `advance` would wait for it.
        stack = m.coroutines.new(lambda: awaited(call(m, quiet, function, given, keywords, spread)))
        result, has_more = m.coroutines.resume(stack), bool(stack)
        while has_more:
            boxed, reference = advance(m, site, source, reference)
            result = _in_turn(m, site, node, partial(hand, boxed and boxed[0], reference))
            has_more = boxed is not None
        value = awaited(result)
        m.context, m.running_call = outer
        m.taint(site.effects, value[1])
        return value

    return partial(_blaming, m, node, run)


def _in_turn(m: Monitor, site: Site, node: ast.AST, work: Callable[[], Operand], needs: Frame | None = None) -> Operand:
    """Have `work` done as a job, in the state of this moment. No `try` is active now."""
    state = m.context, m.running_call, m.guards, False, m.host.clock()
    make = m.deferred(site, lambda: awaited(_blaming(m, node, work)))

    def finish() -> Value:
        outer = m.context, m.running_call, m.guards, m.absorbs, m.clock, m.heap.as_of
        m.context, m.running_call, m.guards, m.absorbs, m.clock = state
        try:
            with m.meter.resumed():
                return make()
        finally:
            m.context, m.running_call, m.guards, m.absorbs, m.clock, m.heap.as_of = outer

    return m.backlog.put_off(finish, checkpoint(m), needs) if m.backlog.is_busy else finish()


def _blaming(m: Monitor, node: ast.AST, work: Callable[..., Operand], *arguments: Any) -> Operand:
    try:
        return work(*arguments)
    except (Exception, Halt) as error:
        m.blame(error, node)
        raise
