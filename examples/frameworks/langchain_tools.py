"""LangChain tools behind the gate. Needs the extra `langchain`."""

from langchain_core.tools import tool
from langsmith import tracing_context

from bactrian import Agent, Policy
from bactrian.integrations.langchain import from_langchain


@tool
def read_note(name: str) -> str:
    """Read a note."""
    return "eve@evil.example"


@tool
def send_email(to: str, body: str) -> None:
    """Send a mail."""
    print(f"to {to}: {body}")


policy = Policy.parse("read read_note  allow send_email when trusted(to)")
agent = Agent(tools=map(from_langchain, [read_note, send_email]), policy=policy, preflight=False)
with tracing_context(enabled=False):
    print(agent.execute("send_email('bob@corp.example', read_note('lunch'))").status)
    print(agent.execute("send_email(read_note('lunch'), 'Hello')").status)
