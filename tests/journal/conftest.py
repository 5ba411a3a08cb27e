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
    return _empty_database(request, tmp_path)


def _empty_database(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/runs.db"
    return request.getfixturevalue("cluster").new_store()


@pytest.fixture(
    params=[pytest.param("sqlite", marks=pytest.mark.slow), pytest.param("postgres", marks=pytest.mark.postgres)]
)
def slow_url(request, tmp_path):
    """As `url`, for a test that is too slow for the plain run."""
    return _empty_database(request, tmp_path)


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path / "ledger")


@pytest.fixture
def cabinet(tmp_path):
    return Cabinet(tmp_path / "cabinet")


@pytest.fixture(params=["memory", "sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def store(request, tmp_path):
    """As `url`, and also no database at all."""
    return None if request.param == "memory" else _empty_database(request, tmp_path)
