"""The `re` module. A match that could take long runs in the `regex` package, under the run's time limit."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from operator import attrgetter
from typing import Any

from bactrian.interpreter.errors import Exhausted
from bactrian.interpreter.library.bounds import PIECE, SMALL, char_size, check_clock, out_of_time, reserve
from bactrian.interpreter.library.entry import Entry, Result, Shares
from bactrian.interpreter.library.regex_syntax import Translation, parse_template, translate
from bactrian.interpreter.library.tables import Methods, Properties, constants, module, properties, rows, table
from bactrian.interpreter.services import current
from bactrian.interpreter.values.opaque import Opaque

_CACHED_SIZE = 500
_MATCH_SIZE = 300
_NODE_SIZE = 300
_STACK_ENTRY = 100
_WINDOW = 10_000
_TEXT = (str, bytes)
_SHORT = 1_000
_SHOWN_FLAGS = (re.IGNORECASE, re.MULTILINE, re.DOTALL, re.VERBOSE, re.ASCII)


@dataclass(unsafe_hash=True, slots=True, repr=False)  # Never changed, but a frozen one is slow to make.
class Pattern(Opaque):
    pattern: Any
    flags: int
    translation: Translation = field(compare=False)
    engine: Any = field(compare=False)
    native: Any = field(compare=False)
    """CPython's matcher, which is quicker, for the subjects on which it is safe."""

    @property
    def weight(self) -> int:
        return len(self.pattern) + _NODE_SIZE * self.translation.size

    @property
    def groups(self) -> int:
        return self.translation.groups

    def __repr__(self) -> str:
        flags = "|".join(f"re.{flag.name}" for flag in _SHOWN_FLAGS if self.flags & flag)
        return f"re.compile({repr(self.pattern)[:200]}{', ' if flags else ''}{flags})"


class Match(Opaque):
    __slots__ = ("found", "re")

    def __init__(self, pattern: Pattern, found: Any) -> None:
        self.re = pattern
        self.found = found

    @property
    def weight(self) -> int:
        return _MATCH_SIZE + PIECE * self.re.groups

    def __repr__(self) -> str:
        start, end = self.found.span()
        shown = repr(self.found.string[start : min(end, start + SMALL)])[:50]
        return f"<re.Match object; span={start, end}, match={shown}>"

    def __getitem__(self, group: Any) -> Any:
        return self.found.group(self.number(group))

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("'re.Match' object is not iterable")

    def number(self, group: Any) -> int:
        number = group if isinstance(group, int) else self.re.translation.names.get(group, -1)
        if not 0 <= number <= self.re.groups:
            raise IndexError("no such group")
        return int(number)

    def texts(self, numbers: Any, default: Any = None) -> list[Any]:
        """Groups can overlap, so together they may be far longer than the subject."""
        if len(numbers) > 1 and len(numbers) * len(self.found.string) > SMALL:
            reserve(sum(end - start for start, end in map(self.found.span, numbers)) * char_size(self.found.string))
        return [default if text is None else text for text in map(self.found.group, numbers)]

    def group(self, *groups: Any) -> Any:
        if len(groups) > 1:
            return tuple(self.texts(list(map(self.number, groups))))
        return self[groups[0]] if groups else self.found.group()

    def groups(self, default: Any = None) -> tuple[Any, ...]:
        return tuple(self.texts(range(1, self.re.groups + 1), default))

    def groupdict(self, default: Any = None) -> dict[str, Any]:
        names = self.re.translation.names
        return dict(zip(names, self.texts(names.values(), default), strict=True))

    def span(self, group: Any = 0, /) -> Any:
        return self.found.span(self.number(group))

    def start(self, group: Any = 0, /) -> Any:
        return self.span(group)[0]

    def end(self, group: Any = 0, /) -> Any:
        return self.span(group)[1]

    def expand(self, template: Any) -> Any:
        return _expand(self, parse_template(template, self.re.translation))

    @property
    def lastgroup(self) -> str | None:
        return next(
            (name for name, number in self.re.translation.names.items() if number == self.found.lastindex), None
        )


for _class in (Pattern, Match):
    _class.__module__ = "re"


def _engine(text: str, like: str | bytes) -> Any:
    import regex

    try:
        return regex.compile(text if isinstance(like, str) else text.encode(), regex.VERSION0, cache_pattern=False)
    except regex.error as error:
        raise re.error(str(error)) from None


def _build(pattern: str | bytes, flags: int) -> tuple[Translation, Any, Any]:
    if current.get(None):  # A saved variable is compiled again outside any plan.
        check_clock()
    translation = translate(pattern, flags)
    native = re.compile(pattern, flags) if translation.longest_safe > 0 and len(pattern) <= _CACHED_SIZE else None
    return translation, _engine(translation.text, pattern), native


@lru_cache(maxsize=128, typed=True)
def _build_if_small(pattern: str | bytes, flags: int) -> tuple[Translation, Any, Any] | None:
    """The cache outlives the run, so it keeps only small patterns."""
    return _build(pattern, flags) if translate(pattern, flags).size <= _CACHED_SIZE else None


