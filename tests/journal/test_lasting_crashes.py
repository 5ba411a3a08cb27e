"""Saved labels, the ledger and the migration that adds them, when a real process is killed at every moment."""

from itertools import count

import pytest

from bactrian.journal.sql import SqlStore
from bactrian.journal.sql_accounts import SqlAccounts
from bactrian.journal.sql_labels import SqlLabels
from bactrian.journal.stores import open_store
from tests.journal.bank import answer, die, execute_sql, fork
from tests.journal.cabinet import Cabinet
from tests.journal.test_crashes import around_writes, at

LIMIT = "deny refund when total(amount, per=user) > 50"
PLAN = "write_file('a', customers())\ncopy_file('a', 'b')\nrefund(30)\npost(read_file('b'))"
EVIDENCE = {"write_file": "files/a", "copy_file": "files/b", "refund": "refunds"}


@pytest.mark.parametrize(
    "url",
    [pytest.param("sqlite", marks=pytest.mark.slow), pytest.param("postgres", marks=pytest.mark.postgres)],
    indirect=True,
)
def test_no_label_is_lost_and_no_call_counts_twice(url, tmp_path):
    assert Cabinet(tmp_path / "warm-up").agent(url, LIMIT).execute(PLAN).status == "blocked"
    for number in count():
        cabinet, user = Cabinet(tmp_path / str(number)), str(number)
        for table in ("labels", "runs", "events"):
            execute_sql(url, f"DELETE FROM bactrian_{table}")

        def victim(cabinet=cabinet, number=number, user=user):
            agent, cabinet.moment = cabinet.agent(url, LIMIT), at(number, die)
            around_writes(SqlStore, cabinet.moment, names=["append"])
            around_writes(SqlLabels, cabinet.moment, names=["add", "end_move"])
            around_writes(SqlAccounts, cabinet.moment, names=["book"])
            return agent.execute(PLAN, user=user).status

        def heir(cabinet=cabinet, user=user):
            agent = cabinet.agent(url, LIMIT)
            (crashed,) = open_store(url).runs()
            for name in [name for name in "ab" if cabinet.lines(f"files/{name}")]:
                assert agent.execute(f"post(read_file({name!r}))").status == "blocked"
            run = agent.resume(crashed.id)
            if run.pending:
                run = answer(agent, run, "done" if cabinet.lines(EVIDENCE[run.pending[0].tool]) else True)
            assert (run.status, run.calls[-1].tool, cabinet.lines("refunds")) == ("blocked", "post", ["30"])
            assert not any(row.follows for row in open_store(url).labels.every())
            return [agent.execute(f"refund({amount})", user=user).status for amount in (20, 1)]

        if fork(victim)() == "blocked":
            break
        assert fork(heir)() == ["completed", "blocked"]
    assert number > 45
