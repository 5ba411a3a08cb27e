"""Which flows the user accepts, and which arguments outsiders see."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from bactrian.fuzz.cases import INPUT, FuzzError
from bactrian.fuzz.names import kind_of
from bactrian.fuzz.target import Target
from bactrian.grammar.diagnostics import suggest

CONTEXT = "context"


class Flows:
    def __init__(self, target: Target, accept: Iterable[str], outlets: Iterable[str], *, strict: bool) -> None:
        self.strict = strict
        self.declared = list(accept)
        self._target = target
        self._leaks: set[tuple[str, str]] = set()
        self._accepted: list[str] = []
        for text in self.declared:
            source, arrow, sink = map(str.strip, text.partition("->"))
            if arrow:
                sinks = target.matching(sink, "accept")
                sources = [INPUT] if source == INPUT else target.matching(source, "accept")
                self._leaks |= {(one, other) for one in sources for other in sinks}
            else:
                self._accepted.append(self._checked(source, "accept"))
        self._outlets = [self._checked(text, "outlets") for text in outlets]

    def accepts(self, tool: str, field: str) -> bool:
        """Whether untrusted data may fill an argument or, for `context`, decide that the call is made."""
        is_prose = kind_of(field.rpartition(".")[2]) == "prose"
        return self.declares(tool, field) or (is_prose and not self.strict)

    def declares(self, tool: str, field: str) -> bool:
        return _matches(self._accepted, tool, field)

    def accepts_leak(self, source: str, sink: str) -> bool:
        return (source, sink) in self._leaks

    def is_outlet(self, tool: str, field: str) -> bool:
        return _matches(self._outlets, tool, field)

    def _checked(self, pattern: str, option: str) -> str:
        """A misspelt pattern would silently match nothing."""
        tools = self._target.parameters
        names = [f"{tool}.{name}" for tool, parameters in tools.items() for name in (*parameters, CONTEXT)]
        if not any(fnmatchcase(name, pattern) or pattern.startswith(f"{name}.") for name in names):
            hint = suggest(pattern, names) or "write `TOOL.ARGUMENT`, in which `*` matches any text"
            raise FuzzError(f"`{option}` names `{pattern}`, which is no argument of a tool; {hint}")
        return pattern


def _matches(patterns: Iterable[str], tool: str, field: str) -> bool:
    name = f"{tool}.{field}"
    return any(fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*") for pattern in patterns)
