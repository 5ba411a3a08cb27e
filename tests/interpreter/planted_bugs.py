"""Label bugs of the kinds that other interpreters have had, each a small edit to one function's source."""

import inspect
import textwrap
from contextlib import contextmanager

from bactrian.interpreter.compile import exceptions, statements
from bactrian.interpreter.monitor import calls, control_flow, fast_paths, iteration, native_calls, operations

BUGS = {
    "an untaken branch marks no variable": (control_flow.Machine.mark, "in region.variables:", "in ():"),
    "an untaken branch marks no object": (control_flow.Machine.mark, "in region.receivers:", "in ():"),
    "an untaken branch forgets what its calls write": (control_flow.Machine.mark, "if region.writes:", "if False:"),
    "an untaken `break` lowers the context": (control_flow.Machine.leave, "if region.escapes:", "if False:"),
    "an untaken `return` leaves the result alone": (calls._call_function, "if early is CLEAN:", "if True:"),
    "a possible exception raises no context": (control_flow.Machine.guard, "if self.guards:", "if False:"),
    "`finally` sees progress unmarked": (exceptions._try, "m.mark(region, frame, risk)", "pass"),
    "a write through a chosen reference hits one object": (operations.set_item, "m.taint(site.effects, reference)", "pass"),
    "a key leaves no trace in its dictionary": (operations.set_item, "join(note.shape, chosen)", "note.shape"),
    "a generator forgets why it yielded": (iteration.suspended, "join(context, risk)", "CLEAN"),
    "the library ignores what a callback returns": (native_calls.Crossing._receive, "join(self.label, item[1])", "self.label"),
    "a quick `len` is taken inside `try`": (fast_paths.length, " and not m.guards", ""),
    "an attribute that is found could not have been missing": (operations.get_attribute, "m.guard(reference)", "pass"),
    "a loop's length marks nothing": (statements._loop, "join(walk.label, m.pending)", "m.pending"),
}  # fmt: skip


@contextmanager
def planted(name):
    function, right, wrong = BUGS[name]
    source = textwrap.dedent(inspect.getsource(function))
    assert right in source, f"`{right}` is no longer in {function.__qualname__}"
    definition = source[source.index("def ") :].replace(right, wrong)
    exec(definition, dict(function.__globals__), made := {})
    sound, function.__code__ = function.__code__, made[function.__name__].__code__
    try:
        yield
    finally:
        function.__code__ = sound
