"""Adaptive design beside live peers: python benchmarks/adaptive.py [section ...] [program ...]

The sections are minimize, hidden, ackley, wing, workers, solvers, step and explore. The programs are jaxsurr,
BoTorch and egobox, which get the same first design for each seed and otherwise keep their defaults.
"""

import multiprocessing
import os
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from problems import FUNCTIONS, branin
from programs import PROGRAMS, geometric_mean, print_row, score
from scipy.stats import qmc

import jaxsurr as js

js.setup()
sys.path.append(str(Path(__file__).parents[1] / "examples"))
import lattice  # noqa: E402

FEASIBLE = 1e-4  # egobox's tolerance on a constraint, granted to all


def hartmann(unit, fidelity=1.0):
    rates = [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
    centres = 1e-4 * np.array(
        [
            [1312, 1696, 5569, 124, 8283, 5886],
            [2329, 4135, 8307, 3736, 1004, 9991],
            [2348, 1451, 3522, 2883, 3047, 6650],
            [4047, 8828, 8732, 5743, 1091, 381],
        ]
    )
    return -np.exp(-np.sum(np.array(rates) * (unit - centres) ** 2, 1)) @ [0.9 + 0.1 * fidelity, 1.2, 3, 3.2]


def ackley_function(unit):
    x = 15 * unit - 5
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2))) - np.exp(np.mean(np.cos(2 * np.pi * x)))


class Task(NamedTuple):
    """A simulator on the unit cube, which returns the objective and then any constraints."""

    simulator: Callable
    inputs: int
    first: int
    runs: int
    lowest: Callable[[], float]
    constraints: int = 0
    batch: int = 1


TASKS = {
    "Branin": Task(lambda unit: branin(unit[None]), 2, 6, 30, lambda: 5 / (4 * np.pi)),
    "Hartmann 6": Task(hartmann, 6, 14, 70, lambda: -3.32236801141551),
    "Branin among 30": Task(lambda unit: branin(unit[None, :2]), 30, 20, 50, lambda: 5 / (4 * np.pi)),
    "Ackley 20": Task(ackley_function, 20, 40, 464, lambda: 0.0, batch=4),
    "wing": Task(
        lambda unit: lattice.drag_and_missing_lift(qmc.scale(unit[None], *lattice.BOUNDS.T)[0]),
        *(21, 44, 140, lattice.least_drag, 1),
    ),
}


def with_jaxsurr(simulator, task, x, seed):
    options = {"constraints": task.constraints, "batch": task.batch, "initial": x, "progress": False}
    js.minimize(simulator, [(0, 1)] * task.inputs, task.runs, key=jax.random.key(seed), **options)


def with_botorch(simulator, task, x, seed):
    import torch
    from botorch.acquisition import analytic
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)
    y, bounds = (
        np.array([simulator(point) for point in x]),
        torch.tensor([[0.0] * task.inputs, [1.0] * task.inputs]),
    )
    while len(x) < task.runs:
        model = SingleTaskGP(torch.tensor(x), torch.tensor(y))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        best = torch.tensor(y[(y[:, 1:] <= 0).all(1), 0].min(initial=y[:, 0].max()))
        if task.constraints:
            criterion = analytic.LogConstrainedExpectedImprovement(
                model, best, 0, {1: (None, 0.0)}, maximize=False
            )
        else:
            criterion = analytic.LogExpectedImprovement(model, best, maximize=False)
        point = optimize_acqf(criterion, bounds.double(), q=1, num_restarts=10, raw_samples=512)[0].numpy()
        x, y = np.r_[x, point], np.r_[y, simulator(point[0])[None]]


def with_egobox(simulator, task, x, seed):
    from egobox import Egor

    optimiser = Egor([[0.0, 1.0]] * task.inputs, n_cstr=task.constraints, x_doe=x, seed=seed)
    optimiser.minimize(lambda rows: np.array([simulator(row) for row in rows]), max_iters=task.runs - len(x))


OPTIMISERS = {"jaxsurr": with_jaxsurr, "BoTorch": with_botorch, "egobox": with_egobox}


def optimise(program, name, seed, runs=None):
    """The regret, and the median seconds between the adaptive runs."""
    task, values, times = TASKS[name]._replace(runs=runs or TASKS[name].runs), [], []

    def simulator(point):
        values.append(np.ravel(task.simulator(np.clip(point, 0, 1))))
        times.append(time.perf_counter())
        return values[-1]

    OPTIMISERS[program](simulator, task, qmc.LatinHypercube(task.inputs, seed=seed).random(task.first), seed)
    best = min((value[0] for value in values[: task.runs] if (value[1:] <= FEASIBLE).all()), default=np.inf)
    return best - task.lowest(), np.median(np.diff(times[task.first - 1 :]))


def regrets(pool, cases, seeds):
    """A row for each case: a program, a problem and its number of runs."""
    columns = "Median regret", "Lowest", "Highest", "Seeds above 0.05"
    print_row("Program", "Problem", "Runs", *columns, header=True)
    jobs = [[pool.submit(optimise, *case[:2], seed, case[2]) for seed in range(seeds)] for case in cases]
    for case, results in zip(cases, jobs, strict=True):
        regret = np.array([result.result()[0] for result in results])
        quantiles = (f"{value:.2g}" for value in np.quantile(regret, [0.5, 0, 1]))
        print_row(*case, *quantiles, f"{np.sum(regret > 0.05)} of {seeds}")


