"""One fault at a time, at a chosen place."""

import json
import re

import pytest

from bactrian import StoreError
from bactrian.journal.stores import open_store
from tests.fleet.servers import TemporalServer, eventually

pytestmark = pytest.mark.fleet

LEASE = 4


def test_a_worker_presumed_dead_that_comes_back_makes_no_effect(site):
    (site.folder / "freeze-next").touch()
    zombie = site.worker(LEASE)
    run_id = site.fleet.submit(plan="post('before')\nguarded('open')\npost('after')")
    eventually(lambda: not (site.folder / "freeze-next").exists())
    successor = site.worker(LEASE)
    assert site.outcome(run_id).status == "completed"
    zombie.thaw()
    zombie.says("was taken over")
    assert site.effects == ["post before", f"guarded {successor.process.pid}", "post after"]
    successor.kill()
    assert site.outcome(site.fleet.submit(plan="print('still of use')")).output == "still of use\n"


def test_a_worker_that_dies_in_an_effect_leaves_it_to_a_person(site):
    first = site.worker(LEASE)
    run_id = site.fleet.submit(plan="crash('once')\npost('after')")
    first.process.wait(120)
    site.worker(LEASE)
    (request,) = site.outcome(run_id).pending
    assert (request.tool, request.in_doubt) == ("crash", True)
    site.fleet.resume(run_id, {request.id: "done"})
    assert (site.outcome(run_id).status, site.effects) == ("completed", ["crash once", "post after"])


def test_a_worker_told_to_stop_finishes_its_call_and_leaves_the_rest(site):
    leaving = site.worker()
    run_id = site.fleet.submit(plan="hold('go')\npost('after')")
    eventually(lambda: site.effects)
    leaving.process.terminate()
    leaving.says("stopping")
    (site.folder / "go").touch()
    assert (leaving.process.wait(120), site.effects) == (0, ["hold go", "released go"])
    site.worker()
    assert (site.outcome(run_id).status, site.effects) == ("completed", ["hold go", "released go", "post after"])


def test_a_restart_of_the_database_leaves_no_call_in_doubt(site, cluster):
    site.worker()
    run_id = site.fleet.submit(plan="hold('go')\npost('after')")
    eventually(lambda: site.effects)
    cluster.stop()
    try:
        (site.folder / "go").touch()
        eventually(lambda: "released go" in site.effects)
        with pytest.raises(StoreError, match=r"the store .* failed"):
            site.fleet.wait(run_id, timeout=2)
    finally:
        cluster.start()
    assert (site.outcome(run_id).status, site.effects) == ("completed", ["hold go", "released go", "post after"])


def test_a_worker_with_other_tools_leaves_the_run_to_one_that_has_them(site):
    first = site.worker(LEASE)
    paused = site.outcome(site.fleet.submit(plan="pay(invoice(1))"))
    first.kill()
    tools = (site.folder / "ledger.py").read_text()
    (site.folder / "ledger.py").write_text(tools.replace("def pay(to: str)", "def pay(to: str, note: str)"))
    newer = site.worker(LEASE)
    site.fleet.resume(paused.id, {paused.pending[0].id: True})
    newer.says("`pay`")
    failed = eventually(lambda: re.findall('"lastFailure.*', json.dumps(site.temporal.workflow("describe", paused.id))))
    assert "the worker's log says why" in failed[0] and "`pay`" not in failed[0]
    (site.folder / "ledger.py").write_text(tools)
    newer.kill()
    site.worker(LEASE)
    assert (site.outcome(paused.id).status, site.effects) == ("completed", ["pay confidential-payee-1"])


def test_nothing_is_lost_with_temporal(site):
    from bactrian.integrations.fleet import Fleet, FleetError

    site.temporal = TemporalServer()
    site.configure()
    site.fleet = Fleet(store=site.store, address=site.temporal.address, queue=site.queue)
    with site.temporal:
        worker = site.worker()
        paused = site.outcome(site.fleet.submit(plan="pay(invoice(1))"))
        worker.kill()
    with pytest.raises(FleetError, match="is stored with its answers") as failure:
        site.fleet.resume(paused.id, {paused.pending[0].id: True})
    assert failure.value.run_id == paused.id
    with pytest.raises(FleetError, match="Temporal at"):
        Fleet(store=site.store, address=site.temporal.address).submit("anything")
    assert len(open_store(site.store).runs()) == 1
    with site.temporal:
        site.worker().ready()
        site.fleet.resume(paused.id)
        assert (site.outcome(paused.id).status, site.effects) == ("completed", ["pay confidential-payee-1"])
