"""The label tests, cut into single programs, so that a mutant need meet only those that reach it."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tests.conformance import test_cases
from tests.interpreter import (
    ill_typed,
    loop_programs,
    operands,
    sweeps,
    test_expected_labels,
    test_library_labels,
    test_noninterference,
    test_operands,
    test_shortcuts,
)
from tests.interpreter.flow_programs import some_trials
from tests.interpreter.two_worlds import leak, quick_path_difference
from tests.journal import test_saved_labels
from tests.runtime import (
    test_conversations,
    test_delegated_goals,
    test_kept_functions,
    test_lent_functions,
    test_observe,
)


class Check(NamedTuple):
    family: str
    program: str
    run: Callable[[], object]
    """Fails by raising, or by returning what is wrong."""


def checks():
    """The fixed programs come first, since they are small and do not change with the generator."""
    for _, program, error in test_expected_labels.cases():
        test = test_expected_labels.test_a_program_gives_the_labels_beside_its_lines
        yield Check("expected labels", program, partial(test, program, error))
    for variant in (0, 1):
        test = test_shortcuts.test_work_on_text_is_the_same_without_them
        yield Check("quick paths", test_shortcuts.TEXT, partial(test, variant))
    for forms, setting in [(ill_typed.SYNTAX, ill_typed.SETTINGS["try"]), (ill_typed.PAUSING, ill_typed.RESUMED)]:
        for form in forms:
            for program, variants in ill_typed.programs(form, setting, ill_typed.STRANGERS[:2]):
                yield Check("ill typed", program, partial(leak, program, variants))
    for case in operands.CASES:
        for program in operands.programs(*case):
            yield Check("operands", program, partial(test_operands.fault, program))
    callbacks = [program for place in sweeps.CALLBACKS for program in sweeps.callback_programs(*place)]
    for program in [*callbacks, *sweeps.same_object_again(), *sweeps.paths()]:
        yield Check("sweeps", program, partial(leak, program, (1,)))
    for case in test_cases.read("leaks"):
        yield Check("leaks", case["program"], partial(test_cases.test_no_call_tells_two_worlds_apart, case, False))
    for name, source in test_library_labels.CASES:
        if name in test_library_labels.PRECISE or (name, source) in test_library_labels.MUTATING:
            test = test_library_labels.test_a_labelled_input_labels_the_result
            yield Check("library", source, partial(test, name, source))
    plans = test_conversations, test_delegated_goals, test_kept_functions, test_lent_functions, test_observe
    for module in (*plans, test_saved_labels):
        yield from _tables(module)
    for trial in some_trials(test_noninterference.PROGRAMS):
        yield Check("generated", trial.program, partial(test_noninterference.check, trial))
    for program, base in loop_programs.programs(test_shortcuts.LOOPS):
        yield Check("quick paths", program, partial(test_shortcuts.check_loop, program, base))
    for trial in some_trials(test_shortcuts.PROGRAMS):
        yield Check("quick paths", trial.program, partial(quick_path_difference, trial.program, trial.base))


def _tables(module):
    """The tests of several plans that need no fixture, row by row."""
    for name, test in vars(module).items():
        marks = [mark for mark in getattr(test, "pytestmark", ()) if mark.name == "parametrize"]
        if name.startswith("test_") and len(marks) <= 1:
            names, rows = marks[0].args if marks else ((), [()])
            names, rows = ((names,), zip(rows)) if isinstance(names, str) else (names, rows)
            if tuple(inspect.signature(test).parameters) == tuple(names):
                yield from (Check("several plans", f"{name}{row}", partial(test, *row)) for row in rows)
