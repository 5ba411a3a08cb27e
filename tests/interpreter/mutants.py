"""Takes each join, guard and taint out of the monitor in turn, and reports those that no test notices.

    python -m tests.interpreter.mutants [WORD ...]     with words, only the mutants whose file or function has one

Every check of `corpus` runs once on the sound monitor, which notes the mutants that would change a label there. Then
each mutant meets its own checks until one fails. A survivor needs either a program in `labels/` that catches it, or a
reason in `survivors.toml`. The run fails if a survivor has neither, if a reason is left over, or if too few are caught.
"""

import argparse
import multiprocessing
import os
import sys
import tomllib
import warnings
from collections import Counter, defaultdict
from importlib import import_module
from pathlib import Path

from tests.interpreter.schemata import Switchboard

REQUIRED = 0.95
SURVIVORS = Path(__file__).with_name("survivors.toml")
_TRIES_PER_FAMILY = 60

# The workers are forked, and inherit these.
_switchboard = Switchboard()
_checks = []


def _fails(check):
    try:
        return bool(check.run())
    except Exception:
        return True


def _reached_by(index):
    """The mutants that could change this check, or None if it fails without any."""
    _switchboard.active, _switchboard.reached = None, set()
    return None if _fails(_checks[index]) else _switchboard.reached


def _catcher(job):
    """The family of the first check that fails with this mutant, if any does."""
    _switchboard.active, candidates = job
    return next((_checks[index].family for index in candidates if _fails(_checks[index])), None)


def _worth_trying(mutant, reaching):
    """A guard matters only under `try`, so for a guard such programs go first."""
    if "guard(" in mutant.change:
        reaching = sorted(reaching, key=lambda index: "try:" not in _checks[index].program)
    tried = Counter()
    for index in reaching:
        family = _checks[index].family
        tried[family] += 1
        if tried[family] <= _TRIES_PER_FAMILY or family in ("expected labels", "several plans"):
            yield index


def hunt(words, processes):
    """For each chosen mutant: the family of checks that caught it or None, and how many checks reach it."""
    _switchboard.install()
    import_module("tests.conftest")  # Its settings for Hypothesis.
    _checks.extend(import_module("tests.interpreter.corpus").checks())
    mutants = enumerate(_switchboard.mutants)
    chosen = {at: each for at, each in mutants if not words or any(w in each.place + each.function for w in words)}
    reaching = defaultdict(list)
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        for index, reached in enumerate(pool.map(_reached_by, range(len(_checks)), chunksize=20)):
            if reached is None:
                print(f"left out, since it fails with no mutant ({_checks[index].family}): {_checks[index].program!r}")
            for at in reached or ():
                reaching[at].append(index)
        jobs = [(at, list(_worth_trying(mutant, reaching[at]))) for at, mutant in chosen.items()]
        catchers = pool.map(_catcher, jobs, chunksize=1)
    return {mutant: (by, len(reaching[at])) for (at, mutant), by in zip(chosen.items(), catchers, strict=True)}


def complaints(results, reasons, *, whole=True):
    """`reasons` is by function and change. Unless the run was `whole`, only the mutants that it tried are judged."""
    survivors = {mutant[:2]: mutant for mutant, (by, _) in results.items() if by is None}
    explained = {(function, change) for function, changes in reasons.items() for change in changes if changes[change]}
    for key, mutant in survivors.items():
        if key not in explained:
            reach = results[mutant][1]
            yield f"survives ({reach} checks reach it): {mutant.place}, {mutant.function}: {mutant.change}"
    tried = {mutant[:2] for mutant in results}
    for key in sorted(explained - survivors.keys()):
        if whole or key in tried:
            yield f"explained, but {'caught' if key in tried else 'gone'}: {': '.join(key)}"
    if whole and len(results) - len(survivors) < REQUIRED * len(results):
        yield f"fewer than {REQUIRED:.0%} are caught"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--processes", type=int, default=min(os.cpu_count() or 1, 4))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    results = hunt(options.words, options.processes)
    if not results:
        parser.error("no mutant is in such a file or function")
    found = list(complaints(results, tomllib.loads(SURVIVORS.read_text(encoding="utf-8")), whole=not options.words))
    caught = Counter(by for by, _ in results.values() if by)
    print(*found, sep="\n")
    print(f"{caught.total()} of {len(results)} mutants caught ({caught.total() / len(results):.1%}), first by:")
    print(", ".join(f"{family} {count}" for family, count in caught.most_common()))
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
