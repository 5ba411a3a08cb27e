"""The picture of the data flow.

Calls from one line, to one tool, with one outcome share a card, so a loop is drawn once. A card stands one column to
the right of the cards that feed it. An arrow to the next column is a curve; any other goes round by a lane above the
cards, so that none passes behind a card that it has nothing to do with.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bactrian.grammar.diagnostics import counted, visible
from bactrian.interpreter.labels import quoted
from bactrian.journal.ids import CallId, PlanId
from bactrian.report.labelled_calls import MARKS, Described, LabelledCall, sources, trust
from bactrian.report.markup import Html, clipped, preview, tag, tone

_MOST_CARDS, _MOST_ARGUMENTS = 40, 8
_WIDTH, _HEAD, _ROW, _GUTTER, _GAP, _LANE, _MARGIN = 300, 50, 26, 84, 22, 9, 4
_CHARACTERS = 36


@dataclass(frozen=True, slots=True)
class Row:
    name: str
    text: str
    trust: str
    sources: Sequence[Mapping[str, Any]] = ()


@dataclass(eq=False, slots=True)
class Card:
    title: str
    place: str
    rows: list[Row]
    outcome: str = ""
    link: str = "#flow"
    notable: bool = False
    arrows: list["Arrow"] = field(default_factory=list)
    """Those that end here."""
    column: int = 0
    y: int = 0

    @property
    def x(self) -> int:
        return _MARGIN + self.column * (_WIDTH + _GUTTER)

    @property
    def height(self) -> int:
        return _HEAD + len(self.rows) * _ROW + 6

    def port(self, row: int) -> int:
        return self.y + _HEAD + row * _ROW + _ROW // 2


@dataclass(frozen=True, slots=True)
class Arrow:
    start: Card
    row: int
    trust: str
    path: str


def draw_flow(calls: Sequence[LabelledCall], output: str, output_label: Described) -> list[Html]:
    every = _cards(calls, output, output_label)
    cards = _most_telling(every)
    lanes = _lay_out(cards)
    width = max(card.x for card in cards) + _WIDTH + _GUTTER // 2
    height = max(card.y + card.height for card in cards) + _MARGIN
    arrows = [_draw_arrow(arrow, card, lanes) for card in cards for arrow in card.arrows]
    picture = tag("svg", arrows, map(_draw_card, cards), width=width, height=height, aria_label="Data flow")
    notes = [tag("span", f"{MARKS[name]} {name}, {line} arrow", css=name) for name, line in _LEGEND]
    if any(row.trust == "unknown" for card in cards for row in card.rows):
        notes.append(tag("span", f"{MARKS['unknown']} label not recorded"))
    notes.append(tag("span", "A value with many sources shows a sample of them."))
    if len(cards) < len(every):
        notes.append(tag("span", f"{counted(len(every) - len(cards), 'more card')} left out."))
    return [tag("div", picture, css="scroll picture"), tag("p", notes, css="legend")]


_LEGEND = (("trusted", "solid"), ("untrusted", "dashed"))


def _cards(calls: Sequence[LabelledCall], output: str, output_label: Described) -> list[Card]:
    groups: dict[tuple[PlanId, int, str, str], list[LabelledCall]] = defaultdict(list)
    for labelled in calls:
        groups[labelled.plan, labelled.call.line, labelled.call.tool, labelled.call.outcome].append(labelled)
    cards = {site: _card(group) for site, group in groups.items()}
    by_call = {str(labelled.key): cards[site] for site, group in groups.items() for labelled in group}
    own = list(cards.values())
    if output:
        own.append(Card("Output", "what was printed", [_row("text", [(output, output_label)])], link="#output"))
    elsewhere: dict[tuple[str, int], Card] = {}

    def producer(source: Mapping[str, Any], of_output: bool) -> Card:
        if source["call"] in by_call:
            return by_call[source["call"]]
        # The output's sources name no call, only a line and a tool.
        fitting = [card for site, card in cards.items() if site[1:3] == (source["line"], source["tool"])]
        fitting = [card for card in fitting if card.rows and card.rows[-1].name == "→"]
        if of_output and len(fitting) == 1:
            return fitting[0]
        place = f"line {source['line']} of {'some plan' if of_output else 'an earlier turn'}"
        place = "given with the request" if quoted(source["tool"]) == source["tool"] else place
        row = Row("→", "", "trusted" if source["trusted"] else "untrusted")
        return elsewhere.setdefault((source["tool"], source["line"]), Card(source["tool"], place, [row]))

    for card in own:
        for number, row in enumerate(card.rows):
            feeding: dict[Card, list[Mapping[str, Any]]] = defaultdict(list)
            for source in row.sources:
                feeding[producer(source, card.link == "#output")].append(source)
            for start, parts in feeding.items():
                paths = {part["path"] for part in parts} - {""}
                kind = "trusted" if all(part["trusted"] for part in parts) else "untrusted"
                path = paths.pop() if len(paths) == len(feeding) == 1 else ""
                card.arrows.append(Arrow(start, number, kind, path))
    return [*elsewhere.values(), *own]


def _card(group: Sequence[LabelledCall]) -> Card:
    first = group[0]
    # The arguments that other calls fed come first, if some must be left out.
    names = list(first.labels)
    kept = sorted(names, key=lambda name: not any(labelled.labels.get(name) for labelled in group))[:_MOST_ARGUMENTS]
    rows = [
        _row(name, [(labelled.call.arguments.get(name), labelled.labels.get(name)) for labelled in group])
        for name in names
        if name in kept
    ]
    if any(labelled.context for labelled in group):
        rows.append(_context_row(group))
    if first.result is not None:
        results = [(labelled.result or {}, labelled.result_label) for labelled in group]
        rows.append(_row("→", [(result.get("value", result.get("error")), label) for result, label in results]))
    place = f"{first.plan_name}, line {first.call.line}" + (f", {len(group):,} calls" if group[1:] else "")
    place += ", in a lent function" if first.place.caller else ""
    return Card(first.call.tool, place, rows, first.call.outcome, f"#call-{first.key}", first.notable)


def _context_row(group: Sequence[LabelledCall]) -> Row:
    """A replan's context holds all that the plans before it read. Arrows for that would bury the rest."""
    context, plan = _row("", [(None, labelled.context) for labelled in group]), group[0].plan.number
    own = [source for source in context.sources if source["call"] and CallId.parse(source["call"]).plan.number == plan]
    text = "why this line ran" if len(own) == len(context.sources) else "after an earlier plan"
    return Row("(context)", text, context.trust, own)


