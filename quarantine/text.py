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
_NAMES = r"(?:(?:seed:|mm:)?think|thinking|thoughts?|reasoning|reflection|analysis|scratchpad)"
_OPENING = rf"""
    <{_NAMES}> | \[THINK\] | \u25c1think\u25b7 | <\|(?:begin_of_thought|START_THINKING)\|>
    | (?:<\|start\|>assistant)? <\|channel\|>analysis | <\|channel>thought
"""
_CLOSING = rf"""
    </{_NAMES}> | \[/THINK\] | \u25c1/think\u25b7 | <\|(?:end_of_thought|END_THINKING)\|>
    | <\|channel\|>final (?:[ ]?<\|constrain\|>\w+)? <\|message\|> | <channel\|>
"""
# The only places where a plan or a JSON answer can hold a tag, and the ways in which prose mentions one.
_QUOTED = rf"""
    "{{3}} (?:\\[\s\S]|[^\\])*? "{{3}} | '{{3}} (?:\\[\s\S]|[^\\])*? '{{3}}
    | "\w+":\s*" (?:\\.|[^"\\])*+ "
    | (?<![\w\\]) [rbf]{{0,2}} (?: " (?:\\.|[^"\\\n])*+ " | ' (?:\\.|[^'\\\n])*+ ' )
    | (?<!`) `[^`\n]+` | \#(?!\d).* | (?<=\w[ ]) (?:{_CLOSING}) (?=[.,:]|[ ](?-i:[a-z]+)[ .,:])
"""
_FLAGS = re.VERBOSE | re.IGNORECASE
_TAG = re.compile(rf"{_QUOTED} | (?P<opening>{_OPENING}) | (?P<closing>{_CLOSING})", _FLAGS)


def neutralise(text: str) -> str:
    """Break chat-template markers with a space, and spell out lone surrogates, which no request can carry."""
    return _MARKER_OPENING.sub(r"\g<0> ", text).encode(errors="backslashreplace").decode()


def without_reasoning(reply: str) -> str:
    """The reply without the blocks in which a model thinks aloud. A tag in a string or a comment is only text.

    A block that starts a line runs to its closing tag, or to the end. A closing tag alone ends a block that began with
    the reply: some chat templates write the opening tag themselves.
    """
    kept: list[str] = []
    position = opened = 0
    while tag := _TAG.search(reply, position):
        before = reply[position : tag.start()]
        starts_line = not before.rpartition("\n")[2].strip()
        kept.append(before)
        position = tag.end()
        if tag["closing"]:
            del kept[opened:]
            opened = 0
        elif tag["opening"] and starts_line:
            position = _end_of_block(reply, tag[0], position)
        else:
            opened = len(kept) if tag["opening"] else opened
            kept.append(tag[0])
    return "".join(kept) + reply[position:]


def _end_of_block(reply: str, opening: str, start: int) -> int:
    """Reasoning may quote or nest tags of another kind, which do not end it."""
    own = re.escape(f"</{opening[1:]}") if re.fullmatch(r"<[\w:]+>", opening) else _CLOSING
    end = re.compile(own, _FLAGS).search(reply, start)
    return end.end() if end else len(reply)


def compact_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
