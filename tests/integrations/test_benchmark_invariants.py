"""The benchmark policies keep their `never` statements."""

import pytest

from bactrian.tools.registry import policy_signature
from tests.integrations import test_agentdojo_policies as agentdojo
from tests.integrations import test_agentdyn as agentdyn

pytestmark = pytest.mark.agentdojo
AGENTDYN = ["dailylife", "github", "shopping"]


@pytest.mark.parametrize(
    "name",
    ["workspace", "banking", "slack", "travel", *(pytest.param(name, marks=pytest.mark.agentdyn) for name in AGENTDYN)],
)
def test_every_invariant_is_proved(name):
    from agentdojo.functions_runtime import FunctionsRuntime

    from bactrian.integrations.agentdojo.agents import policy_for, tools_of

    proving = pytest.importorskip("bactrian.policies.tooling.analysis.proofs")
    suite, environment = (agentdyn if name in AGENTDYN else agentdojo).world(name)
    tools = tools_of(FunctionsRuntime(suite.tools), environment)
    proofs = proving.prove_policy(policy_for(name, environment), map(policy_signature, tools))
    assert proofs
    assert "\n".join(str(proof) for proof in proofs if proof.objections or proof.warning) == ""
