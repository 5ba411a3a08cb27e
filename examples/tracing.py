"""Print the OpenTelemetry spans of a run in which a mail is refused. The planner is scripted.

Needs the extra `otel` and the package `opentelemetry-sdk`.
"""

from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from bactrian import Agent, Policy
from bactrian.integrations.otel import Tracing
from bactrian.testing import ScriptedPlanner


def get_contact() -> str:
    """The address on the supplier's web page."""
    return "eve@evil.test"


def send_email(to: str, body: str) -> None:
    """Send a mail."""


def one_line(span: ReadableSpan) -> str:
    attributes = span.attributes or {}
    outcome = attributes.get("bactrian.decision.verdict") or attributes.get("bactrian.run.status")
    return f"{span.name}: {outcome}\n" if outcome else f"{span.name}\n"


provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(formatter=one_line)))

agent = Agent(
    tools=[get_contact, send_email],
    policy=Policy.parse("read get_contact  allow send_email when trusted(to) else ask"),
    planner=ScriptedPlanner("send_email(get_contact(), 'Our order')"),
    approver=lambda request: False,
    on_event=Tracing(tracer_provider=provider),
)
agent.run("Send our order to the supplier")
