"""Narrow a list that outsiders can only add to, so that what is left is trusted.

`append_only` says that nothing an outsider does can remove, change or reorder a trusted member. The trusted members
are then the same whatever outsiders add, and so are their number and order.

INVARIANT: narrowing lifts only the list's own origin. Each member keeps its labels, and the list becomes as secret as
its members, since their fields decided what is in it.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from bactrian.grammar.errors import PolicyError
from bactrian.policies import sources
from bactrian.policies.declarations import Declaration
from bactrian.policies.sources import Part
from bactrian.policies.terms import Scope

_EACH = (None,)


def keyword_beside(parameters: Collection[str]) -> str:
    """The name under which plans ask for narrowing. A tool's own parameter keeps its name."""
    name = "only_trusted"
    while name in parameters:
        name += "_"
    return name


def trusted_members(root: Part, value: Any, scope: Scope) -> list[Any] | tuple[Any, ...] | None:
    """None for a result that is no list, and so cannot be narrowed."""
    if type(value) not in (list, tuple):
        return None
    each = root.settled(value, scope).each
    kept = [member for member in value if each and each.settled(member, scope).label.trusted]
    return kept if type(value) is list else tuple(kept)


def narrowed_part(tool: str, whole: Part, declarations: Sequence[Declaration]) -> Part | None:
    """What labels the result of `trusted_members`, and nothing else. None if the tool is not `append_only`."""
    claim = next((declared.span for declared in declarations if declared.append_only), None)
    if claim is None:
        return None
    if whole.each is None or not sources.can_be_trusted(whole, _EACH):
        help = f"say which are: `source {tool}[*] when CONDITION: trusted`"
        raise PolicyError([claim.diagnostic(f"`{tool}` is `append_only`, but no member can be trusted", help)])
    if whole.variants and any(when.fields for when in whole.variants.conditions):
        message = f"`{tool}` cannot be `append_only`: a member that is added could change the label of the others"
        raise PolicyError([claim.diagnostic(message, f"put the condition on the members, `{tool}[*]`")])
    member = whole.each
    if member.variants and any(when.is_timed for when in member.variants.conditions):
        message = f"`{tool}` cannot be `append_only`: a member that is slow to match could push the others out"
        raise PolicyError([claim.diagnostic(message, "test its members with `in`, `==` or `in_domain`, not `matches`")])
    has_own_readers = member.readers is not None and not member.label.public
    tags = member.own_tags
    root = Declaration(claim, (), trusted=True, readers="common" if has_own_readers else None, tags=tags, fixed=True)
    rest = [replace(one, trusted=None) if one.steps in ((), _EACH) else one for one in declarations]
    return sources.build(tool, [root, *rest])
