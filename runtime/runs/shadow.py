"""A shadow policy: a candidate that is told of a run whenever that pauses or ends, and whose differences are journalled.

INVARIANT inert: it works on a copy of the journal, on a thread of its own, after the run's outcome and usage are fixed.
The run waits for it only so long, and nothing that decides, labels or plans reads a `shadow` event.
"""

import logging
import threading
from concurrent.futures import Future

from bactrian.journal import kinds
from bactrian.journal.ids import CallId
from bactrian.journal.journal import Journal
from bactrian.runs.candidate import Candidate, JournalCopy, comparison, differs
from bactrian.runs.candidate_state import decisions
from bactrian.scheduler import idle
from bactrian.state.run_state import Setup

PATIENCE_SECONDS = 5.0
_Found = list[tuple[CallId, kinds.Comparison]]


class Shadow:
    def __init__(self, setup: Setup) -> None:
        """`setup` has the candidate as its policy."""
        self._candidate = Candidate(setup)
        self._lock = threading.Lock()

    def __call__(self, journal: Journal, deps: object) -> None:
        if not journal.every(kinds.DECISION):
            return
        found, copy = Future[_Found](), JournalCopy(journal)
        try:
            threading.Thread(target=self._work, args=(copy, deps, found), name="bactrian-shadow", daemon=True).start()
            with idle():
                compared = found.result(PATIENCE_SECONDS)
        except Exception as error:
            what = "took too long" if isinstance(error, TimeoutError) else f"failed with {type(error).__name__}"
            paused = journal.find(kinds.PAUSE)
            fresh = [each for each in decisions(copy) if not paused or each.sequence > paused.sequence]
            compared = [(CallId.parse(each.key), comparison(each, problem=f"the shadow {what}")) for each in fresh]
        policy = self._candidate.setup.toolbox.policy_digest
        written = {(each.key, each.details["policy"], *_gist(each.details)) for each in journal.every(kinds.SHADOW)}
        for key, each in compared:
            if (differs(each) or each["problem"]) and (gist := (str(key), policy, *_gist(each))) not in written:
                written.add(gist)
                journal.write(kinds.SHADOW.new(key, {**each, "policy": policy}, {}))

    def _work(self, journal: Journal, deps: object, found: Future[_Found]) -> None:
        if not self._lock.acquire(timeout=PATIENCE_SECONDS):
            return
        try:
            found.set_result(self._candidate.compare(journal, deps))
        except BaseException as error:
            logging.getLogger("bactrian").exception("the shadow policy failed; the run goes on")
            found.set_exception(error if isinstance(error, Exception) else RuntimeError())
        finally:
            self._lock.release()


def _gist(compared: kinds.Comparison) -> tuple[object, ...]:
    return tuple(compared["amended"]), compared["old"]["verdict"], compared["new"] and compared["new"]["verdict"]
