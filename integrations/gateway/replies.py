"""What a client is told of a run, in the shapes of OpenAI's chat API."""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from secrets import token_hex
from typing import Any, Self

from bactrian.grammar.diagnostics import visible
from bactrian.integrations.gateway.wire import Chat, as_data
from bactrian.interpreter.values.to_host import to_json
from bactrian.journal.records import label_fields
from bactrian.markdown import without_links
from bactrian.results import ApprovalRequest, Run, Usage

Document = dict[str, Any]
_REPEATED = "This was asked before, as run {}, and nothing was done again. To repeat it, say so in a new message."


@dataclass(frozen=True, slots=True)
class Reply:
    run: Run
    text: str | None = None
    calls: Mapping[str, ApprovalRequest] = field(default_factory=dict)
    """By the id that the client is given."""
    tokens: tuple[int, int] = (0, 0)

    def since(self, before: Usage) -> Self:
        """With the tokens that this request used, so that a client's sum is the run's."""
        (read, written), (had_read, had_written) = _tokens(self.run.usage), _tokens(before)
        return replace(self, tokens=(read - had_read, written - had_written))


def _tokens(usage: Usage) -> tuple[int, int]:
    models = usage.models.values()
    return sum(each.input_tokens for each in models), sum(each.output_tokens for each in models)


def text_of(run: Run, *, is_repeat: bool) -> str:
    notices = [*_standing(run), *([_REPEATED.format(run.id)] if is_repeat else [])]
    if not notices:
        return run.markdown() or "Done."
    # An error or a question can quote an outsider, and could complete a link that the output began.
    return without_links("\n\n".join(filter(None, [run.markdown().rstrip(), *notices])))


def _standing(run: Run) -> Iterator[str]:
    request = run.pending[0] if run.pending else None
    if request and request.schema is not None:
        if request.untrusted:
            yield "An outsider may have written this question, or its choices:"
        yield visible(str(request.arguments["question"]))
        if (choices := request.schema.get("enum")) or request.schema.get("type") != "string":
            shape = json.dumps(choices or request.schema, ensure_ascii=False)
            yield visible(f"Answer with {'one of' if choices else 'JSON that fits'} {shape}.")
        yield f"The run {run.id} is waiting for your answer."  # The id finds it, whatever else the client changes.
    elif request:
        wait = "may have been made, and a person must find out" if request.in_doubt else "needs approval"
        yield (
            f"The call of `{request.tool}` {wait}, so run {run.id} is waiting. That cannot be settled in this chat. "
            f"Once the request {request.id} has been answered, send any message to go on."
        )
    elif run.status != "completed":
        yield f"The run {run.id} ended as {run.status}" + (f": {visible(run.error.message)}" if run.error else ".")


def chosen(question: ApprovalRequest, text: str) -> Any:
    """A user's message, as the answer to a question."""
    schema = question.schema or {}
    takes_text = any(each.get("type") == "string" for each in [schema, *schema.get("anyOf", ())])
    return text.strip() if takes_text else as_data(text)


def request_document(request: ApprovalRequest) -> Document:
    """For whoever approves."""
    return {
        "id": request.id,
        "tool": request.tool,
        "arguments": to_json(request.arguments),
        "reason": request.reason,
        "in_doubt": request.in_doubt,
        "expires": request.expires and request.expires.isoformat(),
    }


def completion(reply: Reply, chat: Chat) -> Document:
    message = {"role": "assistant", "content": reply.text, "refusal": None}
    calls = {"tool_calls": _calls(reply)} if reply.calls else {}
    choice = {"index": 0, "message": message | calls, "logprobs": None, "finish_reason": _finish_reason(reply)}
    return _head(reply, chat, "chat.completion") | {"choices": [choice], "usage": _usage(reply)}


def events(reply: Reply, chat: Chat) -> Iterator[str]:
    """The text is one chunk: only the whole of it is known to be safe to show."""
    head = _head(reply, chat, "chat.completion.chunk") | ({"usage": None} if chat.wants_usage else {})
    deltas: list[Document] = [{"role": "assistant", "content": reply.text}]
    deltas += [{"tool_calls": [{"index": index, **call}]} for index, call in enumerate(_calls(reply))]
    for delta in [*deltas, {}]:
        choice = {"index": 0, "delta": delta, "finish_reason": None if delta else _finish_reason(reply)}
        yield f"data: {json.dumps(head | {'choices': [choice]})}\n\n"
    if chat.wants_usage:
        yield f"data: {json.dumps(head | {'choices': [], 'usage': _usage(reply)})}\n\n"
    yield "data: [DONE]\n\n"


def _head(reply: Reply, chat: Chat, kind: str) -> Document:
    run = reply.run
    about = {
        "run_id": run.id,
        "conversation": run.conversation,
        "status": run.status,
        "label": label_fields(run.label),
        "pending": [each.id for each in run.pending if not each.wants_result],
    }
    name = f"chatcmpl-{token_hex(12)}"
    return {"id": name, "object": kind, "created": int(time.time()), "model": chat.model, "bactrian": about}


def _calls(reply: Reply) -> list[Document]:
    functions = {
        name: {"name": it.tool, "arguments": json.dumps(to_json(it.arguments))} for name, it in reply.calls.items()
    }
    return [{"id": name, "type": "function", "function": function} for name, function in functions.items()]


def _finish_reason(reply: Reply) -> str:
    return "tool_calls" if reply.calls else "stop"


def _usage(reply: Reply) -> Document:
    read, written = reply.tokens
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
