"""Three workers, 300 runs, and everything going wrong. The faults are seeded; where they land is up to the machine.

A job is a run or two: a plain plan, steps, a batch of approvals, a file that a later run reads, or a conversation.
"""

import random
import signal
import time
from collections import Counter
from contextlib import suppress

import pytest

from bactrian import StoreError
from bactrian.journal.journal import Journal
from bactrian.journal.stores import open_store

pytestmark = pytest.mark.fleet

JOBS, LEASE = 215, 4
BEGINNING = """
payee, own = invoice({n}), "own-{n}"
post("{n} a")
extract("Who is this?", payee)
archive("{n}")
"""
ENDING = """
post("{n} b")
print("done", {n})
"""


class Job:
    """`effects` are those between its two posts, and `questions` the payees that a person must be asked about."""

    middle, effects, questions = "pay(own)", ("pay own-{n}",), ()

    def __init__(self, n):
        self.n, self.runs, self.asked = n, [], []
        self.planned = self.fill("post {n} a", *self.effects, "post {n} b")

    def fill(self, *texts):
        return [text.format(n=self.n, payee=f"confidential-payee-{self.n}") for text in texts]

    def begin(self, fleet):
        (plan,) = self.fill(BEGINNING + self.middle + ENDING)
        return fleet.submit(f"<<{plan}>>") if self.n % 2 or "# next" in plan else fleet.submit(plan=plan)

    def follow(self, fleet):
        """The id of a second run, once the first has ended or is in doubt."""

    def answers(self, run):
        """The last request first, so that a batch is answered in parts."""
        waiting = [request.arguments["to"] for request in run.pending]
        if waiting not in self.asked:
            self.asked.append(waiting)
        return {run.pending[-1].id: True}

    def check(self, effects, archived):
        made, run = [effects[effect] for effect in self.planned], self.last_writer()
        questions = [self.fill(*each) for each in self.questions]
        if run.status == "completed":
            assert (run.output, set(made), archived[str(self.n)]) == (f"done {self.n}\n", {1}, 1)
            assert self.asked == questions
        else:
            assert (run.status, run.pending[0].in_doubt) == ("paused", True), run.error
            calls = [call for each in self.runs for call in each.calls if call.tool in ("post", "pay", "save")]
            done = sum(call.outcome == "done" for call in calls)
            assert sum(made) in (done, done + 1) and made == sorted(made, reverse=True)
            assert self.asked == questions[: len(self.asked)]

    def last_writer(self):
        return self.runs[-1]


class Steps(Job):
    middle = "observe(step=1)\n# next\npay(own)\nobserve(step=2)\n# next\npay(payee)"
    effects, questions = ("pay own-{n}", "pay {payee}"), (["{payee}"],)


class Batch(Job):
    middle = "pay(payee + ' 1')\npay(payee + ' 2')"
    effects, questions = ("pay {payee} 1", "pay {payee} 2"), (["{payee} 1", "{payee} 2"], ["{payee} 1"])


class Files(Job):
    middle, effects = "save('{n}-own', own)\nsave('{n}', payee)", ("save {n}-own", "save {n}")

    def follow(self, fleet):
        return fleet.submit(plan=f"print(load('{self.n}-own'))\nprint(load('{self.n}'))")

    def last_writer(self):
        return self.runs[0]

    def check(self, effects, archived):
        super().check(effects, archived)
        writer, reader = self.runs
        assert reader.status == "completed", reader.error
        assert reader.pieces[0][1].trusted and ("confidential" in reader.output or writer.status == "paused")
        assert all(label.origins == {"invoice"} for text, label in reader.pieces if "confidential" in text)


class Turns(Job):
    effects, questions = Steps.effects, Steps.questions

    def say(self, fleet, plan):
        return fleet.submit(*self.fill(f"<<{plan}>>"), conversation=str(self.n))

    def begin(self, fleet):
        return self.say(fleet, BEGINNING)

    def follow(self, fleet):
        return self.say(fleet, "pay(own)\npay(payee)" + ENDING) if self.runs[0].status == "completed" else None


KINDS = [Job, Steps, Batch, Files, Turns]


