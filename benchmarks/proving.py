"""How long `bactrian policy prove` takes on a policy of 200 rules, when its invariants hold and when one does not.

Run it with `python benchmarks/proving.py`. The figures are processor time.
"""

from collections import Counter
from time import process_time

from bactrian.policies import Parameter, Policy, ToolSignature
from bactrian.policies.tooling.analysis.proofs import prove_policy

PARAMETERS = {"to": Parameter(list[str]), "body": Parameter(str), "amount": Parameter(float)}
RULES = (
    "allow {tool} when trusted(to, context) and can_read(to, body) and amount <= {limit} else ask",
    'allow {tool} for manager when in_domain(to, "corp.example") and to in contacts() and amount <= 1000',
    'deny {tool} when tagged(args, "pii") and not in_domain(to, "corp.example")',
    "ask {tool} when total(amount) > {limit}0",
    "deny {tool} when amount > 5000",
)
INVARIANTS = (
    'never send_* when tagged(body, "pii") and not in_domain(to, "corp.example")',
    "never send_* unasked when not trusted(to) and to not in contacts()",
    "never send_* unasked when amount > 1000",
)


def measure(tools: int, *, flawed: bool) -> None:
    names = [f"send_{index}" for index in range(tools)]
    rules = [rule.format(tool=names[index % tools], limit=50 + index) for index in range(40) for rule in RULES]
    if flawed:
        rules[0] = "allow send_0 when trusted(to)"
        rules[3] = "ask send_0 when amount > 2000"
    policy = Policy.parse("\n".join(["role manager", *rules, *INVARIANTS]), facts={"contacts": list})
    started = process_time()
    proofs = prove_policy(policy, [ToolSignature(name, PARAMETERS) for name in names])
    statuses = ", ".join(f"{count} {status}" for status, count in Counter(proof.status for proof in proofs).items())
    print(f"{len(rules)} rules over {tools} tools: {statuses} in {process_time() - started:.1f} s")


if __name__ == "__main__":
    measure(40, flawed=False)
    measure(40, flawed=True)
    measure(1, flawed=False)
