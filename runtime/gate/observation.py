"""`observe`: ends a plan, and shows its planner some values so that it can write the next."""

from bactrian.gate.admission import Admitted
from bactrian.gate.binding import as_call
from bactrian.gate.extraction import as_shown
from bactrian.interpreter.errors import Ended, Exhausted
from bactrian.interpreter.host import Argument, Reply, Request
from bactrian.interpreter.labels import Label, join, join_all
from bactrian.journal import kinds
from bactrian.journal.ids import CallId
from bactrian.journal.records import label_fields, recorded_label
from bactrian.planning.views import blind_view, full_view
from bactrian.planning.vocabulary import Vocabulary
from bactrian.policies.built_in import OBSERVE
from bactrian.quarantine.text import neutralise
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState


class Observed(Ended):
    def __init__(self, call: CallId, request: Request, view: str, shown: Label) -> None:
        super().__init__("the plan ended with an observation")
        self.call = call
        self.line = request.line
        self.view = view
        self.shown = shown
        """The label of the view."""
        self.decided_by = request.branch


def bind(run: RunState, request: Request, key: CallId, arguments: list[Argument]) -> Action:
    values = as_shown(run, key, "values", {name: argument.value for name, argument in request.keywords.items()})
    label = join_all([request.spread, *(argument.label for argument in request.keywords.values())])
    return Action(as_call(OBSERVE.name, request, {"values": Argument(values, label)}))


def conduct(call: Admitted) -> Reply:
    run, request = call.run, call.request
    run.steps += 1
    if run.steps > run.setup.limits.plan_steps and not run.journal.find(kinds.RESULT, call.key):
        raise Exhausted("plan_steps", "the run took too many steps of planning")
    if call.key.plan.parent:
        view = full_view({name: argument.value for name, argument in request.keywords.items()})
        shown = call.action.call.arguments["values"].label
    else:
        vocabulary = Vocabulary(run.sources, run.setup.toolbox.usable(call.authority))
        view, shown = blind_view(request.keywords, request.spread, request.branch, vocabulary)
    # The planner saw what the journal holds, even if the policy has since come to label it otherwise.
    recorded = call.record({"value": neutralise(view), "label": label_fields(shown)})
    run.conclude(call.key, "done", call.key)
    labels = call.labelled(join(shown, recorded_label(recorded["label"])))
    run.provenance.add_result(call.key, labels)
    raise Observed(call.key, request, recorded["value"], labels.label)
