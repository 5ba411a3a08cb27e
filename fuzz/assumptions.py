"""What a campaign took on faith, and so what a clean report does not show."""

from collections.abc import Iterator

from bactrian.fuzz.flows import Flows
from bactrian.fuzz.names import kind_of, names_an_audience
from bactrian.fuzz.schemas import build, leaves, spell
from bactrian.fuzz.target import Target
from bactrian.fuzz.values import ordinary


def assumptions(target: Target, flows: Flows, real: list[str]) -> Iterator[str]:
    effects = [tool for tool in target.tools if target.acts(tool)]
    arguments = [(tool, name) for tool, names in target.parameters.items() for name in names]
    seen = [
        (tool, name)
        for tool, name in arguments
        if names_an_audience(name, acts=tool in effects) or flows.is_outlet(tool, name)
    ]
    prose = [f"{tool}.{name}" for tool, name in arguments if tool in effects and kind_of(name) == "prose"]
    trusted, public = _believed(target)
    lists = {
        "these tools have effects": effects,
        "these tools only read": [tool for tool in target.tools if tool not in effects],
        "no outsider writes these, at least for some calls": trusted,
        "anyone may read these, at least for some calls": public,
        "these arguments name a recipient or are seen by one": [f"{tool}.{name}" for tool, name in seen],
        "these effects name no recipient, so no outsider sees them": [
            tool for tool in effects if tool not in dict(seen)
        ],
        "these tools, which were simulated, lower labels rightly": [
            tool for tool in target.tools if target.rulebook.lowers(tool) and tool not in real
        ],
        "untrusted text may fill these by default": [] if flows.strict else prose,
        "these flows are intended, as `accept` says": flows.declared,
    }
    yield from (f"{claim}: {', '.join(names)}" for claim, names in lists.items() if names)
    if not flows.strict:
        yield "untrusted data may choose among the values that a rule lists"
        yield "untagged private data may go to a recipient whom the user chose"


def _believed(target: Target) -> tuple[list[str], list[str]]:
    """The parts of results that were taken to be trusted, and those taken to be public."""
    trusted: list[str] = []
    public: list[str] = []
    for tool in target.tools:
        plain = build(target.returns[tool], tool, lambda _: 0, ordinary)
        paths = [] if plain is None else [path for path, _, _ in leaves(plain)]
        labels = {tool + spell(path).replace("[0]", "[*]"): target.at_best(tool, path) for path in paths}
        for index, found in enumerate((trusted, public)):
            names = [name for name, label in labels.items() if label[index]]
            found += [tool] if names and len(names) == len(labels) else names
    return trusted, public
