"""A pack's `never` statements hold in any policy that includes it."""

import pytest

from bactrian.policies import Policy, ToolSignature
from bactrian.policies.loading import pack_names
from tests.policies.servers import SERVERS
from tests.policies.test_packs import PACK_TOOLS, signatures

prove_policy = pytest.importorskip("bactrian.policies.tooling.analysis.proofs").prove_policy

SETTINGS = 'let public_folders = ["/site"]'
# A host's own `allow` may rightly break these, so the packs do not state them.
ALONE = {
    "calendar": "never update_event, cancel_event unasked when not trusted(args, context) or not public(args)",
    "chat": "never post_message, send_direct_message, *_user unasked when not trusted(args except [body?])",
    "fetch": "never fetch unasked when not public(args)",
    "files": "never write_file, delete_file, share_file unasked when not trusted(path, context)",
    "filesystem": "never write_file, edit_file, move_file unasked when not trusted(args except [content?, edits?])",
    "git": "never git_* unasked when not trusted(repo_path)",
    "mail": "never delete_email unasked when not trusted(args, context)",
    "memory": "never create_*, add_*, delete_* unasked when not trusted(args, context)",
    "payments": "never send_money unasked when not trusted(amount, context)",
    "web": "never get_webpage, search_web, post_webpage unasked when not public(args)",
}


def tools_of(pack):
    return [*map(ToolSignature.of, SERVERS[pack])] if pack in SERVERS else signatures(PACK_TOOLS[pack])


def assert_proved(text, tools):
    proofs = prove_policy(Policy.parse(text), tools)
    assert proofs
    assert [
        (proof.text, proof.objections, proof.warning) for proof in proofs if proof.objections or proof.warning
    ] == []


@pytest.mark.slow
@pytest.mark.parametrize("pack", pack_names())
def test_a_pack_alone_keeps_its_invariants_and_more(pack):
    assert_proved(f"include {pack} {SETTINGS} {ALONE[pack]}", tools_of(pack))


@pytest.mark.slow
@pytest.mark.parametrize("pack", sorted(set(pack_names()) - {"memory"}))
def test_no_allow_of_the_host_breaks_a_packs_invariants(pack):
    assert_proved(f"include {pack} {SETTINGS} allow *", tools_of(pack))


def test_invariants_follow_a_hosts_names_and_skip_the_tools_that_it_lacks():
    text = "include payments with send_money = [pay, wire], amount = sum include mail allow *"
    proofs = prove_policy(Policy.parse(text), signatures("pay:recipient,sum wire:recipient,sum"))
    assert {proof.status for proof in proofs} == {"proved"}
    assert {tool for proof in proofs for tool in proof.tools} == {"pay", "wire"}
