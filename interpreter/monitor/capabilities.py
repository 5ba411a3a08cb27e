"""Lets the host call a plan's function, as `delegate` does for a sub-plan.

The function runs here, in the plan that made it, so what its body fixes keeps its own labels. Each call is a branch on
the caller's context, and a `try`, since the caller can catch what it raises. Values cross as copies.

The caller also chose which functions ran before this one, and which did not. So before each call, its context taints
all that any of them could have written. When the tool returns, its reply's label does the same (see `tool_calls.py`).
"""

from collections.abc import Callable
from typing import Any

from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.host import Argument, Capability, Reply, Request
from bactrian.interpreter.labels import LabelTree, Value, join
from bactrian.interpreter.monitor.control_flow import Monitor, constant
from bactrian.interpreter.monitor.exceptions import guarded
from bactrian.interpreter.monitor.saved_variables import mark_storage, storage_labels
from bactrian.interpreter.objects import NOTHING, Frame, Function, Raised
from bactrian.interpreter.values.from_host import clone


def capability(m: Monitor, site: Site, caller: Callable[..., Operand], function: object) -> Capability | None:
    if not isinstance(function, Function):
        return None

    def take(argument: Argument) -> Value:
        m.memory.hold_whole(copy := clone(argument.value))
        m.heap.born_whole(copy, site.inner, site.inner)
        return copy, argument.label

    def run(request: Request) -> Reply:
        given: list[Any] = []

        def body(frame: Frame) -> Value:
            named = {name: take(argument) for name, argument in request.keywords.items()}
            result = caller(m, site, constant(function), list(map(take, request.positional)), named, request.spread)
            m.guard(m.whole(result))
            given.append(clone(result[0]))
            return NOTHING

        context, risk = m.context, m.risk
        m.world.mark(request.world)
        mark_storage(m, request.storage)
        m.taint(site.effects, request.context)
        m.enter(request.context)
        thrown = guarded(m, body, m.globals)[1]
        error = thrown.error if isinstance(thrown, Raised) else thrown
        label, size = m.heap.measure(error or given[0])
        m.memory.admit(size)
        labels = LabelTree(join(label, m.full_context()))
        m.context, m.risk = context, risk
        value = None if error else given[0]
        return Reply(labels=labels, value=value, size=size, error=error, wrote=m.world.shape, storage=storage_labels(m))

    def call(request: Request) -> Reply:
        with m.meter.resumed():
            return m.coroutines.run(lambda: run(request))

    code = function.code
    written = {place for place, _ in code.effects}
    storage = tuple(name for name in m.storage if m.outside.storage[name] in written)
    has_effects = m.outside.world in written or bool(storage)
    return Capability(
        function.name, code.node, code.signature, has_effects, storage, call, code.callees, code.global_named
    )
