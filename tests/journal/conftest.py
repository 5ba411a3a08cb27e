import pytest

from tests.journal.bank import Bank
from tests.journal.postgres import Cluster


@pytest.fixture(scope="session")
def cluster():
    with Cluster() as running:
        yield running


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/runs.db"
    return request.getfixturevalue("cluster").new_store()


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path / "ledger")
