import gc
import os
import sys
from functools import lru_cache
from hashlib import sha256

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

_SEEDED = {"derandomize": True, "database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", **_SEEDED)
settings.register_profile("long", max_examples=5_000, **_SEEDED)
settings.load_profile("quick")
# Hypothesis also draws the constants of whichever of our modules are loaded, so a seed would depend on earlier tests.
assert providers._get_local_constants
providers._get_local_constants = lambda: providers._local_constants

# Without bytecode, each worker and every process that a test starts would compile all its imports again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False


def pytest_collection_finish():
    gc.freeze()  # Otherwise every full collection walks thousands of test items.


@pytest.fixture(autouse=True, scope="session")
def _policies_parsed_once():
    """Most tests give one of a few policies to a fresh agent. The parser is pure, and its nodes are frozen."""
    from bactrian.policies import loading

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loading, "parse_policy", lru_cache(maxsize=32)(loading.parse_policy))
        yield


@pytest.fixture(autouse=True, scope="module")
def _frozen_heap():
    """The same for what earlier tests have imported and cached."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _own_store(monkeypatch, tmp_path_factory, request):
    """No test, nor any process that it starts, touches the runs of whoever is testing."""
    name = sha256(request.node.nodeid.encode()).hexdigest()[:16]
    monkeypatch.setenv("BACTRIAN_STORE", f"sqlite:///{tmp_path_factory.getbasetemp() / name}.db")
