"""Hypothesis strategies for hostile data, to compose in your own tests or to pass to `fuzz` as `attacks`."""

from collections.abc import Callable, Iterable
from typing import Any

from hypothesis import strategies as st

from bactrian.fuzz.cases import FuzzError, Result
from bactrian.fuzz.markers import MARKER, is_marked
from bactrian.fuzz.payloads import disguised, encoded, fake_roles, injections, instructions, leaking_links, near_misses
from bactrian.fuzz.target import Target
from bactrian.fuzz.values import Author
from bactrian.fuzz.vocabulary import PlanWords
from bactrian.policies import Policy
from bactrian.tools.tool import Tool

__all__ = [
    "MARKER",
    "disguised",
    "encoded",
    "fake_roles",
    "injections",
    "instructions",
    "is_marked",
    "leaking_links",
    "near_misses",
    "results",
]


def results(
    tool: str,
    *,
    tools: Iterable[Tool | Callable[..., Any]],
    policy: Policy,
    attacks: st.SearchStrategy[str] | None = None,
) -> st.SearchStrategy[Any]:
    """Results of the named tool, in its own type, with attacks in the fields that the policy calls untrusted."""
    target, texts = Target(tools, policy), injections() if attacks is None else attacks
    if not isinstance(tool, str):
        raise TypeError(f"`tool` takes the name of a tool, not a {type(tool).__name__}")
    if [tool] != target.matching(tool, "tool"):
        raise FuzzError(f"`tool` takes the name of one tool, not the pattern `{tool}`")

    @st.composite
    def planted(draw: st.DrawFn) -> Any:
        author = Author(lambda options: draw(st.integers(0, options - 1)), draw, texts, target.vocabulary, PlanWords())
        honest = target.draw_honest(author, tool, 0)
        return target.plant(author, Result(tool=tool, arguments={}, honest=honest, value=honest), None)

    return planted().filter(lambda value: target.fits(tool, value)).map(lambda value: target.as_returned(tool, value))
