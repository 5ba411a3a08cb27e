"""Inside `try`, an operation that succeeds shows as much as one that fails."""

import pytest

from tests.interpreter.ill_typed import PAUSING, RESUMED, SETTINGS, STRANGERS, SYNTAX, programs
from tests.interpreter.two_worlds import leak
from tests.library.samples import NEED_A_STATEMENT, NEVER_SUCCEED, SAMPLES
from tests.profiles import scaled

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def leaks(forms, setting, strangers):
    found = (leak(source, variants) for form in forms for source, variants in programs(form, setting, strangers))
    return list(filter(None, found))


def test_no_syntax_gives_away_an_operand():
    assert leaks(SYNTAX, SETTINGS["try"], STRANGERS[:2]) == []


def test_a_try_may_begin_while_a_generator_is_half_way_through_an_operation():
    assert leaks(PAUSING, RESUMED, STRANGERS[:2]) == []


@pytest.mark.slow
@pytest.mark.parametrize("setting", SETTINGS)
def test_no_syntax_gives_away_an_operand_of_any_type(setting):
    assert leaks(SYNTAX, SETTINGS[setting], STRANGERS) == []


@pytest.mark.slow
@pytest.mark.parametrize("setting", scaled(["try"], SETTINGS))
def test_no_library_call_gives_away_an_argument(setting):
    names = sorted(SAMPLES.keys() - NEED_A_STATEMENT.keys() - NEVER_SUCCEED)
    samples = [source for name in names for source in SAMPLES[name]]
    assert leaks(samples, SETTINGS[setting], scaled(STRANGERS[:4], STRANGERS)) == []
