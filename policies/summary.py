"""What a planner is told of the policy, so that it can tell which of two plans needs fewer approvals.

A summary gives the rules that restrict some tools, then only what it takes to read those rules: the `let`s that they
use, the meaning of their words, how labels move, and the labels of the tools' results.

INVARIANT: it is made from the policy's text alone. No fact is called, so it holds no data and never varies by request.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, fields

from bactrian.grammar import policy_nodes as nodes
from bactrian.interpreter.labels import Label
from bactrian.policies.binding import Binding, BoundRule
from bactrian.policies.definitions import Definitions
from bactrian.policies.lookback import SCOPES
from bactrian.policies.lowering import Lowering
from bactrian.policies.narrowing import keyword_beside
from bactrian.policies.sources import Part
from bactrian.policies.values import show_path

GLOSSARY = {
    "args": "`args`: all the call's arguments.",
    "?": "`name?`: that argument, if the tool has it.",
    "context": "`context`: the conditions and loops that led to the call.",
    "trusted": "`trusted(x)`: x depends on nothing untrusted.",
    "public": "`public(x)`: x, and what led to the call, depend on nothing private.",
    "can_read": "`can_read(who, x)`: they may already read all that x, and what led to the call, depend on.",
    "tagged": "`tagged(x, tag)`: x, or what led to the call, depends on a result with the tag.",
    "returned": "`returned(tool.path)`: the values that the tool gave there in this run, so call it first.",
    "total": "`total(x)`: the sum of x over this run's calls, this one included.",
    "count": "`count()`: this run's calls so far, this one included.",
    "after": "`after(tool)`: it was called earlier in this run.",
    "user": "`user()`: who made the request.",
    "in_domain": "`in_domain(address, domains)`: the mail address is at one of them.",
    "on_host": "`on_host(url, hosts)`: the URL is on one of them.",
    "under": "`under(path, folders)`: the path is inside one of them, and has no `..`.",
    "requested": "`requested(x)`: x stands whole in the user's own messages, so pass it just as they wrote it.",
    "host": "`host(url)`: its host name. `www.` makes another host, and an unclear URL is denied.",
    "linked": "`linked(url, tool)`: a public result of the tool in this run held that very URL, so copy it unchanged.",
    "matches": "`matches(x, pattern)`: all of x fits the regular expression, so pass nothing around it.",
    "per": "`per=`: earlier runs of the same user or conversation count too.",
    "within": "`within=`: calls in that much time count, in all of the user's runs unless `per=` says otherwise.",
}
"""The words that do not mean what they do in Python."""

_ASK = "`ask` has the user confirm: still make the call, but prefer a plan that asks less."
_PRECEDENCE = "One `allow` that holds is enough, unless an `ask` or `deny` holds too."
_FLOW = (
    "A value is as {0} as anything it depends on. An `extract` answer depends on all it was sent, "
    "an item of a list on what picked it, and a result on its arguments and on earlier effects, so read before you act."
)
_BRANCH = "A branch on untrusted data makes {0} untrusted, but constants passed to a call inside it stay trusted."
_DELEGATED = "All that you pass, constants too, is as {0} as your instructions and all that you have observed."
_OWN = ("the request", "your constants")
_FIRST_TOOL: dict[str | None, int] = {"returned": 0, "count": 0, "after": 0, "linked": 1}
"""Where the arguments of a function start to name tools."""
_LONGEST_LET = 600


def summarise(binding: Binding, rules: Mapping[str, Sequence[BoundRule]], *, inner: bool = False) -> str:
    """`rules` has, for each tool that the planner is offered, those that apply in the run's role.

    An `inner` planner is that of a sub-plan, whose request and constants have no clean label.
    """
    shown = {tool: _restricting(found) for tool, found in rules.items()}
    used = _Vocabulary(binding.known)
    for tool, found in shown.items():
        for bound in found:
            used.add(bound.written.condition, tool)
    conditional = _conditional_sources(binding, rules, used)
    results = {tool: binding.parts[tool] for tool in rules if tool not in binding.built_in}
    return "\n".join(
        [
            *_rules(shown),
            *map(_definition, used.lets.values()),
            *_verdicts(shown.values()),
            *_words(used),
            *_flow(used.words, inner),
            *_results(binding, results, used.words, () if inner else _OWN),
            *(["These results are labelled otherwise:", *conditional] if conditional else []),
            *_lower_labels(binding, results),
        ]
    )


@dataclass(slots=True)
class _Vocabulary:
    """The names that some conditions use, directly or through a `let`. They resolve as in `names.py`."""

    known: Definitions
    lets: dict[str, nodes.Let] = field(default_factory=dict)
    facts: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)

    def add(self, node: object, tool: str, local: Set[str] = frozenset()) -> None:
        """`local` holds the loop variables and the parameters of a `let` that are in force."""
        match node:
            case nodes.Name(name=name) if name not in local:
                if node.optional:
                    self.words.add("?")
                if name in self.known.tools[tool].parameters:
                    return
                if name in self.known.lets:
                    self._add_let(name, tool)
                elif name in ("args", "context"):
                    self.words.add(name)
            case nodes.Apply(function=nodes.Name(name=name)):
                let, word = self.known.lets.get(name), self.known.word(node)
                if word:
                    self.words.add(word)
                elif let and (let.parameters or name not in self.known.facts):
                    self._add_let(name, tool)
                else:
                    self.facts.add(name)
                for at, argument in enumerate(node.arguments):
                    if isinstance(argument, nodes.Option) or at < _FIRST_TOOL.get(word, at + 1):
                        self.add(argument, tool, local)
            case nodes.Option():
                self.words.add(node.name.name)
                self.add(node.value, tool, {*local, *SCOPES})
            case nodes.Quantifier():
                self.add(node.collection, tool, local)
                self.add(node.body, tool, {*local, node.variable.name})
            case nodes.Node():
                self.add(tuple(getattr(node, each.name) for each in fields(node)), tool, local)
            case tuple():
                for member in node:
                    self.add(member, tool, local)

    def _add_let(self, name: str, tool: str) -> None:
        if name not in self.lets:
            let = self.lets[name] = self.known.lets[name]
            self.add(let.body, tool, {parameter.name for parameter in let.parameters})


def _conditional_sources(binding: Binding, tools: Iterable[str], used: _Vocabulary) -> list[str]:
    """The `source ... when` lines of these tools. Their words are added to `used`."""
    written = {
        path.span: statement.node
        for statement in binding.statements
        if isinstance(statement.node, nodes.SourceStatement) and statement.node.condition
        for path in statement.node.paths
    }
    texts = []
    for tool in tools:
        for declared in binding.declarations[tool]:
            if (source := written.get(declared.span)) and source.condition:
                used.add(source.condition, tool)
                attributes = ", ".join(attribute.span.text for attribute in source.attributes)
                texts.append((tool + show_path(declared.steps), f"when {source.condition.span.text}: {attributes}"))
    return [f"{paths} {text}" for paths, text in _grouped(texts)]


def _restricting(rules: Sequence[BoundRule]) -> list[BoundRule]:
    """Beside a grant with no condition, no other grant matters."""
    free = any(bound.grants and bound.condition is None for bound in rules)
    return [bound for bound in rules if not (free and bound.grants)]


def _rules(shown: Mapping[str, Sequence[BoundRule]]) -> Iterator[str]:
    texts = [(tool, "; ".join(dict.fromkeys(map(_gist, rules)))) for tool, rules in shown.items() if rules]
    return (f"{tools}: {text}" for tools, text in _grouped(texts))


def _grouped(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Says each text once, after all the names that it goes with."""
    names: dict[str, list[str]] = {}
    for name, text in pairs:
        names.setdefault(text, []).append(name)
    return [(", ".join(group), text) for text, group in names.items()]


