"""A LangGraph node that interrupts for an approval. The planner is scripted. Needs the extra `langgraph`."""

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from langsmith import tracing_context

from bactrian import Agent, Policy
from bactrian.integrations.langgraph import as_node
from bactrian.testing import ScriptedPlanner


def read_note(name: str) -> str:
    return "bob@corp.example"


def send_email(to: str, body: str) -> None:
    print(f"to {to}: {body}")


agent = Agent(
    tools=[read_note, send_email],
    policy=Policy.parse("read read_note  allow send_email when trusted(to) else ask"),
    planner=ScriptedPlanner("send_email(read_note('guest'), 'Lunch is at noon.')\nprint('Sent.')"),
)
builder = StateGraph(MessagesState).add_node("bactrian", as_node(agent)).add_edge(START, "bactrian")
graph = builder.compile(checkpointer=InMemorySaver())
thread = {"configurable": {"thread_id": "lunch"}}

with tracing_context(enabled=False):
    state = graph.invoke({"messages": [("user", "Tell the guest in my note that lunch is at noon")]}, thread)
    request = state["__interrupt__"][0].value
    print(f"approve {request['tool']} to {request['arguments']['to']}?")
    state = graph.invoke(Command(resume={request["id"]: True}), thread)
print(state["messages"][-1].content)
