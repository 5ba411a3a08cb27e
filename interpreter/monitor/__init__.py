"""Every rule that moves a label. The monitor owns the control state and the heap's labels.

The compiler knows Python's syntax and nothing of labels. It turns each node into a closure made from the operations
below, and each operation does its whole protocol, so that the compiler has nothing to remember.

| Operation   | Rule                                                               | Where                           |
|-------------|--------------------------------------------------------------------|---------------------------------|
| branch      | Raise the context; then mark all that either side could write      | branches.py, control_flow.py    |
| loop        | A branch on all that decides how many rounds there are             | loops.py, iteration.py          |
| attempt     | A branch on all that might have thrown                             | exceptions.py                   |
| read        | Join the reference, the key and one slot                           | reads.py, variables.py          |
| write       | Label the slot, the shape, and whatever else it could have hit     | writes.py, heap_labels.py       |
| build       | Keep each item's label in its slot                                 | containers.py                   |
| call        | A branch on the callee                                             | calls.py, tool_calls.py         |
| native call | Join all that a library function could read                        | native_calls.py, operators.py   |

The native call is the strictest rule, and applies to whatever has no other. `summaries/` refines it for some library
functions. `saved_variables.py` carries labels from one plan to the next, and `capabilities.py` between a plan and its
sub-plan. `deferral.py` puts work off while a read is under way. `inlining/` and `fast_paths.py` only save time, and a
first reading can leave them out.

INVARIANT monitor: no other part of the evaluator joins a label or touches the control state. A test checks that.
"""

from bactrian.interpreter.monitor import fast_paths, summaries
from bactrian.interpreter.monitor.branches import Decision, branch, choose, decide, short_circuit
from bactrian.interpreter.monitor.calls import call, call_entry, joins_everything
from bactrian.interpreter.monitor.containers import arguments_of, build, entries, items_of, pairs_of, unpack
from bactrian.interpreter.monitor.control_flow import Monitor, constant
from bactrian.interpreter.monitor.deferral import consumption, deferrable
from bactrian.interpreter.monitor.exceptions import attempt, attempt_finally, throw
from bactrian.interpreter.monitor.inlining import Compiled, Read, Test, inlined
from bactrian.interpreter.monitor.loops import (
    Clause,
    Rounds,
    as_long_as,
    clause,
    comprehension,
    loop,
    over,
    suspend,
)
from bactrian.interpreter.monitor.operators import (
    concatenate,
    formatted,
    identical,
    in_place,
    negated,
    new_slice,
    operation,
)
from bactrian.interpreter.monitor.reads import get_attribute, get_item, method_call, truth
from bactrian.interpreter.monitor.saved_variables import (
    finish,
    handed,
    mark_storage,
    output_label,
    relabelled,
    require_printable,
    restore,
    run_statements,
    save,
    save_alias,
    save_function,
    storage_labels,
    world_label,
)
from bactrian.interpreter.monitor.variables import assign_variable, read_variable
from bactrian.interpreter.monitor.writes import delete_item, set_attribute, set_item
