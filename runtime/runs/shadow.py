"""A shadow policy: a candidate that judges a run whenever that pauses or ends. Its differences are journalled.

INVARIANT inert: it works on a copy of the journal, on a thread of its own, after the run's outcome and usage are fixed.
The run waits for it only so long, and nothing that decides, labels or plans reads a `shadow` event.
"""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import cache

from bactrian.journal import kinds
from bactrian.journal.ids import CallId
from bactrian.journal.journal import Journal
from bactrian.policies.policy import Policy, digest_of
from bactrian.runs.candidate import Candidate, JournalCopy, comparison, differs
from bactrian.runs.candidate_state import decisions
from bactrian.scheduler import idle
from bactrian.state.run_state import Setup
from bactrian.tools.registry import Toolbox
from bactrian.tools.tool import Tool

PATIENCE_SECONDS = 5.0
_Found = list[tuple[CallId, kinds.Comparison]]


class Shadow:
    def __init__(self, setup: Setup, tools: Sequence[Tool], policy: Policy) -> None:
        self._setup, self._tools, self._policy = setup, tools, policy
        self._lock = threading.Lock()
        self.candidate = cache(self._bind)
        """Raises `PolicyError` if the policy does not fit the tools."""

    def _bind(self) -> Candidate:
        return Candidate(replace(self._setup, toolbox=Toolbox(self._tools, self._policy)))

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
        policy = digest_of(self._policy)
        written = {(each.key, each.details["policy"], *_gist(each.details)) for each in journal.every(kinds.SHADOW)}
        for key, each in compared:
            if (differs(each) or each["problem"]) and (gist := (str(key), policy, *_gist(each))) not in written:
                written.add(gist)
                journal.write(kinds.SHADOW.new(key, {**each, "policy": policy}, {}))

    def _work(self, journal: Journal, deps: object, found: Future[_Found]) -> None:
        if not self._lock.acquire(timeout=PATIENCE_SECONDS):
            return
        try:
            found.set_result(self.candidate().compare(journal, deps))
        except BaseException as error:
            logging.getLogger("bactrian").exception("the shadow policy failed; the run goes on")
            found.set_exception(error if isinstance(error, Exception) else RuntimeError())
        finally:
            self._lock.release()


def _gist(compared: kinds.Comparison) -> tuple[object, ...]:
    return tuple(compared["amended"]), compared["old"]["verdict"], compared["new"] and compared["new"]["verdict"]
