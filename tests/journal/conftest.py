import pytest

from tests.journal.bank import Bank
from tests.journal.cabinet import Cabinet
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


@pytest.fixture
def cabinet(tmp_path):
    return Cabinet(tmp_path / "cabinet")


@pytest.fixture(params=["memory", "sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def store(request, tmp_path):
    """As `url`, and also no database at all."""
    if request.param == "postgres":
        return request.getfixturevalue("cluster").new_store()
    return None if request.param == "memory" else f"sqlite:///{tmp_path}/runs.db"
