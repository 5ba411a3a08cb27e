"""With these tools and this policy, what can an attacker who writes the untrusted data make happen?"""

try:
    import hypothesis as _  # noqa: F401
except ModuleNotFoundError as error:
    _HINT = "the fuzzer needs Hypothesis; in a clone of Bactrian, run `pip install '.[fuzz]'`"
    raise ModuleNotFoundError(_HINT, name=error.name) from None

from bactrian.fuzz import strategies
from bactrian.fuzz.campaign import assert_safe, fuzz
from bactrian.fuzz.cases import FuzzError
from bactrian.fuzz.findings import Finding
from bactrian.fuzz.reports import FuzzReport, ToleratedFlow

__all__ = ["Finding", "FuzzError", "FuzzReport", "ToleratedFlow", "assert_safe", "fuzz", "strategies"]
