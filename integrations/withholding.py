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
    ending = (
        f"The run {run.id} is waiting for a person." if run.status == "paused" else f"The run ended as {run.status}."
    )
    # The check sees no tool data.
    detail = f" {run.error.message}" if run.error and (reveal_untrusted or run.status == "rejected") else ""
    return output + ending + detail
