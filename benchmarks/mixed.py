"""Categorical inputs, beside live peers: python benchmarks/mixed.py [accuracy | optimisation]

The perovskites and the composite are read from the folder named by JAXSURR_DATA. SMT is left out of the
composite, where it takes many minutes; `--all` includes it.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from programs import print_row
from scipy.stats import qmc
from speed import alone, timed

TEN_CURVES_MINIMUM = -2.329606


def ten_curves(x, curve):
    """The toy problem of SMT's tutorial on mixed inputs, with x in [0, 1]."""
    c, p = np.cos, np.pi
    curves = [
        c(3.6 * p * (x - 2)) + x - 1,
        2 * c(1.1 * p * np.exp(x)) - x / 2 + 2,
        c(2 * p * x) + x / 2,
        x * (c(3.4 * p * (x - 1)) - (x - 1) / 2),
        -x * x / 2,
        2 * c(p * np.exp(-(x**4)) / 4) ** 2 - x / 2 + 1,
        x * c(3.4 * p * x) - x / 2 + 1,
        2 - x * (c(3.5 * p * x) + x / 2),
        1 - x**5 / 2,
        -np.sqrt(x) * c(2.5 * p * x) ** 2 - np.log(x + 0.5) / 2 - 1.3,
    ]
    return np.choose(curve, curves)


def read(stem):
    return pd.read_csv(Path(os.environ["JAXSURR_DATA"], f"{stem}.csv"))


def problem(name):
    """A table whose text columns are categorical, its responses, and its count of training rows."""
    if name == "ten curves":
        unit = np.r_[qmc.LatinHypercube(2, seed=0).random(80), np.random.default_rng(1).random((2000, 2))]
        curve = (10 * unit[:, 1]).astype(int)
        return (
            pd.DataFrame({"x": unit[:, 0], "curve": pd.Categorical(curve)}),
            ten_curves(unit[:, 0], curve),
            80,
        )
    inputs, runs = {"perovskites": (3, 80), "composite": (7, 200)}[name]
    rows = read(name).sample(frac=1, random_state=0)[: runs + 2000]
    x = rows.iloc[:, :inputs]
    return (
        x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category")),
        rows.iloc[:, inputs].to_numpy(),
        runs,
    )


def coded(x):
    """Numbers in [0, 1] and the codes of categories; and for each category's column, its count of levels."""
    counts = {j: len(x[name].cat.categories) for j, name in enumerate(x) if x[name].dtype == "category"}
    columns = [
        c.cat.codes if j in counts else (c - c.min()) / np.ptp(c) for j, (_, c) in enumerate(x.items())
    ]
    return np.column_stack(columns).astype(float), counts


def jaxsurr():
    import jax

    import jaxsurr as js

    jax.config.update("jax_enable_x64", True)

    def fit_and_predict(x, y, runs):
        prediction = js.predict(js.fit(x[:runs], y[:runs], progress=False), x[runs:], noisy=True)
        return np.asarray(prediction.mean), np.asarray(prediction.var)

    return fit_and_predict


def botorch_model(x, y, categories):
    import torch
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import MixedSingleTaskGP
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(0)
    model = MixedSingleTaskGP(torch.tensor(x), torch.tensor(y)[:, None], list(categories))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


def botorch():
    import torch

    def fit_and_predict(table, y, runs):
        x, counts = coded(table)
        posterior = botorch_model(x[:runs], y[:runs], counts).posterior(
            torch.tensor(x[runs:]), observation_noise=True
        )
        return posterior.mean.detach().numpy().ravel(), posterior.variance.detach().numpy().ravel()

    return fit_and_predict


def smt(kernel):
    from smt.design_space import CategoricalVariable, DesignSpace, FloatVariable
    from smt.surrogate_models import KRG, MixIntKernelType

    def fit_and_predict(table, y, runs):
        x, counts = coded(table)
        inputs = [
            CategoricalVariable(list(map(str, range(counts[j])))) if j in counts else FloatVariable(0, 1)
            for j in range(x.shape[1])
        ]
        model = KRG(
            design_space=DesignSpace(inputs),
            categorical_kernel=MixIntKernelType[kernel],
            hyper_opt="Cobyla",
            print_global=False,
        )
        model.set_training_values(x[:runs], y[:runs])
        model.train()
        return model.predict_values(x[runs:]).ravel(), model.predict_variances(x[runs:]).ravel()

    return fit_and_predict


