"""Designs that engineers use, crossed with random responses of many kinds.

Half of the studies set the constants of `js.fit` (see calibration.py). The other half only check them.
"""

import itertools

import numpy as np
from problems import Split
from scipy.stats import qmc


def lattice(*levels):
    return np.array(list(itertools.product(*(np.linspace(0, 1, count) for count in levels))))


def hypercube(rng, n, d):
    return qmc.LatinHypercube(d, seed=rng).random(n)


def inside(rng, d, margin=0.0):
    return rng.uniform(-margin, 1 + margin, (600, d))


def box_behnken(d):
    cube = lattice(*[3] * d)
    return cube[np.isin((cube != 0.5).sum(1), (0, 2))]


def with_a_gap(rng):
    x, points = hypercube(rng, 50, 2), inside(rng, 2)
    return x[np.hypot(*(x - 0.5).T) > 0.28][:40], points


def clusters(rng):
    centres = hypercube(rng, 8, 4)
    return np.r_[hypercube(rng, 16, 4), np.repeat(centres, 3, 0) + 0.03 * rng.normal(size=(24, 4))], inside(
        rng, 4
    )


def one_at_a_time(rng):
    star = [np.where(np.arange(4) == j, value, 0.5) for j in range(4) for value in (0, 0.25, 0.75, 1)]
    return np.r_[[np.full(4, 0.5)], star, hypercube(rng, 8, 4)], inside(rng, 4)


def skewed(rng):
    x = rng.beta(1.2, 3, (640, 4))
    return x[:40], x[40:]


def some_levels(rng):
    x = hypercube(rng, 70, 7)
    return np.c_[np.round(2 * x[:, :2]) / 2, np.round(3 * x[:, 2]) / 3, x[:, 3:]], inside(rng, 7)


# Each gives runs and test points.
DESIGNS = {
    "hypercube of 10 in 2": lambda rng: (hypercube(rng, 10, 2), inside(rng, 2)),
    "hypercube of 32 in 4": lambda rng: (hypercube(rng, 32, 4), inside(rng, 4)),
    "random, 70 in 7": lambda rng: (rng.random((70, 7)), inside(rng, 7)),
    "beyond the box": lambda rng: (hypercube(rng, 36, 4), inside(rng, 4, 0.3)),
    "5 × 5": lambda rng: (lattice(5, 5), inside(rng, 2)),
    "9 × 3": lambda rng: (lattice(9, 3), inside(rng, 2)),
    "3 × 3 × 2 × 2": lambda rng: (lattice(3, 3, 2, 2), inside(rng, 4)),
    "Box-Behnken": lambda rng: (box_behnken(4), inside(rng, 4, -0.1)),
    "sweeps, 4 × 20": lambda rng: (lattice(4, 20), inside(rng, 2)),
    "a gap": with_a_gap,
    "clusters": clusters,
    "one at a time": one_at_a_time,
    "skewed": skewed,
    "some levels": some_levels,
    "noise": lambda rng: (hypercube(rng, 40, 4), inside(rng, 4)),
}


def waves(rng, d, tails):
    """A draw of a stationary process, by random features. The lower `tails` is, the rougher it is."""
    frequencies = rng.normal(size=(d, 200)) * np.sqrt(tails / rng.chisquare(tails, 200))
    frequencies *= rng.uniform(0.3, 4, (d, 1)) / d**0.35
    phases, sizes = rng.uniform(0, 2 * np.pi, 200), rng.normal(size=200)
    return lambda x: np.cos(x @ frequencies + phases) @ sizes


def polynomial(rng, d):
    powers = rng.multinomial(3, np.r_[np.full(d, 0.7 / d), 0.3], d + 2)[:, :d]
    sizes, centre = rng.normal(size=d + 2), rng.uniform(0, 0.6, d)
    return lambda x: np.prod((x - centre)[:, None] ** powers, 2) @ sizes + 0.2 * x[:, 0]


def additive(rng, d):
    rates, phases, sizes = rng.uniform(1, 5, d), rng.uniform(0, 6, d), rng.lognormal(0, 0.7, d)
    return lambda x: np.sin(rates * x + phases) @ sizes


def near_power_law(rng, d):
    first, second, shift = rng.normal(0, 1.6 / d**0.3, (2, d)), rng.uniform(0.05, 0.5), rng.uniform(0.5, 2, d)
    return lambda x: np.exp(np.log(x + shift) @ first.T - np.log(0.5 + shift) @ first.T) @ [1, second]


def of_a_sum(shape):
    def make(rng, d):
        direction, slopes = rng.normal(size=d), 0.2 * rng.normal(size=d)
        return lambda x: shape((x - 0.45) @ direction / np.linalg.norm(direction)) + x @ slopes

    return make


def peak(rng, d):
    centre, widths = rng.uniform(0.2, 0.8, d), rng.uniform(0.3, 0.8, d) * d**0.3
    return lambda x: 1 / (1 + np.sum(((x - centre) / widths) ** 2, 1)) ** 2


RESPONSES = {
    "smooth": lambda rng, d: waves(rng, d, 100),
    "rough": lambda rng, d: waves(rng, d, 3),
    "polynomial": polynomial,
    "additive": additive,
    "near a power law": near_power_law,
    "threshold": of_a_sum(lambda s: 1 / (1 + np.exp(-6 * s))),
    "kink": of_a_sum(np.abs),
    "peak": peak,
}


def studies(seed):
    """Each design with each response, by their names. Even seeds set constants, and odd ones check them."""
    for number, (design, response) in enumerate(itertools.product(DESIGNS, RESPONSES)):
        rng = np.random.default_rng([7, seed, number])
        x, points = DESIGNS[design](rng)
        function = RESPONSES[response](rng, x.shape[1])
        y, truth = function(x), function(points)
        noise = 0.1 * truth.std() * rng.normal(size=len(y) + len(truth)) * (design == "noise")
        yield (
            (design, response),
            Split(x, y + noise[: len(y)], points, truth + noise[len(y) :], design == "noise"),
        )
