"""Whether a reply can be used, whichever provider sent it: the model read all of the prompt, and wrote all it meant to.

Some servers drop what does not fit their context window and say nothing. The only sign is the number of tokens that
they report, and we do not have their tokeniser. But tokenisers first split text into pieces (words, short numbers, runs
of punctuation) and seldom join two, so a count far below the number of pieces means that some were not read.
"""

import re
from collections.abc import Sequence

from bactrian.quarantine.model import Completion, InputTooLong, Message, ModelError
from bactrian.quarantine.text import without_reasoning

_FINISHED = {"stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete", "completed"}
AT_LIMIT = {"length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}
_FILTERED = ("content_filter", "refusal", "safety", "recitation")
_FENCE = re.compile(r"^ *(?:```|~~~)|```\w*\s*$", re.MULTILINE)

_SIGNS = r"!-/:-@\[-`{-~"
_UNSPACED = r"\u3000-\u9fff\uff00-\uffef"  # Chinese and Japanese, where a word is about two characters
_PIECE = re.compile(rf"[{_UNSPACED}]{{1,2}}|\d{{1,3}}|[{_SIGNS}]?[^\s\d{_SIGNS}{_UNSPACED}]{{1,12}}|[{_SIGNS}]+")
_BYTES_PER_TOKEN = 3.6
_BEST_COMPRESSION = 0.6
_SMALLEST_WINDOW = 512
_WINDOWS = [2**power for power in range(10, 21)]


def require_complete(who: str, reply: Completion, finish_reason: str | None, messages: Sequence[Message]) -> None:
    """Raise `ModelError` or `InputTooLong`, about the model `who`, unless `reply` is whole and rests on all `messages`.

    `reply.input_tokens` includes cached ones. Some gateways never give a `finish_reason`; the text then decides.
    """
    reason = (finish_reason or "").lower()
    if reason.startswith(_FILTERED):
        raise ModelError(f"{who} refused to answer (content filter)", spent=reply)
    if reason in AT_LIMIT:
        raise ModelError(f"{who} was cut off at its token limit; ask for less, or raise the limit", spent=reply)
    if reason and reason not in _FINISHED:
        raise ModelError(f"{who} did not finish its reply ({reason[:40]!r}); try again", spent=reply)
    if not reason and _ends_in_code(without_reasoning(reply.text)):
        raise ModelError(f"{who} did not finish its reply, and gave no reason; try again", spent=reply)
    if _is_truncated(messages, reply.input_tokens):
        raise InputTooLong(
            f"{who} read only {reply.input_tokens} tokens: the input is too long; "
            "send less, or raise the server's context size",
            spent=reply,
        )


def _ends_in_code(text: str) -> bool:
    """Half a plan can be a valid program. Half a JSON object is never an answer, so it needs no check."""
    return not text.lstrip().startswith("{") and len(_FENCE.findall(text)) % 2 == 1


def _is_truncated(messages: Sequence[Message], read: int) -> bool:
    sizes = [_estimate_tokens(message.content) for message in messages]
    if any(abs(read - window) <= 2 for window in _WINDOWS):  # a full window needs less evidence
        return read < sum(sizes)
    least = _BEST_COMPRESSION * sum(sizes)
    if read >= _SMALLEST_WINDOW:
        return read < least
    # No window is this small. Either the count means nothing, or whole messages went: Ollama keeps the first and last.
    return least > 2 * _SMALLEST_WINDOW and read >= _BEST_COMPRESSION * (sizes[0] + sizes[-1])


def _estimate_tokens(text: str) -> float:
    """On the low side of what real tokenisers give."""
    return min(_PIECE.subn("", text)[1], len(text.encode(errors="replace")) / _BYTES_PER_TOKEN)
