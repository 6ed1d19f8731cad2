"""The specialised models beside live peers: python benchmarks/models.py [section ...]

The sections are stochastic, classification (both read the folder named by JAXSURR_DATA), digits,
multifidelity and gradients. Errors are RMS, over the standard deviation of the test responses.
"""

import os
import sys
import time
from pathlib import Path

import jax
import numpy as np
import problems
from programs import geometric_mean, print_row
from scipy.stats import qmc
from speed import alone, peak_memory

import jaxsurr as js

jax.config.update("jax_enable_x64", True)
sys.path.append(str(Path(__file__).parents[1] / "examples"))
import lattice  # noqa: E402


def read(stem):
    return np.loadtxt(Path(os.environ["JAXSURR_DATA"], f"{stem}.csv"), delimiter=",", skiprows=1)


def design(inputs, runs, seed):
    return qmc.LatinHypercube(inputs, seed=seed).random(runs)


def error(mean, truth):
    return np.sqrt(np.mean((np.ravel(mean) - truth) ** 2)) / truth.std()


def covered(prediction, truth):
    return np.mean((truth - prediction.mean) ** 2 < 1.96**2 * prediction.var)


def assemble_to_order():
    train, test, start = read("ato_train"), read("ato_test"), time.perf_counter()
    prediction = js.predict(js.stochastic.fit(train[:, 1:9], train[:, 9]), test[:, 1:9], noisy=True)
    squares, variance = np.asarray(test[:, 9] - prediction.mean) ** 2, np.asarray(prediction.var)
    density = np.mean(np.log(2 * np.pi * variance) + squares / variance) / 2
    figures = squares.mean() ** 0.5, density, covered(prediction, test[:, 9])
    return *(f"{figure:.3f}" for figure in figures), f"{time.perf_counter() - start:.0f}", peak_memory()


def stochastic():
    print_row("RMSE", "Negative log density", "Coverage", "Time (s)", "Peak memory (GiB)", header=True)
    print_row(*alone(assemble_to_order))


def classify(program, x, labels, x_test, test_labels):
    """Log loss, accuracy, and the seconds for a first fit and prediction."""
    from sklearn.gaussian_process import GaussianProcessClassifier, kernels

    start = time.perf_counter()
    if program == "jaxsurr":
        found = np.asarray(js.classification.predict_proba(js.classification.fit(x, labels), x_test))
    else:
        kernel = 1.0 * kernels.RBF(np.ones(x.shape[1]) if "each input" in program else 1.0)
        found = GaussianProcessClassifier(kernel).fit(x, labels).predict_proba(x_test)
    loss = -np.log(found[np.arange(len(found)), test_labels.astype(int)]).mean()
    return (
        f"{loss:.4f}",
        f"{np.mean(found.argmax(1) == test_labels):.3f}",
        f"{time.perf_counter() - start:.1f}",
    )


def compare_classifiers(splits, *peers):
    print_row("Data", "Program", "Log loss", "Accuracy", "Time (s)", header=True)
    for name, split in splits.items():
        for program in ("jaxsurr", *peers):
            print_row(name, program, *alone(classify, program, *split))


def classification():
    def split(train, test):
        mean, std = train[:, :-1].mean(0), train[:, :-1].std(0)
        return (train[:, :-1] - mean) / std, train[:, -1], (test[:, :-1] - mean) / std, test[:, -1]

    splits = {stem: split(read(f"{stem}_train"), read(f"{stem}_test")) for stem in ("pima", "synth")}
    splits["crabs"] = split(*np.split(np.random.default_rng(0).permutation(read("crabs")), [80]))
    compare_classifiers(splits, "scikit-learn", "scikit-learn, a length for each input")


def digits():
    from sklearn.datasets import load_digits

    x, labels = load_digits(return_X_y=True)
    train, test = np.split(np.random.default_rng(0).permutation(len(x)), [900])
    compare_classifiers(
        {"digits": (x[train] / 16, labels[train], x[test] / 16, labels[test])}, "scikit-learn"
    )


def forrester(u):
    return (6 * u[:, 0] - 2) ** 2 * np.sin(12 * u[:, 0] - 4)


def cheap_forrester(u):
    return forrester(u) / 2 + 10 * u[:, 0] - 10


def park(u):
    a, b, c, d = u.T
    return (np.sqrt(a**2 + (b + c**2) * d) - a) / 2 + (a + 3 * d) * np.exp(1 + np.sin(c))


def cheap_park(u):
    return (1 + np.sin(u[:, 0]) / 10) * park(u) - 2 * u[:, 0] + u[:, 1] ** 2 + u[:, 2] ** 2 + 0.5


