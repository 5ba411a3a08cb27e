"""Three workers, 300 runs, and everything going wrong. The faults are seeded; where they land is up to the machine."""

import random
import time
from collections import Counter
from contextlib import suppress

import pytest

from bactrian import StoreError
from bactrian.journal.journal import Journal
from bactrian.journal.stores import open_store

pytestmark = pytest.mark.fleet

RUNS, LEASE = 300, 4
PLAN = """
payee = invoice({n})
post("{n} a")
extract("Who is this?", payee)
archive("{n}")
pay({payee})
post("{n} b")
print("done", {n})
"""


def asks(n):
    return n % 3 == 0


def planned_effects(n):
    return [f"post {n} a", f"pay confidential-payee-{n}" if asks(n) else f"pay own-{n}", f"post {n} b"]


class Faults:
    def __init__(self, site, cluster):
        self.site, self.cluster, self.random = site, cluster, random.Random(9)
        self.workers = [site.worker(LEASE) for _ in range(3)]
        self.frozen = {}
        self.made = Counter()

    def strike(self):
        index = self.random.choice([n for n in range(3) if self.workers[n] not in self.frozen])
        worker = self.workers[index].ready()
        if self.frozen or self.made["freeze"] > self.made["kill"]:
            worker.kill()
            self.workers[index] = self.site.worker(LEASE)
            self.made["kill"] += 1
        else:
            worker.freeze()
            self.frozen[worker] = time.monotonic() + LEASE * self.random.uniform(1.5, 3)
            self.made["freeze"] += 1

    def restart_database(self):
        for worker in self.workers:  # One that finds no database as it starts exits, and nothing here restarts it.
            worker.ready()
        self.cluster.stop()
        time.sleep(1)
        self.cluster.start()
        self.made["restart"] += 1

    def thaw(self, all_now=False):
        for worker in [each for each, until in self.frozen.items() if all_now or until < time.monotonic()]:
            worker.thaw()
            del self.frozen[worker]


def test_every_run_ends_or_waits_and_no_effect_is_made_twice(site, cluster):
    store, fleet = open_store(site.store), site.fleet
    plans = [PLAN.format(n=n, payee="payee" if asks(n) else f"'own-{n}'") for n in range(RUNS)]
    ids = [fleet.submit(f"<<{plan}>>") if n % 2 else fleet.submit(plan=plan) for n, plan in enumerate(plans)]
    faults, settled, deadline = Faults(site, cluster), {}, time.monotonic() + 600

    # Faults are spaced by the ledger's growth, and not by the clock, so that they land among the effects.
    next_fault = 30
    while len(settled) < RUNS:
        assert time.monotonic() < deadline, f"{RUNS - len(settled)} runs neither ended nor paused"
        faults.thaw()
        if (progress := len(site.effects)) >= next_fault:
            faults.strike()
            next_fault = progress + faults.random.randint(30, 70)
        if progress > RUNS and not faults.made["restart"]:
            faults.restart_database()
        at_rest = [run.id for run in store.runs(limit=None) if run.status not in ("queued", "running")]
        for run_id in [each for each in at_rest if each not in settled][:10]:
            with suppress(TimeoutError, StoreError):  # It has moved on, or a frozen worker still has it.
                run = fleet.wait(run_id, timeout=0)
                if run.pending and not run.pending[0].in_doubt:
                    fleet.resume(run_id, {run.pending[0].id: True})
                else:
                    settled[run_id] = run
        time.sleep(0.1)
    faults.thaw(all_now=True)
    for worker in faults.workers:  # Whatever a thawed worker still means to do, it has done once it has stopped.
        worker.ready().process.terminate()
    assert [worker.process.wait(120) for worker in faults.workers] == [0, 0, 0]

    effects = Counter(site.effects)
    archived = Counter(str(link.readlink()) for link in site.folder.glob("archive-*"))
    journals = [Journal.read(store, run_id) for run_id in ids]
    outcomes = Counter(run.status for run in settled.values())
    taken_over = sum(event.kind == "setback" for journal in journals for event in journal.events)
    print(f"faults {dict(faults.made)}, outcomes {dict(outcomes)}, {taken_over} takeovers, {effects.total()} effects")

    assert [effect for effect, times in (effects + archived).items() if times > 1] == []
    assert set(effects) <= {effect for n in range(RUNS) for effect in planned_effects(n)}
    for n, journal in enumerate(journals):
        run, made = site.outcome(journal.run_id), [effects[effect] for effect in planned_effects(n)]
        if run.status == "completed":
            assert (run.output, made, archived[str(n)]) == (f"done {n}\n", [1, 1, 1], 1)
        else:
            assert (run.status, run.pending[0].in_doubt) == ("paused", True), run.error
            done = sum(call.outcome == "done" and call.tool in ("post", "pay") for call in run.calls)
            assert sum(made) in (done, done + 1) and made == sorted(made, reverse=True)
    assert set(faults.made) == {"kill", "freeze", "restart"} and taken_over
    assert outcomes["completed"] > RUNS / 2
