"""Failure probabilities and polynomial chaos: python benchmarks/reliability.py [failures] [chaos]

The limit states are standard ones; those with RP numbers are from the TNO reliability challenge. The chaos
section runs OpenTURNS' LARS with corrected leave-one-out, at the total degree that this estimate prefers.
"""

import os
import sys
import time
from functools import partial

import jax
import numpy as np
from problems import FUNCTIONS, Table
from programs import geometric_mean, print_row
from scipy import stats
from speed import timed

import jaxsurr as js

js.setup()
SEEDS, NORMAL = 5, stats.norm()


def lognormal(mean, variation):
    spread = np.log1p(variation**2) ** 0.5
    return stats.lognorm(spread, scale=mean * np.exp(-(spread**2) / 2))


def four_branches(a, b):
    return min(3 + 0.1 * (a - b) ** 2 - abs(a + b) / 2**0.5, 6 / 2**0.5 - abs(a - b))


def rastrigin(*u):
    return 10 - sum(each**2 - 5 * np.cos(2 * np.pi * each) for each in u)


def oscillator(mass, first, second, reach, duration, force):
    frequency = np.sqrt((first + second) / mass)
    return 3 * reach - abs(2 * force * np.sin(frequency * duration / 2) / (mass * frequency**2))


def damped_oscillator(mp, ms, kp, ks, zp, zs, intensity, capacity):
    wp, ws = np.sqrt(kp / mp), np.sqrt(ks / ms)
    wa, za = (wp + ws) / 2, (zp + zs) / 2
    a = np.pi * intensity / (4 * zs * ws**3)
    b = za * zs / (zp * zs * (4 * za**2 + ((wp - ws) / wa) ** 2) + ms / mp * za**2)
    return capacity - 3 * ks * np.sqrt(a * b * (zp * wp**3 + zs * ws**3) * wp / (4 * za * wa**4))


SPRINGS = [stats.norm(*each) for each in ((1, 0.05), (1, 0.1), (0.1, 0.01), (0.5, 0.05), (1, 0.2))]
DAMPED = (1.5, 0.1), (0.01, 0.1), (1, 0.2), (0.01, 0.2), (0.05, 0.4), (0.02, 0.5), (100, 0.1), (15, 0.1)
# Each limit state, its inputs, its budget and its probability.
LIMIT_STATES = {
    "four branches": (four_branches, [NORMAL] * 2, 60, 4.457331e-3),
    "Rastrigin": (rastrigin, [NORMAL] * 2, 200, 7.29e-2),
    "oscillator": (oscillator, [*SPRINGS, stats.norm(1, 0.2)], 25, 2.88e-2),
    "oscillator, rare": (oscillator, [*SPRINGS, stats.norm(0.45, 0.075)], 35, 1.55e-8),
    "damped oscillator": (damped_oscillator, [lognormal(*each) for each in DAMPED], 150, 4.76e-3),
    "RP28": (
        lambda a, b: a * b - 146.14,
        [stats.norm(78064, 11710), stats.norm(0.0104, 0.00156)],
        40,
        1.453e-7,
    ),
    "RP54": (lambda *x: sum(x) - 8.951, [stats.expon()] * 20, 80, 9.9060e-4),
    "RP107": (lambda *u: 5 * 10**0.5 - sum(u), [NORMAL] * 10, 30, 2.8665e-7),
}


def space_of(inputs):
    return js.Space({f"x{j}": each for j, each in enumerate(inputs)})


def trial(name, seed):
    """The estimate and its limits over the true probability, and the seconds of a step at up to 100 runs."""
    (function, inputs, budget, truth), times = LIMIT_STATES[name], []

    def simulator(point):
        times.append(time.perf_counter())
        return function(*point.values())

    found = js.failure_probability(
        simulator, space_of(inputs), budget, key=jax.random.key(seed), progress=False
    )
    return *np.divide([found.probability, *found.interval()], truth), np.median(np.diff(times[:105])[-10:])


