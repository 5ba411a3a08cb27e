"""Ranks tools by the words that they share with a text. It is BM25, with no model and nothing to download.

A word counts most in a tool's name, then in the first line of its description, then anywhere else. A request often
needs several tools, so each of its clauses is ranked too, and the rankings take turns.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import zip_longest

from bactrian.tools.tool import Tool, parameter_names

_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]+")  # Chinese and Japanese have no spaces.
_CLAUSE_END = re.compile(r"[.;?!,]\s|\n|\b(?:and|then)\b")
_ENDING = re.compile(r"(?<=...)(?:ing|ed|(?<![su])s)$")
_FILLER = re.compile(r"an?|and|are|as|at|be|by|do|does|for|from|in|is|it|its|of|on|or|please|s|that|the|this|to|with")
_SAME = (
    "get list show read fetch view see what which who many summarise summarize",
    "create add new make open post write start",
    "update edit change set rename close reopen modify",
    "delete remove erase drop",
    "search find look",
    "my me i authenticated current",
    "repo repository",
    "org organization organisation",
    "pr pull",
    "mail email",
)
"""People and APIs have different words for the same few things."""
_NAME, _SUMMARY, _REST, _SYNONYM = 3.0, 2.0, 0.3, 0.5
_SATURATION, _LENGTH_BIAS = 3.0, 0.75
_LONGEST_TEXT, _LONGEST_REQUEST, _MOST_CLAUSES = 1_000, 20_000, 12


@lru_cache(maxsize=1 << 14)
def _stem(word: str) -> str:
    """Need not be a word, so long as `reply`, `replies` and `replied` give the same."""
    stem = _ENDING.sub("", _ENDING.sub("", word))
    return re.sub(r"(.)\1$", r"\1", re.sub(r"(?<=..)y$", "i", re.sub(r"(?<=..)e$", "", stem)))


def words(text: str) -> list[str]:
    return [_stem(word) for word in _WORD.findall(_HUMP.sub(" ", text).casefold()) if not _FILLER.fullmatch(word)]


_SYNONYMS = {word: words(group) for group in _SAME for word in words(group)}


def in_turns(rankings: Iterable[Sequence[Tool]]) -> list[Tool]:
    """The best of each, then the second best of each, and so on."""
    return list(dict.fromkeys(tool for row in zip_longest(*rankings) for tool in row if tool))


def _weighted(tool: Tool) -> Iterator[tuple[str, float]]:
    summary, _, rest = tool.description[:_LONGEST_TEXT].partition("\n")
    rest = " ".join([rest, *parameter_names(tool)])
    for text, weight in ((tool.name, _NAME), (summary, _SUMMARY), (rest, _REST)):
        yield from ((word, weight) for word in dict.fromkeys(words(text)))


class Ranking:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = tools
        self._uses: dict[str, dict[Tool, float]] = defaultdict(lambda: defaultdict(float))
        self._lengths = dict.fromkeys(tools, 1.0)
        for tool in tools:
            for word, weight in _weighted(tool):
                self._uses[word][tool] += weight
                self._lengths[tool] += weight if weight > _REST else 0
        self._mean_length = sum(self._lengths.values()) / max(1, len(tools))

    def for_request(self, request: str) -> list[Tool]:
        request = request[:_LONGEST_REQUEST]
        clauses = [clause for clause in _CLAUSE_END.split(request) if words(clause)][:_MOST_CLAUSES]
        whole = self.for_words(request)
        return in_turns([whole, *(self.for_words(clause, beside=request)[:8] for clause in clauses)])

    def for_words(self, text: str, beside: str = "") -> list[Tool]:
        """Those that share a word with `text` or, for less, with what stands `beside` it. The best comes first."""
        scores: dict[Tool, float] = defaultdict(float)
        for word, weight in (dict.fromkeys(words(beside), _REST) | dict.fromkeys(words(text), 1.0)).items():
            best = self._scores(word)
            for synonym in _SYNONYMS.get(word, ()):
                for tool, score in self._scores(synonym).items():
                    best[tool] = max(best.get(tool, 0), _SYNONYM * score)
            for tool, score in best.items():
                scores[tool] += weight * score
        return sorted(scores, key=lambda tool: (-scores[tool], tool.name))

    def _scores(self, word: str) -> dict[Tool, float]:
        uses = self._uses.get(word, {})
        rarity = math.log(1 + len(self._tools) / (1 + sum(min(1, weight) for weight in uses.values())))
        return {tool: rarity * weight / (weight + self._damping(tool)) for tool, weight in uses.items()}

    def _damping(self, tool: Tool) -> float:
        return _SATURATION * (1 - _LENGTH_BIAS + _LENGTH_BIAS * self._lengths[tool] / self._mean_length)
