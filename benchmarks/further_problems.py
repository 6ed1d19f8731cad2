"""Further test functions from the literature. They are held out: never tune `js.fit` on them."""

import numpy as np
from problems import Function, Simulated, on
from scipy.stats import ortho_group


def rotated(function: Function, inputs: int, used: int) -> Function:
    """A function of `used` oblique directions among more inputs."""
    directions = ortho_group.rvs(inputs, random_state=inputs)[:, :used]
    return lambda unit: function(0.5 + 0.75 * (unit - 0.5) @ directions)


@on((-2, 2), (-1, 1))
def six_hump_camel(a, b):
    return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + 4 * (b**2 - 1) * b**2


@on((0, 1), (0, 1))
def lim(a, b):
    return ((30 + 5 * a * np.sin(5 * a)) * (4 + np.exp(-5 * b)) - 100) / 6


def dette_pepelyshev(unit):
    return 100 * np.exp(-2 / unit ** np.array([1.75, 1.5, 1.25])).sum(1)


@on(*[(0, 1)] * 4)
def park(a, b, c, d):
    return a / 2 * (np.sqrt(1 + (b + c**2) * d / a**2) - 1) + (a + 3 * d) * np.exp(1 + np.sin(c))


@on((2.5e7, 3.3e7), (200, 800), (700, 1300), (1, 4), (1, 4))
def cantilever(modulus, horizontal, vertical, width, thickness):
    return 4e6 / (modulus * width * thickness) * np.hypot(vertical / thickness**2, horizontal / width**2)


@on((500, 3000), (15, 50), (49, 51), (54, 56), (7, 9), (55, 56), (4990, 5010), (295, 305))
def flood(flow, strickler, downstream, upstream, dyke, bank, length, width):
    height = (flow / (width * strickler * np.sqrt((upstream - downstream) / length))) ** 0.6
    return downstream + height - dyke - bank


def sobol_levitan(unit):
    return np.exp(unit @ np.repeat([0.6, 0.4], 10))


def morris(unit):
    x = unit[:, :10]
    pairs = (x.sum(1) ** 2 - (x**2).sum(1)) / 2
    return (np.sqrt(12) - 6 * np.sqrt(0.9)) * x.sum(1) + 12 * np.sqrt(0.1 / 9) * pairs


def bratley(unit):
    return np.cumprod(-unit, axis=1).sum(1)


def genz_continuous(unit):
    return np.exp(-np.abs(unit - np.linspace(0.3, 0.7, 5)) @ np.linspace(0.5, 3, 5))


def genz_product_peak(unit):
    return np.prod(1 / (np.linspace(2, 5, 4) ** -2 + (unit - np.linspace(0.3, 0.7, 4)) ** 2), axis=1)


def genz_oscillatory(unit):
    return np.cos(1 + unit @ np.linspace(0.3, 2.1, 10))


def genz_discontinuous(unit):
    return np.exp(unit @ [1.0, 0.7, 1.3]) * (unit[:, 0] < 0.7) * (unit[:, 1] < 0.8)


def levy(unit):
    w = 1 + (20 * unit - 11) / 4
    inner = np.sum((w[:, :-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:, :-1] + 1) ** 2), axis=1)
    return (
        np.sin(np.pi * w[:, 0]) ** 2 + inner + (w[:, -1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[:, -1]) ** 2)
    )


def styblinski_tang(unit):
    x = 10 * unit - 5
    return np.sum(x**4 - 16 * x**2 + 5 * x, axis=1) / 2


def griewank(unit):
    x = 8 * unit - 4
    return (
        np.sum(x**2, axis=1) / 4000 - np.prod(np.cos(x / np.sqrt(np.arange(1, x.shape[1] + 1))), axis=1) + 1
    )


def schwefel_max(unit):
    return np.max(np.abs(2 * unit - 1), axis=1)


def linkletter(unit):
    return np.sin(unit[:, 0]) + np.sin(5 * unit[:, 1])


FURTHER = {
    "six-hump camel": Simulated(six_hump_camel, 2, 40),
    "Lim": Simulated(lim, 2, 12),
    "Dette–Pepelyshev": Simulated(dette_pepelyshev, 3, 30),
    "Park": Simulated(park, 4, 40),
    "cantilever": Simulated(cantilever, 5, 25),
    "flood": Simulated(flood, 8, 24),
    "Sobol–Levitan": Simulated(sobol_levitan, 20, 60),
    "Morris": Simulated(morris, 30, 120),
    "Bratley": Simulated(bratley, 8, 80),
    "Levy": Simulated(levy, 4, 120),
    "Griewank": Simulated(griewank, 5, 100),
    "Schwefel 2.21": Simulated(schwefel_max, 3, 60),
    "Genz continuous": Simulated(genz_continuous, 5, 100),
    "Genz discontinuous": Simulated(genz_discontinuous, 3, 75),
    "Genz product peak": Simulated(genz_product_peak, 4, 120),
    "Genz oscillatory": Simulated(genz_oscillatory, 10, 100),
    "rotated Styblinski–Tang": Simulated(rotated(styblinski_tang, 4, 4), 4, 100),
    "rotated Griewank": Simulated(rotated(griewank, 5, 5), 5, 100),
    "rotated camel": Simulated(rotated(six_hump_camel, 10, 2), 10, 120),
    "camel, 5% noise": Simulated(six_hump_camel, 2, 40, 0.05),
    "Park, 10% noise": Simulated(park, 4, 40, 0.1),
    "flood, 20% noise": Simulated(flood, 8, 80, 0.2),
    "Linkletter, 10% noise": Simulated(linkletter, 10, 100, 0.1),
}
