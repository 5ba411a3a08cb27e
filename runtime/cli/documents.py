"""What `--json` writes. Fields may be added; any other change raises `format`."""

import json
import sys
from dataclasses import asdict
from typing import Any

import typer

from bactrian.grammar.diagnostics import Diagnostic
from bactrian.interpreter.values.to_host import to_json
from bactrian.journal.records import label_fields
from bactrian.policies import Rule
from bactrian.results import ApprovalRequest, Report, Run, ToolCall

Document = dict[str, Any]
_FORMAT = 1


def write(**fields: Any) -> None:
    # Only printable ASCII is written, so a terminal has nothing to obey.
    # A call is spelt out only when its turn comes, since its values may be too large to hold with all the others.
    encoder = json.JSONEncoder(indent=2, ensure_ascii=True, default=_call)
    sys.stdout.writelines(encoder.iterencode({"format": _FORMAT, **fields}))
    typer.echo()


def diagnostic(found: Diagnostic) -> Document:
    return asdict(found)


def rule(written: Rule | None) -> Document | None:
    return asdict(written) if written else None


def report(checked: Report) -> Document:
    return {
        "ok": checked.ok,
        "diagnostics": [*map(diagnostic, checked.diagnostics)],
        "forecast": [
            {"tool": call.tool, "line": call.line, "outlook": call.outlook, "rule": rule(call.rule)}
            for call in checked.forecast
        ],
    }


def run(ended: Run) -> Document:
    returned = ended.returned
    return {
        "id": ended.id,
        "status": ended.status,
        "output": ended.output,
        **({"value": returned.data, "value_label": label_fields(returned.label)} if returned else {}),
        "label": label_fields(ended.label),
        "pieces": [{"text": text, "label": label_fields(label)} for text, label in ended.pieces],
        "error": diagnostic(ended.error) if ended.error else None,
        "plan": ended.plan,
        "calls": ended.calls,
        "pending": [*map(pending, ended.pending)],
        "usage": {
            "seconds": ended.usage.seconds,
            "tool_calls": ended.usage.tool_calls,
            "cost": ended.usage.cost,
            "models": {name: asdict(usage) for name, usage in ended.usage.models.items()},
        },
    }


def _call(call: ToolCall) -> Document:
    return {
        "tool": call.tool,
        "arguments": to_json(call.arguments),
        "answered_by": call.answered_by,
        "refusal": call.refusal,
        "amended": call.amended,
        "line": call.line,
        "verdict": call.decision.verdict,
        "rule": rule(call.decision.rule),
        "explanation": call.decision.explanation,
        "shadow": call.shadow and {"verdict": call.shadow.verdict, "rule": rule(call.shadow.rule)},
        "outcome": call.outcome,
        "result": to_json(call.result),
    }


def pending(request: ApprovalRequest) -> Document:
    return {
        "id": request.id,
        "tool": request.tool,
        "arguments": to_json(request.arguments),
        "line": request.line,
        "reason": request.reason,
        "expires": request.expires and request.expires.isoformat(),
        "in_doubt": request.in_doubt,
        "schema": request.schema,
        "untrusted": request.untrusted,
        "wants_result": request.wants_result,
    }