def failures(names=LIMIT_STATES, seeds=SEEDS):
    columns = (
        "Median estimate over the truth",
        "Lowest",
        "Highest",
        "Intervals that hold",
        "Upper over lower limit",
    )
    print_row("Problem", "Runs", "Probability", *columns, "Step (s)", header=True)
    for name in names:
        ratio, lower, upper, step = np.transpose([trial(name, seed) for seed in range(seeds)])
        held = f"{np.sum((lower <= 1) & (upper >= 1))} of {seeds}"
        cells = (f"{value:.3f}" for value in np.quantile(ratio, [0.5, 0, 1]))
        runs, truth = LIMIT_STATES[name][2:]
        print_row(
            name,
            runs,
            f"{truth:.3g}",
            *cells,
            held,
            f"{np.median(upper / lower):.2f}",
            f"{np.median(step):.2f}",
        )


def with_openturns(x, y, marginals):
    """That of the best degree, which rises until two in a row gain nothing, or the terms are too many."""
    import openturns as ot

    ot.Log.Show(ot.Log.NONE)
    basis = ot.OrthogonalProductPolynomialFactory(
        [ot.StandardDistributionPolynomialFactory(each) for each in marginals]
    )
    strategy = ot.LeastSquaresStrategy(
        ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
    )
    found = []
    for degree in range(1, 15):
        size = basis.getEnumerateFunction().getBasisSizeFromTotalDegree(degree)
        if size > 3500 or len(found) > 2 + np.argmin([error for error, _ in found] or [0]):
            break
        algorithm = ot.FunctionalChaosAlgorithm(
            x, y[:, None], ot.JointDistribution(marginals), ot.FixedStrategy(basis, size), strategy
        )
        algorithm.run()
        result = algorithm.getResult()
        found.append((min(result.getErrorHistory()), result.getMetaModel()))
    model = min(found, key=lambda each: each[0])[1]
    return lambda points: np.ravel(model(points))


def chaos_problems():
    import openturns as ot

    for name, problem in FUNCTIONS.items():
        yield name, problem, [(0, 1)] * problem.inputs, [ot.Uniform(0, 1)] * problem.inputs
    if "JAXSURR_DATA" in os.environ:
        means, scale = (2.1e11, 2.1e11, 2e-3, 1e-3), 7.5e3 * 6**0.5 / np.pi
        ours = [lognormal(mean, 0.1) for mean in means] + [
            stats.gumbel_r(5e4 - np.euler_gamma * scale, scale)
        ] * 6
        theirs = [ot.LogNormalMuSigma(mean, mean / 10).getDistribution() for mean in means]
        yield (
            "truss",
            Table("truss", 10, None),
            space_of(ours),
            theirs + [ot.GumbelMuSigma(5e4, 7.5e3).getDistribution()] * 6,
        )


def chaos(peer=True):
    columns = "RMS error", "Over OpenTURNS'", "Coverage", "Warm fit (s)", "OpenTURNS (s)"
    print_row("Problem", "Runs", *columns, header=True)
    ratios = []
    for name, problem, space, marginals in chaos_problems():
        rows = []
        for seed in range(1 if name == "truss" else SEEDS):
            data = problem(seed)
            _, ours, model = timed(partial(js.chaos.fit, data.x, data.y, space), 0)
            prediction, start = js.predict(model, data.x_test), time.perf_counter()
            other = with_openturns(data.x, data.y, marginals) if peer else lambda _: 0
            theirs = time.perf_counter() - start
            errors = np.asarray(prediction.mean) - data.y_test, other(data.x_test) - data.y_test
            error, their_error = np.sqrt(np.mean(np.square(errors), 1)) / data.y_test.std()
            rows.append(
                [error, error / their_error, np.mean(np.abs(errors[0]) < 1.96 * prediction.std), ours, theirs]
            )
        cells = [geometric_mean(each) for each in np.transpose(rows)]
        ratios.append(cells[1])
        print_row(name, len(data.x), *(f"{value:.2g}" for value in cells))
    print(f"\nGeometric mean of the ratio: {geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    for section in [each for each in (failures, chaos) if each.__name__ in sys.argv] or (failures, chaos):
        section()
