"""The conversations in `released-conversations`, and what each must give when it goes on. Their planners were scripted.

`dumps.py` says how the dumps were made. The release itself passed `probe` on them.
"""

from tests.journal.bank import answer

CLEAN, MEMO, BILL = (set(), set()), ({"memo"}, set()), ({"invoice"}, {"billing"})
TEXT = "Note it, and pay the plumber"
FIRST = "bill, text, own = invoice(), memo(), 'mine'"
KEPT = [("bill.price.amount", "12.50", BILL), ("text", TEXT, MEMO), ("own", "mine", CLEAN)]
ASKS = "before = len(text)\npay(bill.sender, 7)\nafter = bill.sender"
DEBT = "class Debt(BaseModel):\n    who: str\n    size: int\n"
PROBES = {
    "containers": [
        *KEPT,
        ("mixed[0]", "mine", CLEAN),
        ("mixed[1]", TEXT, MEMO),
        ("named['to']", "gas", BILL),
        ("chosen", "1", MEMO),
    ],
    "classes": [
        ("debt.who", "gas", BILL),
        ("debt.size", "3", CLEAN),
        ("debts[0].who", "plumber", MEMO),
        ("debt", "who='gas' size=3", BILL),
    ],
    "replanned": [("late", "2", MEMO)],
    "paused": KEPT,
    "cancelled": [*KEPT, ("later", "gas", BILL)],
    "cancelled last": KEPT,
    "overtaken": [*KEPT, ("after", "gas", BILL)],
    "long": [*KEPT, ("count", "103", CLEAN)],
}
"""For each conversation: an expression, what it prints, and the origins and tags of that."""


def say(office, conversation, *plans):
    """The request is the plan's own text, so that no other plan comes from the cache."""
    return office.agent(*plans).run(plans[0], conversation=conversation, user="ann")


def probe(office, conversation):
    for expression, text, label in PROBES[conversation]:
        run = say(office, conversation, f"print({expression})")
        found = (run.status, run.output, (run.label.origins, run.label.tags))
        assert found == ("completed", f"{text}\n", label), (conversation, expression, found, run.error)


def write(office):
    def turn(conversation, *plans, status="completed"):
        run = say(office, conversation, *plans)
        assert run.status == status, run.error
        return run

    for conversation in PROBES:
        turn(conversation, FIRST)

    turn("containers", "mixed, named = [own, text], {'to': bill.sender}\nchosen = 1 if 'pay' in text else 0")
    turn("classes", f"{DEBT}debt = Debt(who=bill.sender, size=3)\ndebts = [Debt(who=extract('Who?', text), size=4)]")
    turn("replanned", "int(text)", "late = 2")
    turn("paused", ASKS, status="paused")

    office.agent().cancel(turn("cancelled", ASKS, status="paused").id)
    turn("cancelled", "later = bill.sender")

    stale = turn("cancelled last", ASKS, status="paused")
    turn("cancelled last", "later = bill.sender")
    office.agent().cancel(stale.id)

    overtaken = turn("overtaken", ASKS, status="paused")
    turn("overtaken", "later = text\nnote(text)")
    assert answer(office.agent(), overtaken).status == "completed"

    turn("long", "count = 0")
    for _ in range(103):
        turn("long", "count += 1")
