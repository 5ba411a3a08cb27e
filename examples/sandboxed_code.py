"""Sums a stranger's invoice in the sandbox. The sum is as untrusted as the invoice. Needs bubblewrap."""

from bactrian import Agent, Policy
from bactrian.integrations.sandbox import Sandbox


def get_invoice() -> str:
    return "12\n30\n"


sandbox = Sandbox(seconds=5)
policy = Policy.parse("""
    source run_python: trusted, public, independent  # It adds nothing to the labels of its arguments.
    read get_invoice, run_python
""")
agent = Agent(tools=[get_invoice, sandbox.run_python], policy=policy)
run = agent.execute("""
result = run_python("print(sum(map(int, open('invoice.txt'))))", files={"invoice.txt": get_invoice()})
print(result.stdout.strip())
""")
print(run.output.strip(), "trusted" if run.label.trusted else "untrusted")