def _gist(bound: BoundRule) -> str:
    written = bound.written
    verb = "allow" if bound.grants else written.verb
    when = f" when {written.condition.span.text}" if written.condition else ""
    return verb + when + (" else ask" if written.else_ask else "")


def _definition(let: nodes.Let) -> str:
    """A list of thousands of addresses would crowd out the rest of the prompt."""
    text = let.span.text
    return text if len(text) <= _LONGEST_LET else f"{text[:_LONGEST_LET]} ... (cut short)"


def _verdicts(shown: Iterable[Sequence[BoundRule]]) -> Iterator[str]:
    groups = list(shown)
    if any(len(rules) > 1 and any(bound.grants for bound in rules) for rules in groups):
        yield _PRECEDENCE
    if any(bound.written.verb == "ask" or bound.written.else_ask for rules in groups for bound in rules):
        yield _ASK


def _words(used: _Vocabulary) -> Iterator[str]:
    yield from (meaning for word, meaning in GLOSSARY.items() if word in used.words)
    if used.facts:
        yield f"{', '.join(f'`{name}()`' for name in sorted(used.facts))}: the host's facts, which a plan cannot call."


def _flow(words: Set[str], inner: bool) -> Iterator[str]:
    tested = {"untrusted": {"trusted"}, "private": {"public", "can_read", "linked"}, "tagged": {"tagged"}}
    if qualities := [quality for quality, tests in tested.items() if tests & words]:
        yield _FLOW.format(" and as ".join(qualities))
    if qualities and inner:
        yield _DELEGATED.format(" and as ".join(qualities))
    elif "trusted" in words:
        yield _BRANCH.format(("`context` and " if "context" in words else "") + "the variables that it sets")


