"""Runs to report on. Every model reply is scripted."""

from html.parser import HTMLParser

from bactrian import Agent, Policy, Vouch
from bactrian.journal.journal import Journal
from bactrian.journal.stores import open_store
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine

POLICY = """
source inbox: untrusted, public, independent
source inbox[*]: untrusted, readers(.sender), author(.sender), tag "mail"
source lookup: trusted, public, independent
read inbox, lookup, broken
allow send when trusted(to)
allow pay when trusted(to) else ask
allow note, delegate
"""


class Desk:
    def __init__(self, folder, text="hello"):
        self.url, self.text = f"sqlite:///{folder}/runs.db", text

    def agent(self, **options):
        def inbox() -> list[dict[str, str]]:
            return [{"sender": self.text[:300], "body": self.text, self.text[:300]: "key"}]

        def lookup(name: str) -> str:
            return name.upper()

        def broken() -> str:
            raise ValueError(self.text)

        def send(to: str, body: str = "") -> None: ...

        def pay(to: str) -> None: ...

        def note(text: str) -> None: ...

        options.setdefault("quarantine", ScriptedQuarantine(lambda text, schema: self.text[:300]))
        tools = [inbox, lookup, broken, send, pay, note]
        return Agent(tools=tools, policy=Policy.parse(POLICY), store=self.url, preflight=False, **options)

    def journal(self, run):
        return Journal.read(open_store(self.url), run.id)

    def execute(self, plan, **options):
        return self.journal(self.agent(**options).execute(plan))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.pieces = [], []
        self.feed(html)
        self.text = "".join(self.pieces)

    def handle_starttag(self, name, attributes):
        self.elements.append((name, dict(attributes)))

    def handle_data(self, data):
        self.pieces.append(data)

    @property
    def arrows(self):
        return [piece for piece in self.pieces if piece.startswith(("trusted: ", "untrusted: "))]

    def attribute(self, name):
        return [attributes[name] for _, attributes in self.elements if name in attributes]


def hostile_text(origin):
    return (
        f"</pre></title></style></svg>\"'><script>window.hit=1</script><img src={origin}/i onerror=window.hit=1>"
        f"<meta http-equiv=refresh content=0;url={origin}/m><link rel=stylesheet href={origin}/s><!--"
        "\u202e\x1b[2J\x00\u200b&lt;"
    )


def everywhere(folder, text):
    """A run with `text` as its request, user, plan, keys, values, errors, author, sub-plan, approval and output."""
    desk = Desk(folder, text)
    planner = ScriptedPlanner(
        f"mail = inbox()[0]\nto = extract({text!r}, mail['body'])\nprint(mail)\npay(to)\n"
        "note(mail[mail['sender']])\ndelegate(mail['body'], tools=[note])\nbroken()",
        f"note({text!r})",
        "send(inbox()[0]['sender'] + '!')",
        "raise ValueError(inbox()[0]['body'])",
    )
    planner.name = text
    agent = desk.agent(planner=planner, approver=lambda request: Vouch(request.arguments["to"]))
    return desk.journal(agent.run(text, user=text))
