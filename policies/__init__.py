"""Policies: checking them against tools, deciding calls and labelling results.

Only `__all__` is promised to hosts. The other names here are for the runtime.
"""

from bactrian.policies.calls import Call as Call
from bactrian.policies.calls import Decision
from bactrian.policies.calls import History as History
from bactrian.policies.calls import Rule as Rule
from bactrian.policies.policy import Policy
from bactrian.policies.signatures import Parameter as Parameter
from bactrian.policies.signatures import ToolSignature as ToolSignature

__all__ = ["Decision", "Policy"]
