"""An agent whose runs are all streamed, and checked against what their streams said."""

from collections import defaultdict

from bactrian import Run
from bactrian.journal.records import label_fields
from bactrian.streams import BEGINNING
from bactrian.updates import Printed


def pieces(run):
    return [(text, label_fields(label)) for text, label in run.pieces]


def printed(updates):
    return [(update.text, label_fields(update.label)) for update in updates if isinstance(update, Printed)]


class Streaming:
    def __init__(self, agent, heard=None, *, reconnects=False):
        """One that `reconnects` names the last update that it had, as a browser does."""
        self.agent, self.reconnects = agent, reconnects
        self.heard = defaultdict(list) if heard is None else heard

    def __getattr__(self, name):
        return getattr(self.agent, name)

    def run(self, request, **options):
        return self._read(self.agent.stream(request, **options))

    def resume(self, run_id, approvals=None):
        last = self.heard[run_id][-1].id if self.heard[run_id] else BEGINNING
        return self._read(self.agent.stream_resume(run_id, approvals, after=last if self.reconnects else None))

    def _read(self, stream):
        while not isinstance(item := next(stream), Run):
            self.heard[item.run_id].append(item)
        heard = self.heard[item.id]
        assert printed(heard) == pieces(item) and len({update.id for update in heard}) == len(heard)
        return item
