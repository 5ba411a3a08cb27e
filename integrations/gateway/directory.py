"""Finds runs again from what a client sends. It is all in the store's slots, so any process can answer any request.

A request has a key: a digest of its caller, its system and user messages, and its tools. The first to swap an entry in
under that key chooses the run, and every repeat finds it there. Assistant and tool messages have no part in the key, so
no edit of them makes a second run.

A conversation is a line, and a client's history is a tree. The conversation's tip is the key of its last request, and
moves by compare-and-swap. A request that does not follow the tip is a branch, and begins another conversation.

INVARIANT scope: every key includes the caller, and a run that is found by its id is given only to the caller that
began it.
"""

import hmac
import json
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from secrets import token_hex

from bactrian.integrations.gateway.wire import Definitions, Exchange, reply_digest
from bactrian.journal.events import digest
from bactrian.journal.store_protocol import Store
from bactrian.results import ApprovalRequest
from bactrian.runs.lifecycle import new_run_id

_INDEX = "\tgateway"
"""No conversation can have this name. Its slots outlive pruning, so they hold only digests and ids."""
_TIP = "gateway tip"
_IDS_TRIED = 20


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    """What the gateway knows of a run beyond its journal. It is pruned with the conversation."""

    run_id: str = field(default_factory=new_run_id)
    secret: str = field(default_factory=token_hex, repr=False)
    conversation: str
    scope: str
    key: str
    tools: str
    """The slot that holds the client's definitions."""
    context: list[str]
    """The user's earlier messages that the conversation lacks."""

    def call_id(self, request: ApprovalRequest) -> str:
        """The same whenever it is asked for, and within the 40 characters that OpenAI allows."""
        return f"call_{self.run_id}{hmac.new(self.secret.encode(), request.id.encode(), 'sha256').hexdigest()[:19]}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """What a request was taken to mean."""

    run_id: str
    conversation: str
    begins: bool
    """Otherwise it carries on a run that was waiting."""
    answers: str = ""
    """The id of the question that its message answers."""
    made: float = field(default_factory=time.time)


def _places(exchange: Exchange, reply: str) -> list[str]:
    """Names for a message, the most exact first. Its words may come twice, and a client may edit all around them."""
    return [exchange.thread + reply, exchange.words + reply, exchange.thread, exchange.words]


class Directory:
    """As one caller sees it."""

    def __init__(self, store: Store, *caller: str | None) -> None:
        self._store, self._slots, self._scope = store, store.slots, digest(json.dumps(caller))

    def key(self, *parts: object) -> str:
        return digest(json.dumps([self._scope, *parts], sort_keys=True))

    def entry(self, key: str) -> Entry | None:
        text = self._slots.get(_INDEX, key)
        return Entry(**json.loads(text)) if text else None

    def enter(self, key: str, old: Entry | None, new: Entry) -> Entry:
        """The entry that stands: `new`, unless a repeat of the request was quicker."""
        self._slots.swap(_INDEX, key, json.dumps(asdict(old)) if old else None, json.dumps(asdict(new)), {})
        return self.entry(key) or new

    def new_turn(self, key: str, parent: Turn | None, tools: Definitions, earlier: list[str]) -> Turn:
        if parent and self._extends(parent, key):
            conversation, context, texts = parent.conversation, parent.context, {}
        else:
            conversation, context, texts = f"chat-{token_hex(16)}", earlier, {_TIP: key}
        slot = f"gateway tools {digest(json.dumps(tools))}"
        turn = Turn(conversation=conversation, scope=self._scope, key=key, tools=slot, context=context)
        texts |= {slot: json.dumps(tools), f"gateway {turn.run_id}": json.dumps(asdict(turn))}
        self._slots.put(conversation, texts)
        return turn

    def _extends(self, parent: Turn, key: str) -> bool:
        name = parent.conversation
        return self._slots.swap(name, _TIP, parent.key, key, {}) or self._slots.get(name, _TIP) == key

    def turn(self, run_id: str, conversation: str) -> Turn | None:
        text = self._slots.get(conversation, f"gateway {run_id}")
        turn = Turn(**json.loads(text)) if text else None
        return turn if turn and turn.scope == self._scope else None

    def tools(self, turn: Turn) -> Definitions:
        definitions: Definitions = json.loads(self._slots.get(turn.conversation, turn.tools) or "{}")
        return definitions

    def named_in(self, exchange: Exchange) -> list[Turn]:
        """The caller's runs whose ids it holds, the latest first."""
        return self._turns(list(dict.fromkeys(reversed(exchange.run_ids)))[:_IDS_TRIED])

    def behind(self, exchange: Exchange) -> Turn | None:
        """The run that answered a message: by its ids, or else by the words, with the reply's to tell twins apart."""
        keys = self.key("reply", exchange.thread, exchange.reply), self.key("thread", exchange.thread)
        found = [*self.named_in(exchange), *self._turns(filter(None, (self._slots.get(_INDEX, key) for key in keys)))]
        # Ids that were moved from elsewhere must not bring another chat's words into this one.
        return next((turn for turn in found if self.noted(turn, exchange.words) is not None), None)

    def _turns(self, run_ids: Iterable[str]) -> list[Turn]:
        runs = filter(None, map(self._store.info, run_ids))
        return list(filter(None, (self.turn(run.id, run.conversation or "") for run in runs)))

    def remember(self, turn: Turn, exchange: Exchange, text: str, question: str) -> None:
        """That this message was answered by this run, with this text, which asked the question that has this id."""
        keys = self.key("reply", exchange.thread, reply_digest(text)), self.key("thread", exchange.thread)
        for name in _places(exchange, reply_digest(text)):
            self.note(turn, name, question)
        self._slots.put(_INDEX, dict.fromkeys(keys, turn.run_id))

    def question(self, turn: Turn, exchange: Exchange) -> str:
        """The id of the question that the reply to this message asked, if any."""
        notes = (self.noted(turn, name) for name in _places(exchange, exchange.reply))
        return next((each for each in notes if each is not None), "")

    def note(self, turn: Turn, name: str, text: str = "") -> None:
        self._slots.put(turn.conversation, {f"gateway {turn.run_id} {name}": text})

    def noted(self, turn: Turn, name: str) -> str | None:
        return self._slots.get(turn.conversation, f"gateway {turn.run_id} {name}")
