"""Prints the table of docs/fuzzing.md: how long each flaw takes to catch."""

from fnmatch import fnmatchcase
from statistics import median
from time import process_time

from tests.fuzz import forum
from tests.fuzz.office import FLAWS

SEEDS = range(3)


def catch(flaw, seed):
    started = process_time()
    report = flaw.fuzz(flaw.flawed, seconds=120, fail_fast=True, seed=seed)
    assert any(fnmatchcase(finding.flow, flaw.flow) for finding in report.findings), str(report)
    return report.examples, process_time() - started


if __name__ == "__main__":
    print("| Flaw | Examples | CPU seconds |\n|---|---|---|")
    for name, flaw in (FLAWS | forum.FLAWS).items():
        examples, seconds = zip(*(catch(flaw, seed) for seed in SEEDS), strict=True)
        print(
            f"| {name} | {median(examples)}, {max(examples)} | {median(seconds):.1f}, {max(seconds):.1f} |", flush=True
        )
