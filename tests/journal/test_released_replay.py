"""The calls that release 0.1 stored are judged alike by the policy that decided them."""

import pytest

from tests.journal.dumps import unharmed
from tests.journal.released import Office
from tests.runtime.test_replayed_stories import compared


@pytest.mark.slow
@pytest.mark.parametrize("dump", ["release-0.1", "released-conversations"])
def test_no_verdict_differs_and_no_tool_is_called(tmp_path, dump):
    url = f"sqlite:///{tmp_path}/runs.db"
    with unharmed(url, dump):
        office = Office(url)
        found = [each for _, each in compared(office.agent()._setup)]
    assert found
    assert [each for each in found if each["problem"] or each["new"]["verdict"] != each["old"]["verdict"]] == []
    assert office.calls == []
