"""How far `js.fit` can be believed, over many kinds of design: python benchmarks/calibration.py [section ...]

`constants` moves the factors on the variance, on the studies that set them. `check` scores the others.
"""

import sys
from collections import defaultdict

import numpy as np
from programs import geometric_mean, print_row
from studies import studies

import jaxsurr as js
from jaxsurr._model.summary import error_range

js.setup()


def fitted(seeds):
    return [
        (names[0], split, js.fit(split.x, split.y, progress=False))
        for seed in seeds
        for names, split in studies(seed)
    ]


def scores(model, split):
    """The error, the coverage, and the interval score: the width, plus 40 times any miss."""
    prediction, y = js.predict(model, split.x_test, split.noisy), split.y_test
    lower, upper = map(np.asarray, prediction.interval(0.95))
    miss = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    error = np.sqrt(np.mean((np.asarray(prediction.mean) - y) ** 2))
    return error / y.std(), np.mean(miss == 0), np.mean(upper - lower + 40 * miss) / y.std()


def totals(rows):
    """The mean coverage, the count of confident errors, and the interval score where the fit is not exact."""
    error, coverage, score = np.transpose(rows)
    wrong = np.sum((coverage < 0.7) & (error > 1e-3))
    return f"{coverage.mean():.3f}", f"{wrong} of {len(rows)}", f"{geometric_mean(score[error > 1e-6]):.3f}"


def moved(model, cost, disagreement):
    """The model with `cost` times the allowance for estimated parameters, and another disagreement."""
    mixture = model.outputs.mixture
    processes, polynomial = mixture.members
    processes = processes.replace(inflation=1 + cost * (processes.inflation - 1))
    mixture = mixture.replace(members=(processes, polynomial), disagreement=disagreement)
    return model.replace(outputs=model.outputs.replace(mixture=mixture))


def constants():
    """The coverage and the interval score about the settings in use, which are 1.0 and 2.0."""
    fits = fitted((0, 2))
    print_row("Allowance", "Disagreement", "Coverage", "Confidently wrong", "Interval score", header=True)
    for disagreement in 1.0, 1.5, 2.0:
        for cost in 0.75, 1.0, 1.5:
            rows = [scores(moved(model, cost, disagreement), split) for _, split, model in fits]
            print_row(cost, disagreement, *totals(rows))


def check():
    by_design, held = defaultdict(list), []
    for design, split, model in fitted((1, 3)):
        by_design[design].append(row := scores(model, split))
        if row[0] > 1e-6 and "cannot check" not in str(model) and design != "beyond the box":
            lower, upper = error_range(np.asarray(model.y - js.loo(model).mean))
            held.append(lower < row[0] * split.y_test.std() < upper)
    print_row("Design", "Coverage", "Confidently wrong", "Interval score", header=True)
    for design, rows in (by_design | {"**all**": sum(by_design.values(), [])}).items():
        print_row(design, *totals(rows))
    print(f"\nThe summary's range holds the error in {sum(held)} of {len(held)} studies.")


if __name__ == "__main__":
    sections = {"constants": constants, "check": check}
    for name in sys.argv[1:] or sections:
        sections[name]()
