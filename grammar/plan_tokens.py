"""What the stages of the plan parser hand to each other: tokens, and refusals that point at them."""

import ast
from typing import NamedTuple, TypeAlias, TypeVar


class Token(NamedTuple):
    """A word of a plan. Its place is counted as an `ast` node's is: lines from 1, columns in UTF-8 bytes from 0."""

    kind: str  # a keyword or operator itself, or else a name that plan.lark declares
    text: str
    lineno: int
    col_offset: int
    end_lineno: int
    end_col_offset: int


Placed: TypeAlias = Token | ast.expr | ast.stmt | ast.pattern | ast.arg | ast.keyword
_Node = TypeVar("_Node", bound=ast.expr | ast.stmt)


class Refusal(Exception):
    """The text is not a plan. Without `at`, a builder's refusal is about all the text that it was building from."""

    def __init__(self, message: str, *, at: Placed | None = None, help: str | None = None) -> None:
        self.message = message
        self.at = at
        self.help = help


def place(node: _Node, first: Placed, last: Placed | None = None) -> _Node:
    """Make `node` reach from the start of `first` to the end of `last`, which defaults to `first`."""
    last = last or first
    node.lineno, node.col_offset = first.lineno, first.col_offset
    node.end_lineno, node.end_col_offset = last.end_lineno, last.end_col_offset
    return node
