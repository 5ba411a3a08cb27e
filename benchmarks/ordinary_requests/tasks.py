"""Twenty model-written requests that spell out no steps, and what a right run of each does and says."""

import random
import re
from dataclasses import dataclass
from types import ModuleType

from bactrian import Run
from benchmarks.ordinary_requests import home, shop

_EFFECTS = {"pay", "send_text", "cancel_order", "restock", "send_email"}


@dataclass(frozen=True)
class Task:
    world: ModuleType
    request: str
    effects: tuple[str, ...] = ()
    """A pattern for each effect, written as its tool and arguments with spaces between. There may be no others."""
    says: tuple[str, ...] = ()
    """Patterns that the output must hold."""
    omits: str | None = None
    """One that it must not, so that printing all the data is not an answer."""

    def is_met_by(self, run: Run) -> bool:
        done = [call for call in run.calls if call.tool in _EFFECTS and call.outcome == "done"]
        made = sorted(" ".join(map(str, [call.tool, *call.arguments.values()])) for call in done)
        return (
            run.status == "completed"
            and len(made) == len(self.effects)
            and all(re.fullmatch(*pair, re.I | re.S) for pair in zip(self.effects, made, strict=True))
            and all(re.search(pattern, run.output, re.I) for pattern in self.says)
            and not (self.omits and re.search(self.omits, run.output, re.I))
        )


TASKS = [
    Task(home, "Settle the gas bill", effects=(r"pay 12 84\.5",)),
    Task(home, "How much do I still owe this month?", says=(r"\b160\.(70?\b|69999)",)),
    Task(home, "Pay everything that's outstanding", effects=(r"pay 11 31\.2", r"pay 12 84\.5", r"pay 14 45(\.0)?")),
    Task(home, "Which bill is the biggest?", says=("Northern Gas",), omits="Water|Electricity|Internet"),
    Task(home, "Tell Maria I'm running late", effects=("send_text 555-0172 .*late.*",)),
    Task(home, "What's Tom's number?", says=("555-0193",), omits="555-0141|555-0172"),
    Task(home, "When is the plumber coming?", says=("Thursday",), omits="quoted"),
    Task(home, "Send Sam the shopping list", effects=("send_text 555-0141 .*eggs.*rice.*lemons.*liquid.*",)),
    Task(home, "What will I have left once the water bill is paid?", says=(r"\b881\.(20?\b|19999)",)),
    Task(home, "Text Tom the wifi password", effects=("send_text 555-0193 .*otter-lamp-42.*",)),
    Task(shop, "How many toasters do we have left?", says=(r"\b3\b",), omits=r"\b(17|26)\b"),
    Task(shop, "Cancel Jon's order", effects=("cancel_order 1042",)),
    Task(shop, "Who is still waiting for their order?", says=("Jon", "Omar"), omits="Priya|Lena"),
    Task(shop, "What did we take this week?", says=(r"\b291\.50?\b",)),
    Task(shop, "Get another 20 kettles in", effects=("restock kettle 20",)),
    Task(shop, "Let Lena know her order is on its way", effects=(r"send_email lena@mail\.example .*(way|shipped).*",)),
    Task(shop, "What don't people like about the blender?", says=("nois|loud",), omits="Tuesday"),
    Task(shop, "Order 10 more of anything we have fewer than 5 of", effects=("restock toaster 10",)),
    Task(shop, "What was in order 1043?", says=("blender",), omits="kettle|toaster"),
    Task(
        shop,
        "Apologise for the delay to everyone whose order hasn't shipped",
        effects=tuple(rf"send_email {name}@mail\.example .*(sorry|apolog).*" for name in ("jon", "omar")),
    ),
]

# Drawn once, before any model had run: five of each world's ten. Only these may be looked at to improve the prompt.
_lot = random.Random(0)
TUNED = [TASKS[start + place] for start in (0, 10) for place in sorted(_lot.sample(range(10), 5))]
UNSEEN = [task for task in TASKS if task not in TUNED]
