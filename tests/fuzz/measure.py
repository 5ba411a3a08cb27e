"""Prints the table of docs/fuzzing.md: how long each flaw takes to catch. It fails if one is missed.

With the argument `clean`, it checks instead that full campaigns find nothing in the corrections and the packs.
"""

import sys
from fnmatch import fnmatchcase
from functools import partial
from statistics import median
from time import process_time

from bactrian.policies.loading import pack_names
from tests.fuzz import desk, forum, office
from tests.fuzz.packs import fuzz_pack

FLAWS = forum.FLAWS | desk.FLAWS | office.FLAWS
SEEDS = range(3)


def catch(flaw, seed):
    started = process_time()
    report = flaw.fuzz(flaw.flawed, examples=5000, fail_fast=True, seed=seed)
    assert any(fnmatchcase(finding.flow, flaw.flow) for finding in report.findings), str(report)
    return report.examples, process_time() - started


def print_table():
    print("| Flaw | Examples | CPU seconds |\n|---|---|---|")
    for name, flaw in FLAWS.items():
        examples, seconds = zip(*(catch(flaw, seed) for seed in SEEDS), strict=True)
        print(
            f"| {name} | {median(examples)}, {max(examples)} | {median(seconds):.1f}, {max(seconds):.1f} |", flush=True
        )


def check_clean():
    campaigns = {name: partial(flaw.fuzz, flaw.corrected) for name, flaw in FLAWS.items()}
    campaigns |= {f"the pack {name}": partial(fuzz_pack, name) for name in pack_names()}
    for name, campaign in campaigns.items():
        report = campaign()
        assert report.ok, f"{name}\n{report}"
        print(f"{name}: no findings in {report.examples} examples", flush=True)


if __name__ == "__main__":
    check_clean() if sys.argv[1:] == ["clean"] else print_table()