def _compile(pattern: Any, flags: int = 0) -> Pattern:
    if isinstance(pattern, Pattern):
        if flags:
            raise ValueError("cannot process flags argument with a compiled pattern")
        return pattern
    if not isinstance(pattern, _TEXT):
        raise TypeError("first argument must be string or compiled pattern")
    if not isinstance(flags, int):
        raise TypeError("flags must be an integer")
    cached = _build_if_small(pattern, int(flags)) if type(pattern) in (str, bytes) else None
    translation, engine, native = cached or _build(pattern, int(flags))
    # Always a new object: otherwise `is` would tell a plan what the cache has dropped, and so what else has run.
    return Pattern(pattern, translation.flags, translation, engine, native)


def _time_out() -> float:
    """Finite even when the host has lifted the limit, since `regex` turns it into an integer."""
    return min(check_clock(), 1e6)


def _longest_run(pattern: Pattern, string: Any) -> int:
    """At least as many characters as the pattern's repeated groups can cover in one match."""
    if len(string) <= 10 * _WINDOW:
        return len(string)
    run = _engine(pattern.translation.stacking, pattern.pattern)
    windows = [(start, start + _WINDOW) for start in range(0, len(string), _WINDOW)]
    return _WINDOW * (2 + sum(run.match(string, *window, timeout=_time_out()).end() == window[1] for window in windows))


def _timed(pattern: Pattern, string: Any, work: Callable[[float], Any]) -> Any:
    if not isinstance(string, _TEXT):
        raise TypeError(f"expected string or bytes-like object, got {type(string).__name__!r}")
    try:
        if pattern.translation.stacking:
            reserve(_longest_run(pattern, string) * (_STACK_ENTRY + PIECE * pattern.groups))
        return work(_time_out())
    except TimeoutError:
        raise out_of_time() from None
    except MemoryError:
        raise Exhausted("memory", "a regular expression needed too much memory") from None


def _is_safe(pattern: Pattern, string: Any) -> bool:
    """Whether CPython's matcher may be used. Its result is then small too."""
    if not pattern.native or type(string) is not str or len(string) > min(pattern.translation.longest_safe, _SHORT):
        return False
    current.get().spend(50)
    return True


def _limits(pos: int, endpos: int | None) -> tuple[int, int | None]:
    """To `regex` a negative position counts from the end; to `re` it is the start."""
    return max(pos, 0), None if endpos is None else max(endpos, 0)


def _first(name: str) -> Callable[..., Match | None]:
    def run(pattern: Pattern, /, string: Any, pos: int = 0, endpos: int | None = None) -> Match | None:
        if pos == 0 and endpos is None and _is_safe(pattern, string):
            found = getattr(pattern.native, name)(string)
        else:
            find = getattr(pattern.engine, name)
            found = _timed(pattern, string, lambda seconds: find(string, *_limits(pos, endpos), timeout=seconds))
        return None if found is None else Match(pattern, found)

    return run


def _scan(
    pattern: Pattern, string: Any, take: Callable[[Any], int], count: int = 0, pos: int = 0, endpos: int | None = None
) -> None:
    """Give each match to `take`, which says how many bytes it kept. No plan code may run while the time-out does."""

    def work(seconds: float) -> None:
        matches = pattern.engine.finditer(string, *_limits(pos, endpos), timeout=seconds)
        size = checked = 0
        for found in islice(matches, max(count, 0) if count else None):
            size += take(found)
            if size > checked + 16 * SMALL:
                checked = size
                reserve(size)
                check_clock()

    _timed(pattern, string, work)


def _matches(pattern: Pattern, string: Any, **limits: Any) -> list[Match]:
    matches: list[Match] = []
    size = _MATCH_SIZE + PIECE * pattern.groups

    def take(found: Any) -> int:
        matches.append(Match(pattern, found))
        return size

    _scan(pattern, string, take, **limits)
    return matches


def _finditer(pattern: Pattern, /, string: Any, pos: int = 0, endpos: int | None = None) -> Iterator[Match]:
    return iter(_matches(pattern, string, pos=pos, endpos=endpos))


def _findall(pattern: Pattern, /, string: Any, pos: int = 0, endpos: int | None = None) -> list[Any]:
    if pos == 0 and endpos is None and pattern.translation.groups < 4 and _is_safe(pattern, string):
        return pattern.native.findall(string)  # type: ignore[no-any-return]
    results: list[Any] = []
    groups, width = pattern.groups, char_size(string)

    def take_one(found: Any) -> int:
        results.append(text := found[groups] or string[:0])
        return PIECE + width * len(text)

    def take_many(found: Any) -> int:
        results.append(texts := Match(pattern, found).groups(string[:0]))
        return PIECE * (groups + 1) + width * sum(map(len, texts))

    _scan(pattern, string, take_one if groups < 2 else take_many, pos=pos, endpos=endpos)
    return results


