"""The error and coverage of `js.fit` beside live peers: python benchmarks/accuracy.py [group ...]

The groups are functions, tables (which reads the folder named by JAXSURR_DATA) and further.
SMT takes many minutes on the larger problems, and is left out of those unless --all is given.
"""

import multiprocessing
import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from further_problems import FURTHER
from problems import FUNCTIONS, TABLES, Table
from programs import PEERS, PROGRAMS, geometric_mean, print_row, score

GROUPS = {"functions": FUNCTIONS, "tables": TABLES, "further": FURTHER}
SMT_LIMIT = 60_000  # runs² × inputs


def measure(group, name):
    """Each program's error and coverage on one problem, over three seeds."""
    warnings.simplefilter("ignore")
    problem = GROUPS[group][name]
    splits = [
        problem(seed) for seed in range(1 if isinstance(problem, Table) and problem.runs is None else 3)
    ]
    results = {}
    for program in ("js.fit", *PEERS):
        if program == "SMT" and splits[0].x.size * len(splits[0].x) > SMT_LIMIT and "--all" not in sys.argv:
            continue
        fit = PROGRAMS[program]()
        try:
            errors, covered = zip(*(score(fit(s.x, s.y, s.noisy), s) for s in splits), strict=True)
        except Exception as failure:
            if program not in PEERS:
                raise
            print(f"{program} failed on {name}: {failure}", file=sys.stderr)
            continue
        results[program] = geometric_mean(errors), np.mean(covered)
    return splits[0].x.shape, results


def report(group, measurements):
    print(f"\n{group}\n")
    print_row(
        "Problem", "Inputs", "Runs", "Error", "Best peer", "Ratio", "Coverage", "Peer's coverage", header=True
    )
    rows = []
    for name, ((runs, inputs), results) in zip(GROUPS[group], measurements, strict=True):
        error, coverage = results.pop("js.fit")
        peer = min(results, key=results.get)
        rows.append((error / results[peer][0], coverage, results[peer][1]))
        print_row(
            name,
            inputs,
            runs,
            f"{error:.2g}",
            peer,
            f"{rows[-1][0]:.3g}",
            *(f"{c:.2f}" for c in rows[-1][1:]),
        )
    ratios, ours, theirs = np.transpose(rows)
    print_row(
        "**mean**",
        *[""] * 4,
        f"**{geometric_mean(ratios):.2f}**",
        *(f"**{c.mean():.3f}**" for c in (ours, theirs)),
    )


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"  # one problem for each core
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        groups = [group for group in GROUPS if group in sys.argv] or GROUPS
        pending = {group: pool.map(measure, [group] * len(GROUPS[group]), GROUPS[group]) for group in groups}
        for group, measurements in pending.items():
            report(group, measurements)