def minimize(pool, programs):
    """jaxsurr has a quarter fewer runs than the peers."""
    share = {program: 0.75 if program == "jaxsurr" else 1 for program in programs}
    names = "Branin", "Hartmann 6"
    regrets(
        pool, [(each, name, int(share[each] * TASKS[name].runs)) for name in names for each in programs], 10
    )


def hidden(pool, programs):
    regrets(pool, [(program, "Branin among 30", 50) for program in programs], 5)


def ackley(pool, programs):
    regrets(pool, [("jaxsurr", "Ackley 20", 464)], 2)


def wing(pool, programs):
    print(f"The least drag is {lattice.least_drag():.5g}.\n")
    regrets(pool, [(program, "wing", 140) for program in programs], 3)


def with_workers(seed, count, runs=40):
    """The regret on Branin, and how busy the workers are: until the last run starts, and in all.

    With several workers, a run takes from 3 to 18 s.
    """
    spans, rng = [], np.random.default_rng(seed)

    def simulator(point):
        start = time.perf_counter()
        time.sleep(rng.uniform(3, 18) * (count > 1))
        spans.append((start, time.perf_counter()))
        return branin(point[None])

    result = js.minimize(
        simulator, [(0, 1)] * 2, runs, key=jax.random.key(seed), workers=count, progress=False
    )
    spans = np.array(spans) - np.min(spans)
    busy = [np.ptp(spans.clip(max=end), 1).sum() / count / end for end in spans.max(0)]
    return result.best_y - 5 / (4 * np.pi), *busy


def workers(pool, programs):
    print_row("Workers", "Median regret", "Busy until the last run starts", "Busy in all", header=True)
    for count in 4, 1:
        regret, *busy = np.median(list(pool.map(with_workers, range(5), [count] * 5)), 0)
        print_row(count, f"{regret:.2g}", *(f"{share:.1%}" * (count > 1) for share in busy))


def with_solvers(seed, cheap):
    """The regret on Hartmann 6 for the cost of 36 costly runs, with any `cheap` solver beside."""
    options = {"key": jax.random.key(seed), "progress": False}
    if cheap is None:
        result = js.minimize(hartmann, [(0, 1)] * 6, 36, **options)
    else:
        simulators = [partial(hartmann, fidelity=0.0), hartmann]
        result = js.minimize(simulators, [(0, 1)] * 6, 36, costs=[cheap, 1], **options)
    return (
        result.best_y - TASKS["Hartmann 6"].lowest(),
        len(result.y),
        np.sum(result.solver == result.solver.max()),
    )


def solvers(pool, programs):
    """Studies end near the minimum or near a local one, so the median of a few seeds is a matter of luck."""
    columns = "Seeds", "Mean regret", "Highest", "Median regret", "Runs", "Costly runs"
    print_row("A cheap run's cost", *columns, header=True)
    for cheap, seeds in (None, 20), (1 / 5, 20), (5 / 6, 4):
        found = np.array(list(pool.map(with_solvers, range(seeds), [cheap] * seeds)))
        cells = seeds, found[:, 0].mean(), found[:, 0].max(), *np.median(found, 0)
        print_row(f"{cheap:.2f}" if cheap else "none", *(f"{value:.3g}" for value in cells))


def step(pool, programs):
    print_row("Median step (s)", *programs, header=True)
    for name in ("Branin", "Hartmann 6"):
        print_row(name, *(f"{pool.submit(optimise, p, name, 0).result()[1]:.2f}" for p in programs))


def explore_errors(name, seeds=5):
    """The errors of `js.explore`, and of `js.fit` on a Latin hypercube of the same size."""
    problem, fit, errors = FUNCTIONS[name], PROGRAMS["js.fit"](), []
    for seed in range(seeds):
        split, bounds = problem(seed), [(0, 1)] * problem.inputs
        simulator = lambda point: problem.function(point[None])  # noqa: E731
        model = js.explore(simulator, bounds, problem.runs, key=jax.random.key(seed), progress=False).model
        adaptive = score(lambda x, model=model: (js.predict(model, x).mean, js.predict(model, x).var), split)
        errors.append((adaptive[0], score(fit(split.x, split.y, False), split)[0]))
    return [geometric_mean(each) for each in np.transpose(errors)]


def explore(pool, programs):
    print_row("Problem", "Runs", "js.explore", "Latin hypercube", "Ratio", header=True)
    ratios = []
    for name, (adaptive, one_shot) in zip(FUNCTIONS, pool.map(explore_errors, FUNCTIONS), strict=True):
        ratios.append(adaptive / one_shot)
        print_row(name, FUNCTIONS[name].runs, f"{adaptive:.2g}", f"{one_shot:.2g}", f"{ratios[-1]:.2f}")
    print_row("**mean**", "", "", "", f"**{geometric_mean(ratios):.2f}**")


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = "1"  # one task for each core
    every = minimize, hidden, ackley, wing, workers, solvers, step, explore
    sections = [section for section in every if section.__name__ in sys.argv]
    programs = [program for program in OPTIMISERS if program in sys.argv] or list(OPTIMISERS)
    with ProcessPoolExecutor(
        None, multiprocessing.get_context("spawn"), warnings.simplefilter, ("ignore",)
    ) as pool:
        for section in sections or every:
            print(f"\n{section.__name__}\n")
            section(pool, programs)