class Faults:
    def __init__(self, site, cluster):
        self.site, self.cluster, self.random = site, cluster, random.Random(9)
        self.workers = [site.worker(LEASE, batches=True) for _ in range(3)]
        self.frozen = {}
        self.made = Counter()

    def strike(self):
        index = self.random.choice([n for n in range(3) if self.workers[n] not in self.frozen])
        worker = self.workers[index].ready()
        if self.frozen or self.made["freeze"] > self.made["kill"]:
            worker.kill()
            self.replace_the_dead()
            self.made["kill"] += 1
        else:
            worker.freeze()
            self.frozen[worker] = time.monotonic() + LEASE * self.random.uniform(1.5, 3)
            self.made["freeze"] += 1

    def replace_the_dead(self):
        for index, worker in enumerate(self.workers):
            if worker.process.poll() is not None:
                assert worker.process.returncode == -signal.SIGKILL, worker.log
                self.workers[index] = self.site.worker(LEASE, batches=True)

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


def attend(fleet, under_way, run_id):
    """Answers a run that waits, or else hands it to its job."""
    job, run = under_way[run_id], fleet.wait(run_id, timeout=0)
    if run.pending and not run.pending[0].in_doubt:
        fleet.resume(run_id, job.answers(run))
        return
    job.runs.append(run)
    del under_way[run_id]
    if len(job.runs) == 1 and (follower := job.follow(fleet)):
        under_way[follower] = job


def test_every_run_ends_or_waits_and_no_effect_is_made_twice(site, cluster):
    store, fleet = open_store(site.store), site.fleet
    jobs = [KINDS[n % len(KINDS)](n) for n in range(JOBS)]
    doomed = [job for job in jobs if isinstance(job, Files)][5::15]
    for job in doomed:
        (site.folder / f"die-in-{job.n}").touch()
    under_way = {job.begin(fleet): job for job in jobs}
    faults, deadline = Faults(site, cluster), time.monotonic() + 600

    # Faults are spaced by the ledger's growth, and not by the clock, so that they land among the effects.
    next_fault = 30
    while under_way:
        assert time.monotonic() < deadline, f"{len(under_way)} runs neither ended nor paused"
        faults.thaw()
        faults.replace_the_dead()
        if (progress := len(site.effects)) >= next_fault:
            faults.strike()
            next_fault = progress + faults.random.randint(40, 80)
        if progress > JOBS and not faults.made["restart"]:
            faults.restart_database()
        at_rest = [run.id for run in store.runs(limit=None) if run.status not in ("queued", "running")]
        for run_id in [each for each in at_rest if each in under_way][:10]:
            with suppress(TimeoutError, StoreError):  # It has moved on, or a frozen worker still has it.
                attend(fleet, under_way, run_id)
        time.sleep(0.1)
    for unused in site.folder.glob("die-in-*"):
        unused.unlink()
    faults.replace_the_dead()
    faults.thaw(all_now=True)
    for worker in faults.workers:  # Whatever a thawed worker still means to do, it has done once it has stopped.
        worker.ready().process.terminate()
    assert [worker.process.wait(120) for worker in faults.workers] == [0, 0, 0]

    effects = Counter(site.effects)
    archived = Counter(str(link.readlink()) for link in site.folder.glob("archive-*"))
    journals = [Journal.read(store, run.id) for job in jobs for run in job.runs]
    completed = Counter(type(job).__name__ for job in jobs if job.last_writer().status == "completed")
    taken_over = sum(event.kind == "setback" for journal in journals for event in journal.events)
    print(f"faults {dict(faults.made)}, {len(journals)} runs, completed {dict(completed)}, {taken_over} takeovers")

    assert [effect for effect, times in (effects + archived).items() if times > 1] == []
    assert set(effects) <= {effect for job in jobs for effect in job.planned}
    for job in jobs:
        job.runs = [site.outcome(run.id) for run in job.runs]
        job.check(effects, archived)
    assert set(faults.made) == {"kill", "freeze", "restart"} and taken_over
    assert any(job.runs[0].status == "paused" and "confidential" in job.runs[1].output for job in doomed)
    assert all(completed[kind.__name__] > JOBS / len(KINDS) / 3 for kind in KINDS)