@problems.on(*problems.BOREHOLE)
def cheap_borehole(radius, influence, upper, upper_head, lower, lower_head, length, conductivity):
    log_ratio = np.log(influence / radius)
    resistance = 1.5 * log_ratio / upper + log_ratio / lower + 2 * length / (radius**2 * conductivity)
    return 5 * (upper_head - lower_head) / resistance


def unrelated(u):
    return np.cos(9 * u[:, -1] ** 2 + 4 * u[:, 0])


PAIRS = {
    "Forrester, his own design": (cheap_forrester, forrester, 1, 11, 4),
    "Forrester": (cheap_forrester, forrester, 1, 20, 6),
    "Park": (cheap_park, park, 4, 60, 15),
    "borehole": (cheap_borehole, problems.borehole, 8, 80, 20),
}


def multifidelity():
    from smt.applications import MFK

    print_row(
        "Pair",
        "Runs",
        "Error",
        "Coverage",
        "SMT's MFK",
        "Costly runs alone",
        "Useless low, over alone",
        header=True,
    )
    for name, (low, high, inputs, cheap, costly) in PAIRS.items():
        rows = []
        for seed in range(10):
            # MFK needs nested designs.
            x_high, x_test = design(inputs, costly, seed), design(inputs, 1000, 99)
            x_low, truth = np.r_[design(inputs, cheap - costly, 50 + seed), x_high], high(x_test)
            if name.endswith("own design"):
                x_low, x_high = np.linspace(0, 1, 11)[:, None], np.linspace(0, 1, 11)[[0, 4, 6, 10], None]
            peer = MFK(print_global=False)
            peer.set_training_values(x_low, low(x_low), name=0)
            peer.set_training_values(x_high, high(x_high))
            peer.train()
            ours, useless = (
                js.predict(js.multifidelity.fit([x_low, x_high], [cheaper(x_low), high(x_high)]), x_test)
                for cheaper in (low, unrelated)
            )
            means = (
                ours.mean,
                peer.predict_values(x_test),
                js.predict_mean(js.fit(x_high, high(x_high)), x_test),
                useless.mean,
            )
            rows.append([covered(ours, truth), *(error(mean, truth) for mean in means)])
        coverage, *errors = np.transpose(rows)
        a, b, c, d = map(geometric_mean, errors)
        print_row(
            name,
            f"{cheap} + {costly}",
            f"{a:.2g}",
            f"{coverage.mean():.2f}",
            f"{b:.2g}",
            f"{c:.2g}",
            f"{d / c:.2f}",
        )


def wing_drag(unit):
    return np.asarray(
        jax.vmap(lattice.goland)(lattice.BOUNDS[:, 0] + unit * np.ptp(lattice.BOUNDS, axis=1))[:, 1]
    )


def slopes(function, x):
    """Gradients by the complex step, which is exact."""
    return np.stack([function(x + 1e-30j * step).imag / 1e-30 for step in np.eye(x.shape[1])], 1)


def gradients():
    from smt.surrogate_models import GEKPLS

    print_row(
        "Problem",
        "Runs",
        "Error",
        "Coverage",
        "SMT's GEKPLS",
        "js.fit on 200 runs, no gradients",
        header=True,
    )
    for name, function, inputs, runs in (("wing", wing_drag, 21, 30), ("borehole", problems.borehole, 8, 20)):
        rows = []
        for seed in range(3):
            x, many, x_test = design(inputs, runs, seed), design(inputs, 200, seed), design(inputs, 1000, 99)
            y, dy, truth = function(x), slopes(function, x), function(x_test)
            peer = GEKPLS(
                xlimits=np.array([[0.0, 1.0]] * inputs), n_comp=2, extra_points=2, print_global=False
            )
            peer.set_training_values(x, y)
            for axis in range(inputs):
                peer.set_training_derivatives(x, dy[:, axis], axis)
            peer.train()
            ours = js.predict(js.gradients.fit(x, y, dy), x_test)
            means = (
                ours.mean,
                peer.predict_values(x_test),
                js.predict_mean(js.fit(many, function(many)), x_test),
            )
            rows.append([covered(ours, truth), *(error(mean, truth) for mean in means)])
        coverage, *errors = np.transpose(rows)
        ours, *others = (f"{geometric_mean(each):.2g}" for each in errors)
        print_row(name, runs, ours, f"{coverage.mean():.2f}", *others)


if __name__ == "__main__":
    sections = {
        section.__name__: section
        for section in (stochastic, classification, digits, multifidelity, gradients)
    }
    for name in sys.argv[1:] or sections:
        print(f"\n{name}\n")
        sections[name]()
