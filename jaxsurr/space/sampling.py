"""Quasi-random points of the unit cube."""

import warnings
from collections.abc import Callable

import jax
import numpy as np
from jax import Array
from scipy.special import ndtr


def seed_of(key: Array, *streams: int) -> list[int]:
    """A seed for NumPy and SciPy, from a JAX key that can be read."""
    return [*np.ravel(jax.random.key_data(key)).tolist(), *streams]


def sobol_sequence(d: int, seed: int | list[int] | None) -> Callable[[tuple[int, int]], np.ndarray]:
    """A function from a shape (n, d) to the next points of a Sobol sequence, scrambled if it has a seed."""
    from scipy.stats import qmc  # slow to import

    sequence = qmc.Sobol(d, scramble=seed is not None, rng=np.random.default_rng(seed))

    def draw(shape: tuple[int, int]) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):  # that powers of two balance best
            return sequence.random(shape[0])

    return draw


def normal_to_unit(scores: np.ndarray) -> np.ndarray:
    """Φ of normal scores, kept off zero and one, which stand for the ends of a random input's range."""
    return ndtr(scores).clip(1e-16, 1 - 2e-16)
