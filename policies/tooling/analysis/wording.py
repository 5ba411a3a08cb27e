"""Conditions and readers as plain tuples, so that those of two policies can be compared.

A form has no `let`, no spacing and no order within a set. Equal forms mean the same. Unequal ones may too.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from bactrian.grammar import policy_nodes as nodes
from bactrian.policies.definitions import Definitions
from bactrian.policies.matchers import MATCHERS

Form = tuple[Any, ...]
_MIRRORED = {">": "<", ">=": "<="}


def form_of(node: nodes.Node, known: Definitions, tool: str, names: Mapping[str, Form] | None = None) -> Form:
    bound = names or {}

    def form(inner: nodes.Node) -> Form:
        return form_of(inner, known, tool, bound)

    match node:
        case nodes.Constant():
            return "constant", node.value
        case nodes.Name(name=name) if name in bound:
            return bound[name]
        case nodes.Name(name=name) if name in known.lets and name not in known.tools[tool].parameters:
            return form_of(known.lets[name].body, known, tool)
        case nodes.Name():
            return "name", node.name
        case nodes.ListOf():
            return "list", *map(form, node.members)
        case nodes.Path():
            return "path", node.base and form(node.base), node.steps
        case nodes.Not():
            return "not", form(node.operand)
        case nodes.Logic():
            return node.operator, *map(form, node.operands)
        case nodes.Quantifier():
            variable = ("variable", repr(sorted(bound.values(), key=repr)))
            body = form_of(node.body, known, tool, {**bound, node.variable.name: variable})
            return node.function.name, variable, body, form(node.collection)
        case nodes.Compare(operator="in"):
            return "among", "in", form(node.left), _group(form(node.right))
        case nodes.Compare(operator=operator):
            sides = [form(node.left), form(node.right)]
            sides = (
                sorted(sides, key=repr) if operator in ("==", "!=") else sides[:: -1 if operator in _MIRRORED else 1]
            )
            return _MIRRORED.get(operator, operator), *sides
        case nodes.Apply(function=nodes.Name(name=name)):
            given, word, let = [*map(form, node.arguments)], known.word(node), known.lets.get(name)
            if word in (*MATCHERS, "matches"):
                return "among", word, given[0], frozenset().union(*map(_group, given[1:]))
            if let and not word and (let.parameters or name not in known.facts):
                parameters = (one.name for one in let.parameters)
                return form_of(let.body, known, tool, dict(zip(parameters, given, strict=True)))
            return "word" if word else "fact", name, *given
    return "text", node.span.text


def members(form: Form) -> frozenset[Form]:
    return frozenset().union(*map(members, form[1:])) if form[0] == "list" else frozenset({form})


def _group(form: Form) -> frozenset[Form]:
    """A `none` drops out of a list, but leaves the condition in doubt where it stands alone."""
    return members(form) if form[0] in ("list", "constant") else frozenset({("alone", form)})


def implies(first: Form, second: Form) -> bool:
    """Whether the second comes out at least as true as the first, where doubt lies between false and true."""
    match first, second:
        case _ if first == second:
            return True
        case ("not", one), ("not", other):
            return implies(other, one)
        case ("among", word, subject, few), ("among", same_word, same_subject, many):
            is_written_out = all(one[0] == "constant" for one in few ^ many)
            return (
                (word, subject) == (same_word, same_subject)
                and is_written_out
                and all(
                    one in many or (word == "under" and any(_lies_under(one, other) for other in many)) for one in few
                )
            )
        case ("<" | "<=" as operator, low, high), (same_operator, lower, higher) if operator == same_operator:
            return _at_most(lower, low) and _at_most(high, higher)
    # Only leading operands count: one that fails puts all that follow it in doubt.
    ones, others = (form[1:] if form[0] in ("and", "or") else (form,) for form in (first, second))
    joined = {form[0] for form in (first, second)} & {"and", "or"}
    fits = len(ones) >= len(others) if joined == {"and"} else joined == {"or"} and len(ones) <= len(others)
    return fits and all(one == other for one, other in zip(ones, others, strict=False))


def constants(form: Any) -> Iterator[str | float]:
    if isinstance(form, tuple) and form[:1] == ("constant",) and len(form) == 2:
        yield form[1]
    elif isinstance(form, tuple | frozenset):
        for part in form:
            yield from constants(part)


def _lies_under(path: Form, folder: Form) -> bool:
    return path[0] == folder[0] == "constant" and str(path[1]).startswith(folder[1].rstrip("/") + "/")


def _at_most(first: Form, second: Form) -> bool:
    are_numbers = all(form[0] == "constant" and not isinstance(form[1], str) for form in (first, second))
    return first == second or (are_numbers and first[1] <= second[1])
