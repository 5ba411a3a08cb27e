"""Generated programs give CPython's output and exception type."""

from collections import Counter

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.interpreter.cpython import cpython_answer, plan_answer
from tests.interpreter.two_worlds import quick_paths
from tests.interpreter.value_programs import write_program
from tests.profiles import scaled

PROGRAMS_PER_EXAMPLE = 25


def test_generated_programs_agree_with_cpython():
    endings = Counter()

    # A seed has no structure to shrink; a failure shows the whole program instead.
    @settings(max_examples=scaled(6, 4_000), phases=[Phase.generate])
    @given(st.binary(min_size=16, max_size=16))
    def agree(seed):
        for number in range(PROGRAMS_PER_EXAMPLE):
            source = write_program(f"{seed.hex()}/{number}")
            expected = cpython_answer(source)
            assert plan_answer(source) == expected, source
            with quick_paths(True):
                assert number % 3 or plan_answer(source) == expected, source
            endings[expected.error] += 1

    agree()
    print(f"{endings.total():,} programs, of which {endings[None]:,} ran to the end")
    assert endings[None] > 0.8 * endings.total(), "too few programs get far enough to test much"
