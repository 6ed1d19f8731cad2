"""Several objectives beside BoTorch's qLogNEHVI: python benchmarks/pareto.py [section ...] [program ...]

The sections are fronts and step. All programs get the same first design and the same noise for each seed.
BoTorch needs the reference point, and is told the variance of the noise. The program `told` is jaxsurr with
both, and `jaxsurr` has neither.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import moocore
import numpy as np
from problems import branin
from programs import geometric_mean, print_row
from scipy.stats import qmc
from speed import alone

SEEDS, ROOT_2 = 5, 2**0.5


def branin_currin(x):
    a, b = x
    decay = 1 - np.exp(-1 / (2 * max(b, 1e-300)))
    ratio = np.polyval([2300, 1900, 2092, 60], a) / np.polyval([100, 500, 4, 20], a)
    return [branin(x[None])[0], decay * ratio]


def c2_dtlz2(x):
    f = (1 + np.sum((x[1:] - 0.5) ** 2)) * np.array([np.cos(np.pi * x[0] / 2), np.sin(np.pi * x[0] / 2)])
    at_ends = np.min((f - 1) ** 2 + f[::-1] ** 2 - 0.2**2)
    return [*f, min(at_ends, np.sum((f - 1 / ROOT_2) ** 2 - 0.2**2))]


def four_bar_truss(x):
    a, b, c, d = x
    return [200 * (2 * a + ROOT_2 * b + c**0.5 + d), 0.02 * (1 / a + ROOT_2 / b - ROOT_2 / c + 1 / d)]


def pressure_vessel(x):
    (a, b), (c, d) = x[:2] / 16, x[2:]
    limits = [a - 0.0193 * c, b - 0.00954 * c, np.pi * c**2 * d + 4 * np.pi * c**3 / 3 - 1296000]
    cost = 0.6224 * a * c * d + 1.7781 * b * c**2 + 3.1661 * a**2 * d + 19.84 * a**2 * c
    return [cost, -np.minimum(limits, 0).sum()]


def vehicle_safety(x):
    a, b, c, d, e = x
    mass = 1640.2823 + x @ [2.3573285, 2.3220035, 4.5688768, 7.7213633, 4.4559504]
    shock = 6.5856 + x @ [1.15, -1.0427, 0.9738, 0.8364, 0] + x**2 @ [-0.1106, 0, -0.3437, 0.1764, 0]
    shock += -0.3695 * a * d + 0.0861 * a * e + 0.3628 * b * d
    intrusion = -0.0551 + x @ [0.0181, 0.1024, 0.0421, 0, 0] + x**2 @ [0, -0.0241, 0, 0.0109, 0]
    intrusion += -0.0073 * a * b + 0.024 * b * c - 0.0118 * b * d - 0.0204 * c * d - 0.008 * c * e
    return [mass, shock, intrusion]


class Task(NamedTuple):
    """A function that returns the objectives and then any constraints. Its first inputs may be integers."""

    function: Callable
    bounds: list
    runs: int
    reference: list
    best: float
    constraints: int = 0
    integers: int = 0
    noise: tuple = ()

    def point(self, unit):
        lower, upper = np.transpose(self.bounds)
        x = lower + unit * (upper - lower)
        return np.where(np.arange(len(lower)) < self.integers, np.round(x), x)


# The RE problems are those of Tanabe and Ishibuchi (2020).
TASKS = {
    "Branin-Currin": Task(branin_currin, [(0, 1)] * 2, 86, [18, 6], 59.3601, noise=(15.19, 0.63)),
    "C2-DTLZ2": Task(c2_dtlz2, [(0, 1)] * 4, 50, [1.1, 1.1], 0.39964, constraints=1),
    "RE21": Task(four_bar_truss, [(1, 3), (ROOT_2, 3), (ROOT_2, 3), (1, 3)], 40, [3050, 0.0437], 54.4541),
    "RE23": Task(
        pressure_vessel,
        [(1, 100), (1, 100), (10, 200), (10, 240)],
        50,
        [6435, 1417500],
        8.74975e9,
        integers=2,
    ),
    "RE34": Task(vehicle_safety, [(1, 3)] * 5, 50, [1864.72022, 11.81993945, 0.2903999384], 246.8161),
}


def with_jaxsurr(simulator, task, x, seed, **options):
    import jax

    import jaxsurr as js

    js.setup()
    inputs = {
        f"x{j}": js.space.integer(*ends) if j < task.integers else ends for j, ends in enumerate(task.bounds)
    }
    js.minimize(
        (lambda point: simulator(np.array(list(point.values()), float))) if task.integers else simulator,
        js.Space(inputs) if task.integers else task.bounds,
        task.runs,
        key=jax.random.key(seed),
        objectives=len(task.reference),
        constraints=task.constraints,
        initial=x,
        progress=False,
        **options,
    )


def with_botorch(simulator, task, x, seed):
    import torch
    from botorch.acquisition.multi_objective import IdentityMCMultiOutputObjective, logei
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)
    (lower, upper), y = np.transpose(task.bounds), np.array([simulator(point) for point in x])
    cube, objectives = torch.tensor([[0.0], [1.0]]).double().expand(2, len(lower)), len(task.reference)
    while len(x) < task.runs:
        unit = torch.tensor((x - lower) / (upper - lower))
        noise = torch.tensor(np.square(task.noise)).expand(y.shape) if task.noise else None
        model = SingleTaskGP(unit, torch.tensor(-y), noise)
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        criterion = logei.qLogNoisyExpectedHypervolumeImprovement(
            model,
            [-value for value in task.reference],
            unit,
            objective=IdentityMCMultiOutputObjective(list(range(objectives))),
            constraints=[lambda samples: -samples[..., -1]] if task.constraints else None,
            prune_baseline=True,
        )
        point = task.point(
            optimize_acqf(criterion, cube, q=1, num_restarts=10, raw_samples=512)[0][0].numpy()
        )
        x, y = np.r_[x, point[None]], np.r_[y, simulator(point)[None]]


def when_told(simulator, task, x, seed):
    noise = np.square(task.noise) if task.noise else None
    with_jaxsurr(simulator, task, x, seed, reference=task.reference, noise=noise)


OPTIMISERS = {"jaxsurr": with_jaxsurr, "told": when_told, "BoTorch": with_botorch}


def optimise(program, name, seed, steps=None):
    """The shortfall of the runs' true hypervolume, and the median seconds between the adaptive runs."""
    task, values, times, rng = TASKS[name], [], [], np.random.default_rng(seed)
    objectives, d = len(task.reference), len(task.bounds)

    def simulator(point):
        values.append(np.array(task.function(point)))
        times.append(time.perf_counter())
        return values[-1] + rng.normal(0, task.noise or 0.0)

    first = task.point(qmc.LatinHypercube(d, seed=seed).random(task.runs - steps if steps else 2 * d + 2))
    OPTIMISERS[program](simulator, task, first, seed)
    table = np.array(values)
    feasible = table[(table[:, objectives:] <= 0).all(1), :objectives]
    volume = moocore.hypervolume(feasible, ref=task.reference)
    return 1 - volume / task.best, np.median(np.diff(times[len(first) - 1 :]))


def over_seeds(program, name, seeds):
    return np.array([optimise(program, name, seed) for seed in range(seeds)])


def fronts(programs):
    print_row("Problem", "Runs", "Program", "Median shortfall", "Lowest", "Highest", header=True)
    medians = {program: [] for program in programs}
    for name, task in TASKS.items():
        for program in programs:
            shortfalls = alone(over_seeds, program, name, SEEDS)[:, 0]
            medians[program].append(np.median(shortfalls))
            cells = np.quantile(shortfalls, [0.5, 0, 1])
            print_row(name, task.runs, program, *(f"{value:.3g}" for value in cells))
    print("\nGeometric mean:", *(f"{name} {geometric_mean(each):.3g}" for name, each in medians.items()))


def step(programs):
    """The last twelve steps, after a larger first design."""
    print_row("Median step (s)", *programs, header=True)
    for name in TASKS:
        print_row(name, *(f"{alone(optimise, program, name, 0, 12)[1]:.2f}" for program in programs))


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    for section in [each for each in (fronts, step) if each.__name__ in sys.argv] or [fronts]:
        section([program for program in OPTIMISERS if program in sys.argv] or list(OPTIMISERS))
