"""Text on its way to a model, and on its way back."""

import json
import re
from typing import Any

# A server turns these into control tokens wherever they stand, so data could end its turn and speak as the system.
_MARKER_OPENING = re.compile(
    r"""
      < (?= [|\uff5c] | \w{1,32}\|> | </?SYS>> | /?seed: )
    | < (?= /? (?: s | bos | eos | (?:start|end)_of_\w{1,16} | think | tool_(?:call|response) | data ) > )
    | \[ (?= /? (?: INST | SYSTEM_PROMPT | AVAILABLE_TOOLS | TOOL_[A-Z]{1,16} | THINK | gMASK ) \] )
    """,
    re.VERBOSE,
)
_REASONING = re.compile(
    # Some chat templates open the block themselves, so that the reply only closes it.
    r"\s*<(think|thinking|reasoning)>.*?(?:</\1>|\Z)|(?:(?!<think>|```).)*?^</think>$",
    re.DOTALL | re.MULTILINE,
)


def neutralise(text: str) -> str:
    """Break chat-template markers with a space, and spell out lone surrogates, which no request can carry."""
    return _MARKER_OPENING.sub(r"\g<0> ", text).encode(errors="backslashreplace").decode()


def without_reasoning(reply: str) -> str:
    """The reply after the block in which a reasoning model thinks aloud."""
    reasoning = _REASONING.match(reply)
    return reply[reasoning.end() :] if reasoning else reply


def compact_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
