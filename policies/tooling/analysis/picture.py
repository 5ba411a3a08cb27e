"""Draw flows as one SVG grid, with a column for each kind of data and a row for each argument."""

import textwrap
from collections.abc import Sequence
from xml.etree import ElementTree

from bactrian.grammar.diagnostics import visible
from bactrian.policies.tooling.analysis.flows import ASSUMPTIONS, Data, Flow, Way

_FILLS = {"unasked": "#f6c1b8", "with approval": "#fbe7a8", "never": "#e9edf0", "readers": "#c9def5"}
_LETTER, _ROW, _MARGIN, _CELL_LETTERS = 7.3, 20, 20, 26
LEGEND = (
    "to readers: only to people who may read it.  After `else`: how it can get to other people.",
    "*: only once its label is lowered or lost.  ?: neither confirmed nor ruled out.  never: proved.",
)


def wording(flow: Flow) -> str:
    """What one cell says."""

    def brief(way: Way) -> str:
        return way.reach.removeprefix("with ") + "*" * bool(way.through) + "?" * bool(way.doubt)

    if flow.unchecked.reach == flow.way.reach:
        return brief(flow.unchecked)
    otherwise = "" if flow.unchecked.reach == "never" else f", else {brief(flow.unchecked)}"
    return f"{brief(flow.way)} to readers{otherwise}"


def draw(found: Sequence[Data]) -> str:
    """The library escapes all text, and nothing but text comes from the policy."""
    svg = ElementTree.Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "monospace"})
    svg.set("font-size", "12")
    ElementTree.SubElement(svg, "rect", width="100%", height="100%", fill="white")

    def write(x: float, y: float, text: str, weight: str = "normal") -> None:
        attributes = {"x": f"{x:.0f}", "y": f"{y:.0f}", "font-weight": weight}
        ElementTree.SubElement(svg, "text", attributes).text = _printable(text)

    rows = list(zip(*(data.flows for data in found), strict=True))
    left = _MARGIN + _LETTER * (2 + max((len(_printable(row[0].place)) for row in rows), default=0))
    letters = [max(_CELL_LETTERS, *(len(wording(flow)) for flow in data.flows)) for data in found]
    edges = [left + _LETTER * sum(count + 2 for count in letters[:index]) for index in range(len(found) + 1)]
    write(_MARGIN, 28, "Which data can reach which arguments", "bold")
    y = top = 56
    for data, x, count in zip(found, edges, letters, strict=False):
        heading = [(line, "bold") for line in textwrap.wrap(_printable(data.label), count)]
        heading += [(line, "normal") for line in textwrap.wrap(_printable(", ".join(data.sources)), count)]
        for index, (line, weight) in enumerate(heading):
            write(x + 6, top + 15 * index, line, weight)
        y = max(y, top + 15 * len(heading))
    for row in rows:
        write(_MARGIN, y + 14, row[0].place)
        for flow, x, end in zip(row, edges, edges[1:], strict=False):
            is_checked = flow.unchecked.reach == "never" != flow.way.reach
            size = {"x": f"{x:.0f}", "y": str(y), "width": f"{end - x - 2:.0f}", "height": str(_ROW - 2)}
            ElementTree.SubElement(svg, "rect", size, fill=_FILLS["readers" if is_checked else flow.unchecked.reach])
            write(x + 6, y + 14, wording(flow))
        y += _ROW + (0 if row[0].argument else 8)
    notes = [*(f"{data.label}: {note}" for data in found for note in notes_on(data)), *LEGEND]
    width = max(edges[-1], 760) + _MARGIN
    for note in (*notes, *(f"Assumed: {each}" for each in ASSUMPTIONS)):
        for line in textwrap.wrap(_printable(note), int((width - 2 * _MARGIN) / _LETTER)):
            y += 17
            write(_MARGIN, y, line)
    svg.attrib |= {"width": f"{width:.0f}", "height": str(y + _MARGIN)}
    return ElementTree.tostring(svg, encoding="unicode") + "\n"


def notes_on(data: Data) -> list[str]:
    ways = [way for flow in data.flows for way in (flow.way, flow.unchecked)]
    return [
        *dict.fromkeys(f"* through {', then '.join(way.through)}" for way in ways if way.through),
        *dict.fromkeys(f"? {way.doubt}" for way in ways if way.doubt),
        *(f"enters the storage `{name}`, and keeps its label: {reach}" for name, reach in data.stored.items()),
        *(f"`{tool}` can add {readers}" for tool, readers in data.added_readers.items()),
    ]


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in visible(text))
