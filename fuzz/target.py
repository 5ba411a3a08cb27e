"""The tools and the policy under test, and what is really so about their data."""

import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import count
from typing import Annotated, Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic.fields import FieldInfo

from bactrian.fuzz.cases import INPUT_SOURCE, FuzzError, Result
from bactrian.fuzz.markers import MARKER
from bactrian.fuzz.names import sounds_like_an_effect
from bactrian.fuzz.schemas import Path, Schema, build, field_name, leaves, parts, replaced, schema_of
from bactrian.fuzz.values import Author, pick
from bactrian.fuzz.vocabulary import Vocabulary
from bactrian.grammar.diagnostics import suggest
from bactrian.policies import History, Policy
from bactrian.policies.context import RunContext
from bactrian.policies.labelling import Declared
from bactrian.policies.signatures import Misfit, follow
from bactrian.tools.registry import Toolbox
from bactrian.tools.tool import Tool

_STEP = re.compile(r"\[\*\]|\.(\w+)")
_PATH = re.compile(rf"(?P<tool>.+?)(?P<steps>(?:{_STEP.pattern})*)")
_SERIALS_PER_RESULT = 100
_Pattern = tuple[str, tuple[str | None, ...]]


class Target:
    def __init__(
        self,
        tools: Iterable[object],
        policy: Policy,
        *,
        untrusted: Iterable[str] = (),
        private: Iterable[str] = (),
        samples: Mapping[str, Sequence[Any]] | None = None,
        context: RunContext[Any] | None = None,
    ) -> None:
        if not isinstance(policy, Policy):
            raise TypeError("`policy` must be a `Policy`; make one with `Policy.load(path)` or `Policy.parse(text)`")
        toolbox = Toolbox(tools, policy)
        self.policy = policy
        self.context = context or RunContext()
        self.rulebook = toolbox.rulebook
        self.tools = {tool.name: tool for tool in toolbox.tools.values()}
        if not self.tools:
            raise FuzzError("there are no tools to fuzz")
        self.vocabulary = Vocabulary(policy, self.tools.values(), context)
        self.returns = {name: schema_of(tool.returns) for name, tool in self.tools.items()}
        self.returns[INPUT_SOURCE] = schema_of(str)
        self.parameters = {name: _parameter_schemas(tool) for name, tool in self.tools.items()}
        self.samples = samples or {}
        self._adapters = {name: _adapter(tool.returns) for name, tool in self.tools.items()}
        self._untrusted = [pattern for text in untrusted for pattern in self._patterns(text, "untrusted")]
        self._private = [pattern for text in private for pattern in self._patterns(text, "private")]
        for name, values in self.samples.items():
            self.matching(name, "recorded")
            for value in values:
                try:
                    self.as_returned(name, value)
                except ValueError as error:
                    raise FuzzError(f"a recorded result of `{name}` does not fit its type: {error}") from None

    def matching(self, pattern: str, option: str) -> list[str]:
        names = [name for name in self.tools if fnmatchcase(name, pattern)]
        if not names:
            hint = suggest(pattern, self.tools) or f"the tools are: {', '.join(self.tools)}"
            raise FuzzError(f"`{option}` names `{pattern}`, which is no tool; {hint}")
        return names

    def acts(self, tool: str) -> bool:
        """Whether a tool has effects. A policy can be wrong to call it a read."""
        return self.rulebook.has_effects(tool) or self.returns[tool] == {"type": "null"} or sounds_like_an_effect(tool)

    def is_untrusted(self, result: Result, path: Path, user: str | None) -> bool:
        """Judged by the honest value: a part that an attacker has made to look trusted is still theirs."""
        found = self._declared(result, result.honest, path, user)
        return _covers(self._untrusted, result.tool, path) or not found.trusted

    def _declared(self, result: Result, value: Any, path: Path, user: str | None) -> Declared:
        if result.tool == INPUT_SOURCE:
            return Declared(False, frozenset(), frozenset())
        history = History(user=user, context=lambda: self.context)
        return self.rulebook.declared(result.tool, path, value, arguments=result.arguments, history=history)

    def declared(self, result: Result, path: Path, user: str | None) -> Declared:
        found = self._declared(result, result.value, path, user)
        return Declared(found.trusted, frozenset(), found.tags) if _covers(self._private, result.tool, path) else found

    def at_best(self, tool: str, path: Path) -> tuple[bool, bool]:
        """Whether some call can give this part of a result as trusted, and whether as public."""
        steps = [key if isinstance(key, str) else None for key in path]
        return (
            self.rulebook.result_bounds(tool, steps).least.trusted and not _covers(self._untrusted, tool, path),
            self.rulebook.can_be_public(tool, steps) and not _covers(self._private, tool, path),
        )

    def as_returned(self, tool: str, value: Any) -> Any:
        """JSON as a value of the tool's own type. Raises `ValueError` if it is none."""
        adapter = self._adapters.get(tool)
        return adapter.validate_python(value, strict=False, by_name=True) if adapter else value

    def draw_honest(self, author: Author, tool: str, number: int) -> Any:
        """A recorded result, or else one made from the tool's type. `number` keeps its markers apart from others'."""
        if recorded := self.samples.get(tool):
            return pick(author.choose, recorded)
        serials = count(1 + number * _SERIALS_PER_RESULT)
        return build(
            self.returns[tool],
            tool if self.returns[tool].get("type") == "array" else "text",
            author.choose,
            lambda schema, name: author.honest(schema, name, next(serials)),
            author.words.keys,
        )

    def plant(self, author: Author, result: Result, user: str | None) -> Any:
        """Rewrite some of the untrusted parts of a result, and no other. What the type refuses is left as it was."""
        tool, honest, value = result.tool, result.honest, result.honest
        changes: list[tuple[Path, Any]] = []
        for path, _, schema in leaves(honest, self.returns[tool]):
            if schema["type"] != "null" and self.is_untrusted(result, path, user) and author.choose(3) < 2:
                changes.append((path, author.hostile(schema, field_name(path, tool if path else "text"))))
        for path, part, schema in parts(honest, self.returns[tool]):
            has_free_keys = isinstance(part, dict) and part and isinstance(schema.get("additionalProperties"), dict)
            if has_free_keys and self.is_untrusted(result, path, user) and author.choose(2):
                changes.append(((*path, MARKER), next(iter(part.values()))))
        for path, part in changes:
            changed = replaced(value, path, part)
            value = changed if self.fits(tool, changed) else value
        return value

    def fits(self, tool: str, value: Any) -> bool:
        try:
            self.as_returned(tool, value)
        except Exception:
            return False
        return True

    def _patterns(self, text: str, option: str) -> list[_Pattern]:
        if text in self.tools or not (match := _PATH.fullmatch(text)):
            return [(name, ()) for name in self.matching(text, option)]
        steps = tuple(step or None for step in _STEP.findall(match["steps"]))
        names = self.matching(match["tool"], option)
        if len(names) == 1:
            try:
                follow(self.tools[names[0]].returns, steps)
            except Misfit as misfit:
                raise FuzzError(f"`{option}` names `{text}`: {'; '.join(filter(None, misfit.args))}") from None
        return [(name, steps) for name in names]


def _covers(patterns: Sequence[_Pattern], tool: str, path: Path) -> bool:
    return any(
        name == tool
        and len(steps) <= len(path)
        and all(step in (None, key) for step, key in zip(steps, path, strict=False))
        for name, steps in patterns
    )


def _adapter(annotation: Any) -> TypeAdapter[Any] | None:
    try:
        return TypeAdapter(annotation)
    except PydanticUserError:
        return None


def _parameter_schemas(tool: Tool) -> dict[str, Schema]:
    written, schemas = inspect.signature(tool.function).parameters, {}
    for name, parameter in tool.signature.parameters.items():
        # A `Field(...)` in the place of a default holds constraints.
        rules = written[name].default.metadata if isinstance(written[name].default, FieldInfo) else ()
        schemas[name] = schema_of(Annotated[parameter.annotation, *rules] if rules else parameter.annotation)
    return schemas
