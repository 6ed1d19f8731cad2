"""Simulators that other processes can import."""

import numpy as np


def bowl(x):
    return (x[0] - 0.3) ** 2 + 2 * (x[1] - 0.6) ** 2


def crashing_bowl(x):
    if x[0] > 0.7:
        raise FloatingPointError("the solver diverged")
    return np.nan if x[1] < 0.25 else bowl(x)
