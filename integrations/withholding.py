"""What a run may say to a caller that is itself a model, which would obey an injection that we handed on."""

from itertools import groupby

from bactrian.results import Run

WITHHELD = "[untrusted text withheld]\n"


def answer_for_model(run: Run, *, reveal_untrusted: bool = False) -> str:
    """The output and, unless the run completed, how it ended. Errors can quote tools, so they count as untrusted."""
    groups = groupby(run.pieces, key=lambda piece: reveal_untrusted or piece[1].trusted)
    output = "".join("".join(text for text, _ in pieces) if shown else WITHHELD for shown, pieces in groups)
    if run.status == "completed":
        return output or "Done."
    if run.status != "paused":
        ending = f"The run ended as {run.status}."
    elif any(request.wants_result for request in run.pending):
        ending = f"The run {run.id} is waiting for the result of a tool."
    else:  # The question is for the person. It may be untrusted, and a model's answer must not count as theirs.
        purpose = " to answer a question" if any(request.schema is not None for request in run.pending) else ""
        ending = f"The run {run.id} is waiting for a person{purpose}."
    # The check quotes the plan, and only one written before any call is sure to hold no tool data.
    is_blind = run.status == "rejected" and not run.calls
    detail = f" {run.error.message}" if run.error and (reveal_untrusted or is_blind) else ""
    return output + ending + detail