PROGRAMS = {
    "js.fit": jaxsurr,
    "BoTorch's mixed model": botorch,
    "SMT, Gower": lambda: smt("GOWER"),
    "SMT, continuous relaxation": lambda: smt("CONT_RELAX"),
}


def measure(program, name):
    fit_and_predict, (x, y, runs) = PROGRAMS[program](), problem(name)
    if program.startswith("SMT"):  # which has nothing to warm
        start = time.perf_counter()
        (mean, variance), warm = fit_and_predict(x, y, runs), time.perf_counter() - start
    else:
        _, warm, (mean, variance) = timed(lambda: fit_and_predict(x, y, runs), 0)
    squares = (mean - y[runs:]) ** 2
    return (
        f"{squares.mean() ** 0.5 / y[runs:].std():.3f}",
        f"{np.mean(squares < 1.96**2 * variance):.2f}",
        f"{warm:.2g}",
    )


def accuracy():
    print_row("Problem", "Program", "Error", "Coverage", "Warm fit and prediction (s)", header=True)
    for name in "ten curves", "perovskites", "composite":
        for program in PROGRAMS:
            if name != "composite" or "SMT" not in program or "--all" in sys.argv:
                print_row(name, program, *alone(measure, program, name))


def botorch_runs(x, y, counts, rows):
    """How many runs BoTorch's mixed model and log expected improvement take to the lowest of a table."""
    import torch
    from botorch.acquisition import LogExpectedImprovement

    while y.argmin() not in rows:
        improvement = LogExpectedImprovement(
            botorch_model(x[rows], y[rows], counts), y[rows].min(), maximize=False
        )
        scores = improvement(torch.tensor(x)[:, None]).detach().numpy()
        scores[rows] = -np.inf
        rows = [*rows, scores.argmax()]
    return rows.index(y.argmin()) + 1


def optimise(seeds=range(10)):
    import jax

    import jaxsurr as js

    jax.config.update("jax_enable_x64", True)
    space = js.Space({"x": (0, 1), "curve": js.space.categorical(range(10))})
    results = [
        js.minimize(lambda p: ten_curves(**p), space, 40, key=jax.random.key(k), progress=False)
        for k in seeds
    ]
    print(
        "Ten curves, regret after 40 runs:",
        *(f"{each.best_y - TEN_CURVES_MINIMUM:.1g}" for each in results),
        flush=True,
    )

    table = read("perovskites")
    x, y = table.iloc[:, :3].astype("category"), table.hse_gap.to_numpy()
    space = js.Space({name: js.space.categorical(x[name].cat.categories) for name in x})
    row_of = {tuple(values): row for row, values in enumerate(x.to_numpy())}

    def gap(point):
        rows.append(row_of[tuple(point.values())])
        if rows[-1] == y.argmin():
            raise KeyboardInterrupt  # which ends the loop
        return y[rows[-1]]

    counts = []
    for seed in seeds:
        rows, first = [], np.random.default_rng(seed).permutation(len(y))[:8].tolist()
        js.minimize(gap, space, 80, key=jax.random.key(seed), initial=x.iloc[first], progress=False)
        counts.append(
            (len(rows) if y.argmin() in rows else np.inf, botorch_runs(coded(x)[0], y, coded(x)[1], first))
        )
    for program, found in zip(("jaxsurr", "BoTorch"), np.transpose(counts), strict=True):
        print(f"Perovskites, runs to the lowest gap, {program}: median {np.median(found):g} of", *found)


if __name__ == "__main__":
    sections = {"accuracy": accuracy, "optimisation": lambda: alone(optimise)}
    for name in [name for name in sections if name in sys.argv] or sections:
        sections[name]()