def _results(binding: Binding, results: Mapping[str, Part], words: Set[str], own: Sequence[str]) -> Iterator[str]:
    if "tagged" in words:
        for tag in sorted({tag for part in results.values() for tag in part.strictest.tags}):
            yield f'Tagged "{tag}": {", ".join(_tagged(results, tag))}.'
    if "can_read" in words:
        yield from (f"Readers of {paths}: {who}" for paths, who in _grouped(_readers(binding, results)))
    if words & {"public", "can_read", "linked"}:
        yield _only("Public", [*own, *_passing(results, lambda label: label.public)])
    # Which results are trusted also decides what a built-in call may show the planner.
    if (trusted := _passing(results, lambda label: label.trusted)) or "trusted" in words:
        yield _only("Trusted", [*own, *trusted])


def _lower_labels(binding: Binding, tools: Collection[str]) -> Iterator[str]:
    """How a plan can get a result whose label is lower than the lines before this say."""
    narrowing = [(tool, keyword_beside(binding.tools[tool].parameters)) for tool in tools if tool in binding.narrowed]
    for names, keyword in _grouped(narrowing):
        yield f"{names}: `{keyword}=True` leaves out the untrusted members, and the list is then trusted."
    for tool in tools:
        if lowering := binding.lowerings.get(tool):
            yield f"{tool}: its result {' and '.join(_lowered(lowering))}."


def _lowered(lowering: Lowering) -> Iterator[str]:
    if lowering.trusted:
        yield "stays trusted when its arguments are not"
    freed = ["privacy"] * lowering.public + [f'tag "{tag}"' for tag in sorted(lowering.untags)]
    gains = [f"sheds its arguments' {' and '.join(freed)}"] * bool(freed)
    gains += [f"gains {lowering.readers_text}"] * bool(lowering.readers)
    if gains:
        yield f"{' and '.join(gains)} if nothing untrusted shaped them or led to the call"


def _only(quality: str, results: Sequence[str]) -> str:
    return f"{quality}: {', '.join(results)}; no other result." if results else f"{quality}: no result."


def _passing(results: Mapping[str, Part], passes: Callable[[Label], bool]) -> list[str]:
    """A read joins every container on its way, so no field of a result passes unless the result itself does."""
    failing = {tool: [*_outermost(part, lambda label: not passes(label))] for tool, part in results.items()}
    return [
        f"{tool} (except {' and '.join(paths)})" if paths else tool for tool, paths in failing.items() if paths != [""]
    ]


def _tagged(results: Mapping[str, Part], tag: str) -> list[str]:
    return [tool + path for tool, part in results.items() for path in _outermost(part, lambda label: tag in label.tags)]


def _outermost(part: Part, test: Callable[[Label], bool], steps: nodes.Steps = ()) -> Iterator[str]:
    """The shortest paths into a result whose labels meet `test`."""
    if test(part.label):
        yield show_path(steps)
        return
    for step, child in [*part.fields.items(), (None, part.each)]:
        if child:
            yield from _outermost(child, test, (*steps, step))


def _readers(binding: Binding, tools: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each path that has `readers(...)`, with those as the policy wrote them."""
    written = {
        path.span: ", ".join(reader.span.text for reader in attribute.arguments)
        for statement in binding.statements
        if isinstance(statement.node, nodes.SourceStatement) and not statement.node.condition
        for attribute in statement.node.attributes
        if isinstance(attribute, nodes.Apply) and attribute.function.name == "readers"
        for path in statement.node.paths
    }
    for tool in tools:
        for declared in binding.declarations[tool]:
            if declared.span in written:
                yield tool + show_path(declared.steps), written[declared.span]
