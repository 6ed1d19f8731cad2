"""The standard problems, on which `js.fit` was designed: nine test functions and five tables of real data.

A function maps points (n, d) of the unit cube to responses (n,). A problem maps a seed to a `Split`.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

Function = Callable[[np.ndarray], np.ndarray]


class Split(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    noisy: bool


def on(*ranges: tuple[float, float]) -> Callable[[Callable[..., np.ndarray]], Function]:
    """Turn a formula with one argument for each of the `ranges` into a function on the unit cube."""
    lower, upper = np.transpose(ranges)
    return lambda formula: lambda unit: formula(*(lower + unit * (upper - lower)).T)


class Simulated(NamedTuple):
    """A Latin hypercube of runs and 2,000 uniform test points, with noise as a share of the spread."""

    function: Function
    inputs: int
    runs: int
    noise: float = 0.0

    def __call__(self, seed: int) -> Split:
        rng = np.random.default_rng(1000 + seed)
        x, x_test = (
            qmc.LatinHypercube(self.inputs, seed=seed).random(self.runs),
            rng.random((2000, self.inputs)),
        )
        y, y_test = self.function(x), self.function(x_test)
        noise = rng.normal(0, self.noise * y_test.std(), len(y) + len(y_test))
        return Split(x, y + noise[: len(y)], x_test, y_test + noise[len(y) :], self.noise > 0)


class Table(NamedTuple):
    """Random rows of a file in JAXSURR_DATA against the rest, or its own training and test files."""

    stem: str
    inputs: int
    runs: int | None
    noisy: bool = False

    def __call__(self, seed: int) -> Split:
        def read(suffix: str) -> np.ndarray:
            return np.loadtxt(
                Path(os.environ["JAXSURR_DATA"], f"{self.stem}{suffix}.csv"), delimiter=",", skiprows=1
            )

        if self.runs is None:
            train, test = read("_train"), read("_test")
        else:
            rows = np.random.default_rng(seed).permutation(read(""))
            train, test = rows[: self.runs], rows[self.runs :]
        d = self.inputs
        return Split(train[:, :d], train[:, d], test[:, :d], test[:, d], self.noisy)


@on((-5, 10), (0, 15))
def branin(a, b):
    valley = b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6
    return valley**2 + (10 - 10 / (8 * np.pi)) * np.cos(a) + 10


@on(*[(-np.pi, np.pi)] * 3)
def ishigami(a, b, c):
    return np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a)


@on((50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300))
def otl_circuit(rb1, rb2, rf, rc1, rc2, gain):
    load = gain * (rc2 + 9)
    share = load / (load + rf)
    return (12 * rb2 / (rb1 + rb2) + 0.74) * share + 11.35 * (1 - share) + 0.74 * rf * share / rc1


def g_function(unit):
    a = np.array([0, 1, 4.5, 9, 99, 99])
    return np.prod((4 * np.abs(unit - 0.5) + a) / (1 + a), axis=1)


@on((30, 60), (0.005, 0.02), (0.002, 0.01), (1000, 5000), (90_000, 110_000), (290, 296), (340, 360))
def piston(mass, area, volume, spring, pressure, ambient, filling):
    force = pressure * area + 19.62 * mass - spring * volume / area
    gas = pressure * volume * ambient / filling
    expanded = area * (np.sqrt(force**2 + 4 * spring * gas) - force) / (2 * spring)
    return 2 * np.pi * np.sqrt(mass / (spring + gas * (area / expanded) ** 2))


BOREHOLE = [
    (0.05, 0.15),
    (100, 50_000),
    (63_070, 115_600),
    (990, 1110),
    (63.1, 116),
    (700, 820),
    (1120, 1680),
    (9855, 12_045),
]


@on(*BOREHOLE)
def borehole(radius, influence, upper, upper_head, lower, lower_head, length, conductivity):
    log_ratio = np.log(influence / radius)
    resistance = log_ratio / upper + log_ratio / lower + 2 * length / (radius**2 * conductivity)
    return 2 * np.pi * (upper_head - lower_head) / resistance


def robot_arm(unit):
    angles, lengths = np.cumsum(2 * np.pi * unit[:, :4], axis=1), unit[:, 4:]
    return np.hypot(np.sum(lengths * np.cos(angles), axis=1), np.sum(lengths * np.sin(angles), axis=1))


@on(
    (150, 200),
    (220, 300),
    (6, 10),
    (-10, 10),
    (16, 45),
    (0.5, 1),
    (0.08, 0.18),
    (2.5, 6),
    (1700, 2500),
    (0.025, 0.08),
)
def wing_weight(area, fuel, aspect, sweep, pressure, taper, thickness, load, weight, paint):
    shape = aspect**0.6 * np.cos(np.deg2rad(sweep)) ** -0.9 * taper**0.04 * (100 * thickness) ** -0.3
    return (
        0.036 * area**0.758 * fuel**0.0035 * pressure**0.006 * shape * (load * weight) ** 0.49 + area * paint
    )


def welch(unit):
    x = unit - 0.5
    slopes = np.array([0, 5, 8, 0, 100, -3, 3, 0, -9, -1, -7, 0, 0, -4, 6, 0, -1, -3, -500, 0]) / 100
    curved = 5 * (x[:, 3] - x[:, 19]) ** 2 + 40 * x[:, 18] ** 3 + x[:, 12] ** 2 / 4
    return 5 * x[:, 11] / (1 + x[:, 0]) + curved + x @ slopes


FUNCTIONS = {
    "Branin": Simulated(branin, 2, 30),
    "Ishigami": Simulated(ishigami, 3, 100),
    "OTL circuit": Simulated(otl_circuit, 6, 60),
    "g-function": Simulated(g_function, 6, 120),
    "piston": Simulated(piston, 7, 140),
    "borehole": Simulated(borehole, 8, 80),
    "robot arm": Simulated(robot_arm, 8, 240),
    "wing weight": Simulated(wing_weight, 10, 100),
    "Welch": Simulated(welch, 20, 200),
}
TABLES = {
    "IRSN criticality": Table("irsn", 5, None),
    "building energy": Table("energy", 8, 200),
    "B777 thrust": Table("b777_engine", 3, 150),
    "airfoil noise": Table("airfoil_noise", 5, 400, noisy=True),
    "Meuse zinc": Table("meuse", 3, 100, noisy=True),
}
