"""Warns about a writer and a reader that look like storage which the policy has not declared.

Names only suggest such a pair. It is reported if a label could be lost between the two: the writer may be given data
with that label, and nothing that the reader returns is declared to have it.
"""

from collections.abc import Iterator

from bactrian.grammar.diagnostics import Diagnostic
from bactrian.interpreter.forecast.estimates import Estimate
from bactrian.interpreter.labels import CLEAN, Label
from bactrian.policies.binding import Binding
from bactrian.policies.rulebook import Rulebook
from bactrian.policies.signatures import kinds
from bactrian.policies.storage import Storage, words
from bactrian.policies.values import quote

WRITES = {"write", "save", "store", "put", "append", "insert", "upsert", "set", "create", "add", "edit", "remember"}
READS = {"read", "load", "get", "retrieve", "open", "search", "list", "recall"}
_VERBS = {("remember", "recall"), ("save", "load"), ("store", "retrieve")}
"""Pairs that need no noun."""
_STORES = {"file", "note", "memory", "memories", "document", "doc", "record", "row", "table", "query", "sql", "key"}
_STORES |= {"value", "cache", "blob", "object", "entry", "entries", "fact", "data"}


def undeclared_storage(binding: Binding) -> Iterator[Diagnostic]:
    rulebook, storage = Rulebook(binding), Storage(binding)
    tools = [name for name in binding.tools if name not in binding.built_in]
    granted = {name: bound for name in tools for bound in binding.rules[name] if bound.grants or bound.offers_ask}
    for writer in filter(rulebook.has_effects, granted):
        declared = storage.readers if writer in storage.writers else ()
        readers = [name for name in granted if name not in declared and look_alike(writer, name)]
        losses = {reader: loss for reader in readers if (loss := _loss(binding, rulebook, writer, reader))}
        if losses:
            reader, loss = next(iter(losses.items()))
            message = f"`{writer}` and `{reader}` look like storage, so {loss} in a later run"
            help = f"declare it: `storage NAME: {quote(writer)} -> {', '.join(map(quote, losses))}`"
            yield granted[writer].written.span.diagnostic(message, help, "warning")


def look_alike(writer: str, reader: str) -> bool:
    first, second = set(words(writer)), set(words(reader))
    if any(writes in first and reads in second for writes, reads in _VERBS) and (first & second or len(second) == 1):
        return True
    shared = {word.removesuffix("s") for word in first} & {word.removesuffix("s") for word in second}
    return bool(first & WRITES and second & READS and shared & {noun.removesuffix("s") for noun in _STORES})


def _loss(binding: Binding, rulebook: Rulebook, writer: str, reader: str) -> str | None:
    sources = [part.strictest for name, part in binding.parts.items() if name not in binding.built_in]
    returned = binding.parts[reader].strictest
    tags = sorted({tag for label in sources for tag in label.tags})
    risks = {f"data may lose its tag `{tag}`": Label(tags=frozenset({tag})) for tag in tags}
    if returned.public and not all(label.public for label in sources):
        risks["private data may come back public"] = Label(readers=frozenset())
    if returned.trusted and not all(label.trusted for label in sources):
        risks["untrusted data may come back trusted"] = Label(frozenset({writer}))
    lost = (loss for loss, label in risks.items() if not returned.covers(label))
    return next((loss for loss in lost if _may_be_given(binding, rulebook, writer, risks[loss])), None)


def _may_be_given(binding: Binding, rulebook: Rulebook, writer: str, label: Label) -> bool:
    parameters, clean = binding.tools[writer].parameters, Estimate(CLEAN, CLEAN)
    for name in [name for name, parameter in parameters.items() if kinds(parameter.annotation) - {"boolean"}]:
        arguments = dict.fromkeys(parameters, clean) | {name: Estimate(label, label)}
        if any("allow" in rulebook.foresee(writer, arguments, clean, role=role) for role in (None, *binding.roles)):
            return True
    return False