def _row(name: str, values: Sequence[tuple[Any, Described]]) -> Row:
    texts, kinds = {preview(value, _CHARACTERS) for value, _ in values}, {trust(label) for _, label in values}
    worst = next(kind for kind in ("untrusted", "unknown", "trusted") if kind in kinds)
    behind = [source for _, label in values for source in sources(label)]
    return Row(name, texts.pop() if len(texts) == 1 else "(varies)", worst, behind)


def _most_telling(cards: list[Card]) -> list[Card]:
    """Calls that were stopped or questioned, then what fed them, then the rest in order."""
    chosen = [card for card in reversed(cards) if card.notable][: _MOST_CARDS // 2]
    for card in chosen:
        if len(chosen) < _MOST_CARDS:
            chosen += dict.fromkeys(arrow.start for arrow in card.arrows if arrow.start not in chosen)
    kept = set(list(dict.fromkeys([*chosen, *cards]))[:_MOST_CARDS])
    for card in kept:
        card.arrows = [arrow for arrow in card.arrows if arrow.start in kept]
    return [card for card in cards if card in kept]


def _lay_out(cards: Sequence[Card]) -> dict[Card, int]:
    """Places the cards. Returns the lane of each card that needs one."""
    for number, card in enumerate(cards):
        earlier = [arrow.start.column + 1 for arrow in card.arrows if arrow.start in cards[:number]]
        card.column = max(earlier, default=0)
    far = [arrow.start for card in cards for arrow in card.arrows if arrow.start.column + 1 != card.column]
    lanes = {card: lane for lane, card in enumerate(dict.fromkeys(far))}
    top = _MARGIN + (len(lanes) * _LANE + _LANE if lanes else 0)
    bottoms: dict[int, int] = {}
    for card in cards:
        card.y = bottoms.get(card.column, top)
        bottoms[card.column] = card.y + card.height + _GAP
    return lanes


def _draw_arrow(arrow: Arrow, end: Card, lanes: Mapping[Card, int]) -> Html:
    start = arrow.start
    x1, y1, x2, y2 = start.x + _WIDTH, start.port(len(start.rows) - 1), end.x, end.port(arrow.row)
    caption = None
    if start.column + 1 == end.column:
        route = f"C{x1 + _GUTTER // 2} {y1} {x2 - _GUTTER // 2} {y2} {x2 - 8} {y2}"
        caption = tag("text", clipped(visible(arrow.path), 11), x=x2 - 6, y=y2 + (-9 if y1 >= y2 else 17), css="path")
    else:
        aside = 14 + lanes[start] % 5 * 5
        route = f"h{aside}V{_MARGIN + lanes[start] * _LANE}H{max(x2 - aside, 1)}V{y2}H{max(x2 - 8, 1)}"
    return tag(
        "g",
        tag("title", f"{arrow.trust}: {start.title}{arrow.path} to {end.title}, {end.rows[arrow.row].name}"),
        tag("path", d=f"M{x1} {y1}{route}", css="line"),
        tag("path", d=f"M{x2} {y2}l-9 -5v10z"),
        caption,
        css=f"arrow {arrow.trust}",
    )


def _draw_card(card: Card) -> Html:
    mood = tone(card.outcome) if card.outcome else ""
    # An inner `svg` clips text that is wider than its count of characters suggests.
    inside = tag(
        "svg",
        tag("text", clipped(card.title, 24), x=12, y=22, css="name"),
        tag("text", card.place, x=12, y=40, css="place"),
        tag("text", card.outcome, x=_WIDTH - 12, y=22, css=f"outcome {mood}"),
        _draw_rows(card),
        x=card.x,
        y=card.y,
        width=_WIDTH - 4,
        height=card.height,
    )
    frame = tag("rect", x=card.x, y=card.y, width=_WIDTH, height=card.height, rx=8, css=f"frame {mood}")
    return tag("a", frame, inside, href=card.link, css="card")


def _draw_rows(card: Card) -> Iterator[Html]:
    for number, row in enumerate(card.rows):
        y, name = _HEAD + number * _ROW, clipped(row.name, 14)
        text = clipped(visible(row.text), _CHARACTERS - len(name) - 1)
        yield tag(
            "g",
            tag("title", f"{row.name}: {row.trust}"),
            tag("rect", x=5, y=y + 1, width=_WIDTH - 10, height=_ROW - 2, rx=4),
            tag("text", MARKS[row.trust], x=11, y=y + 17),
            tag("text", tag("tspan", name, css="key"), " ", text, x=27, y=y + 17, css="data"),
            css=f"row {row.trust}",
        )
