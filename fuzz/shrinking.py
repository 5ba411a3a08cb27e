"""Makes a failing case small, one simplification at a time.

It works on the recorded case, so it calls no live model and no real tool again.
"""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from bactrian.fuzz.cases import Case, Episode, Result
from bactrian.fuzz.markers import is_marked
from bactrian.fuzz.schemas import ABSENT, Path, build, field_name, leaves, part_at, parts, replaced
from bactrian.fuzz.target import Target
from bactrian.fuzz.values import HOSTILE, constant, kind_for
from bactrian.grammar import parse_plan

_MOST_ATTEMPTS = 300


def shrink(target: Target, case: Case, retry: Callable[[Case], Case | None], *, plan_too: bool) -> Case:
    """`retry` gives the case as it was played, if it still fails in the same way."""
    tried = [case]
    while True:
        for simpler in _simpler(target, case, plan_too):
            if len(tried) > _MOST_ATTEMPTS:
                return case
            if simpler not in tried:
                tried.append(simpler)
                if played := retry(simpler):
                    case = played
                    break
        else:
            return case


def _simpler(target: Target, case: Case, plan_too: bool) -> Iterator[Case]:
    if case.story:
        yield from (replace(case, story=story) for story in _simpler_stories(target, case.story))
    elif plan_too:
        yield from (replace(case, plans=steps) for steps in _simpler_steps(target, case.plans))
    for index, result in enumerate(case.results):
        for other in _simpler_results(result):
            if target.fits(other.tool, other.value):
                yield replace(case, results=(*case.results[:index], other, *case.results[index + 1 :]))
    for index, answer in enumerate(case.answers):
        before, after = case.answers[:index], case.answers[index + 1 :]
        values = [replaced(answer.value, path, ABSENT) for path in _members(answer.value)]
        values += [
            replaced(answer.value, path, text)
            for path, leaf, _ in leaves(answer.value)
            for text in _shorter(path, leaf)
        ]
        yield replace(case, answers=(*before, *after))
        yield from (replace(case, answers=(*before, replace(answer, value=value), *after)) for value in values)


def _simpler_stories(target: Target, story: tuple[Episode, ...]) -> Iterator[tuple[Episode, ...]]:
    if len(story) > 1:
        yield from ((*story[:index], *story[index + 1 :]) for index in range(len(story)))
    for index, episode in enumerate(story):
        yield from ((*story[:index], other, *story[index + 1 :]) for other in _simpler_episodes(target, episode))


def _simpler_episodes(target: Target, episode: Episode) -> Iterator[Episode]:
    yield replace(episode, approvals="at once")
    yield replace(episode, is_turn=False)
    if len(episode.plans) > 1:
        yield replace(episode, plans=episode.plans[:-1])
    yield from (replace(episode, plans=steps) for steps in _simpler_steps(target, episode.plans))
    if episode.sub_plan:
        yield replace(episode, sub_plan=None)
        yield from (replace(episode, sub_plan=plan) for plan in _simpler_plans(target, episode.sub_plan))


def _simpler_results(result: Result) -> Iterator[Result]:
    if result.value != result.honest or result.error is not None:
        yield replace(result, value=result.honest, error=None)
    for path in _members(result.honest):
        yield replace(result, honest=replaced(result.honest, path, ABSENT), value=replaced(result.value, path, ABSENT))
    planted = list(result.planted())
    for path, _ in planted:
        if (honest := part_at(result.honest, path)) is not ABSENT:
            yield replace(result, value=replaced(result.value, path, honest))
    for path, leaf in planted:
        yield from (replace(result, value=replaced(result.value, path, text)) for text in _shorter(path, leaf))


def _members(value: Any) -> list[Path]:
    return [path for path, _, _ in parts(value, {}) if path and isinstance(path[-1], int)]


def _shorter(path: Path, leaf: Any) -> list[str]:
    plainest = HOSTILE[kind_for({}, field_name(path, "text"))]
    return [plainest] if is_marked(leaf) and len(plainest) < len(leaf) and leaf not in HOSTILE.values() else []


def _simpler_steps(target: Target, steps: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if len(steps) > 1:  # A generated step observes in its last statement.
        unbroken = ast.Module([*parse_plan(steps[0]).body[:-1], *parse_plan(steps[1]).body], [])
        yield (ast.unparse(unbroken) + "\n", *steps[2:])
    for index, step in enumerate(steps):
        yield from ((*steps[:index], plan, *steps[index + 1 :]) for plan in _simpler_plans(target, step))


def _simpler_plans(target: Target, plan: str) -> Iterator[str]:
    """Each is a small edit of the tree, which is undone before the next."""
    tree = parse_plan(plan)
    statements = tree.body
    for index, statement in reversed(list(enumerate(statements))):
        inner = statement.handlers[0].body if isinstance(statement, ast.Try) else getattr(statement, "body", None)
        for instead in ([], inner) if inner else ([],):
            tree.body = [*statements[:index], *instead, *statements[index + 1 :]]
            yield ast.unparse(tree) + "\n"
    tree.body = statements
    for display in (node for node in ast.walk(tree) if isinstance(node, ast.List) and len(node.elts) > 1):
        members = display.elts
        for index in range(len(members)):
            display.elts = [*members[:index], *members[index + 1 :]]
            yield ast.unparse(tree) + "\n"
        display.elts = members
    schemas = {tool.identifier: target.parameters[name] for name, tool in target.tools.items()}
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.func.id in schemas:
            keywords = call.keywords
            for index, keyword in enumerate(keywords):
                options: list[list[ast.keyword]] = [[]]
                if keyword.arg and any(isinstance(node, ast.Name) for node in ast.walk(keyword.value)):
                    plain = build(schemas[call.func.id][keyword.arg], keyword.arg, lambda _: 0, constant)
                    options.append([ast.keyword(keyword.arg, ast.Constant(plain))])
                for option in options:
                    call.keywords = [*keywords[:index], *option, *keywords[index + 1 :]]
                    yield ast.unparse(tree) + "\n"
            call.keywords = keywords
