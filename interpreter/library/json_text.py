"""The `json` module."""

import json
from typing import Any

from bactrian.interpreter.library.bounds import PIECE, SMALL, char_size, check_clock, reserve
from bactrian.interpreter.library.entry import Entry, Result
from bactrian.interpreter.library.tables import Properties, module, properties

_HOOKS = ("object_hook", "object_pairs_hook", "parse_constant", "parse_float", "parse_int")
_BYTES_AFTER = {",": 40, ":": 40, "[": 64, "{": 100}


def _loads(s: str | bytes, **options: Any) -> Any:
    if isinstance(s, str | bytes) and len(s) > SMALL:
        text = s if isinstance(s, str) else s.decode("latin-1")
        reserve(len(text) + sum(text.count(mark) * size for mark, size in _BYTES_AFTER.items()))
    return json.loads(s, cls=json.JSONDecoder, **options)


def _dumps(obj: Any, *, indent: int | str | None = None, separators: Any = None, **options: Any) -> str:
    if isinstance(indent, int):
        reserve(indent)
    elif not isinstance(indent, str | None):
        raise TypeError("indent must be an integer or a string")
    if separators is not None:
        between, after_key = separators
        if not isinstance(between, str) or not isinstance(after_key, str):
            raise TypeError("separators must be strings")
        separators = between, after_key
    encoder = json.JSONEncoder(indent=indent, separators=separators, **options)
    if indent is None and options.get("default") is None and sum(map(len, separators or ())) <= 4:
        return encoder.encode(obj)
    # These options can make the text far longer than the value, so it is metered as it grows.
    pieces: list[str] = []
    size = next_check = 0
    for piece in encoder.iterencode(obj):
        pieces.append(piece)
        size += len(piece) + PIECE // 4
        if size > next_check + SMALL:
            next_check = size
            reserve(2 * size)
            check_clock()
    reserve(size * char_size(*pieces))
    return "".join(pieces)


PROPERTIES: Properties = {json.JSONDecodeError: properties("colno doc lineno msg pos")}

MODULES = module(
    "json",
    Entry("json.dumps", _dumps, Result.FROZEN, calls=("default",)),
    Entry("json.loads", _loads, Result.PART, calls=_HOOKS),
    JSONDecodeError=json.JSONDecodeError,
)