def _split(pattern: Pattern, /, string: Any, maxsplit: int = 0) -> list[Any]:
    pieces: list[Any] = []
    position, width = 0, char_size(string)

    def take(found: Any) -> int:
        nonlocal position
        captured = Match(pattern, found).groups() if pattern.groups else ()
        pieces.append(string[position : found.start()])
        pieces.extend(captured)
        position = found.end()
        return PIECE * (len(captured) + 1) + width * sum(map(len, filter(None, captured)))

    _scan(pattern, string, take, maxsplit)
    return [*pieces, string[position:]]


def _expand(match: Match, parts: list[Any]) -> Any:
    empty = match.found.string[:0]
    numbers = [part for part in parts if isinstance(part, int)]
    texts = iter(match.texts(numbers, empty))
    return empty.join([next(texts) if isinstance(part, int) else part for part in parts])


def _subn(pattern: Pattern, /, repl: Any, string: Any, count: int = 0) -> tuple[Any, int]:
    is_short = type(repl) is str and type(string) is str and max(len(repl), len(string)) < _SHORT
    if is_short and "\\" not in repl and count == 0:  # The engine can then be left to do it all.
        if _is_safe(pattern, string):
            return pattern.native.subn(repl, string)  # type: ignore[no-any-return]
        return _timed(pattern, string, lambda seconds: pattern.engine.subn(repl, string, timeout=seconds))  # type: ignore[no-any-return]
    pieces: list[Any] = []
    position = size = 0

    def replace(found: Any, text: Any) -> int:
        nonlocal position
        start, end = found.span()
        pieces.append(string[position:start])
        pieces.append(text)
        position = end
        return PIECE + len(text)

    if callable(repl):
        for match in _matches(pattern, string, count=count):
            text = repl(match)
            if not isinstance(text, str | bytes | None):
                raise TypeError(f"expected str instance, {type(text).__name__} found")
            size += replace(match.found, text or string[:0])
            reserve(size)
    elif len(parts := parse_template(repl, pattern.translation)) == 1 and not isinstance(parts[0], int):
        _scan(pattern, string, lambda found: replace(found, parts[0]), count)
    else:
        _scan(pattern, string, lambda found: replace(found, _expand(Match(pattern, found), parts)) + len(parts), count)
    pieces.append(string[position:])
    if (size := sum(map(len, pieces))) > SMALL:
        reserve(size * char_size(*pieces))
    return string[:0].join(pieces), len(pieces) // 2


def _sub(pattern: Pattern, /, repl: Any, string: Any, count: int = 0) -> Any:
    return _subn(pattern, repl, string, count)[0]


def _searching(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda pattern, string, flags=0: method(_compile(pattern, flags), string)


def _replacing(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda pattern, repl, string, count=0, flags=0: method(_compile(pattern, flags), repl, string, count)


def _splitting(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda pattern, string, maxsplit=0, flags=0: method(_compile(pattern, flags), string, maxsplit)


def _escape(pattern: Any) -> Any:
    if not isinstance(pattern, str | bytes):
        raise TypeError(f"expected string or bytes-like object, got {type(pattern).__name__!r}")
    return re.escape(pattern)


# Each is a method of patterns, and a function that compiles its first argument.
_OPERATIONS: list[tuple[str, Callable[..., Any], Callable[..., Any], Result]] = [
    *((name, _first(name), _searching, Result.FROZEN) for name in ("fullmatch", "match", "search")),
    ("findall", _findall, _searching, Result.NEW),
    ("finditer", _finditer, _searching, Result.LAZY),
    ("split", _split, _splitting, Result.NEW),
    ("sub", _sub, _replacing, Result.FROZEN),
    ("subn", _subn, _replacing, Result.FROZEN),
]


def _operations(prefix: str, *, compiling: bool) -> Iterator[Entry]:
    for name, method, as_function, result in _OPERATIONS:
        run = as_function(method) if compiling else method
        shares = Shares.NOTHING if result is Result.NEW else Shares.ANYTHING
        yield Entry(
            f"{prefix}.{name}", run, result, shares=shares, calls=(1, "repl") if as_function is _replacing else ()
        )


METHODS: Methods = {
    Pattern: table(*_operations("Pattern", compiling=False)),
    Match: table(
        *rows(Match, "end expand group span start", Result.FROZEN),
        *rows(Match, "groupdict groups", Result.NEW),
    ),
}

PROPERTIES: Properties = {
    Pattern: properties("flags groups pattern"),
    Match: {
        **properties("lastgroup re"),
        **{name: attrgetter(f"found.{name}") for name in ("endpos", "lastindex", "pos", "string")},
    },
    re.error: properties("colno lineno msg pattern pos"),
}

MODULES = module(
    "re",
    *_operations("re", compiling=True),
    Entry("re.compile", _compile, Result.FROZEN),
    Entry("re.escape", _escape, Result.FROZEN),
    **constants(re, "A ASCII DOTALL I IGNORECASE M MULTILINE NOFLAG S U UNICODE VERBOSE X error"),
    Match=Match,
    Pattern=Pattern,
    PatternError=re.error,
)
