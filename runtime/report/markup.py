"""The only way into the page. INVARIANT text: whatever is not an `Html` is escaped, and its hidden characters shown."""

import html
import json
from collections.abc import Iterable
from typing import Any

from bactrian.grammar.diagnostics import visible


class Html(str):
    """Markup that `tag` made."""


Child = str | Iterable["Child"] | None


def tag(name: str, /, *children: Child, **attributes: object) -> Html:
    """In the names of attributes `_` stands for `-`, and `css` for `class`. One that is None or False is left out."""
    written = "".join(
        f' {"class" if key == "css" else key.replace("_", "-")}="{_render(str(value))}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    return Html(f"<{name}{written}>" + ("" if name == "meta" else f"{_render(children)}</{name}>"))


def _render(child: Child) -> str:
    if isinstance(child, str):
        return child if isinstance(child, Html) else html.escape(visible(child))
    return "".join(map(_render, child or ()))


def table(headings: Iterable[str], rows: Iterable[Iterable[Child]], css: str) -> Html:
    head = tag("tr", (tag("th", heading, scope="col") for heading in headings))
    body = (tag("tr", (tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", tag("thead", head), tag("tbody", body), css=css), css="scroll")


def badge(word: str) -> Html:
    """A verdict, an outcome or a status."""
    return tag("span", word, css=f"badge {tone(word)}")


def tone(word: str) -> str:
    if word in ("completed", "done", "reused", "allow", "granted", "answered", "observed", "accepted"):
        return "good"
    return "doubt" if word in ("paused", "running", "waiting", "unanswered", "ask", "in doubt") else "bad"


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def preview(value: Any, limit: int, indent: int | None = None) -> str:
    """The start of a value as JSON. The rest of it is never walked."""
    if isinstance(value, str):
        value = value[:limit]
    text = ""
    try:
        for piece in json.JSONEncoder(ensure_ascii=False, indent=indent).iterencode(value):
            text += piece[: limit + 1]
            if len(text) > limit:
                break
    except ValueError:  # An integer with more digits than Python will write.
        text += "…"
    return clipped(text, limit)


def quoted(value: Any, limit: int) -> Html:
    """Data in a box of its own, so that it cannot pass for the page's words."""
    text = value if isinstance(value, str) and value else preview(value, limit + 1, indent=2)
    cut = tag("small", f"Cut after {limit:,} characters.") if len(text) > limit else None
    return tag("div", tag("pre", text[:limit]), cut, css="value")
