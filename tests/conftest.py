import gc
from hashlib import sha256

import pytest
from hypothesis import HealthCheck, settings

_SEEDED = {"derandomize": True, "database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", **_SEEDED)
settings.register_profile("long", max_examples=5_000, **_SEEDED)
settings.load_profile("quick")


def pytest_collection_finish():
    gc.freeze()  # Otherwise every full collection walks thousands of test items.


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
