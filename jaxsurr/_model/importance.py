"""How a function's variance divides among independent inputs, from two samples of them."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurr._jax.numerics import eps
from jaxsurr._model.dataset import Runs

_PAIRS = 1024  # of runs, from which `total_effects` are estimated


def pick_freeze(function: Callable[[Array], Array], a: Array, b: Array) -> Array:
    """Values (d + 2, m, ...) at a (m, d) with each input in turn taken from b; then at a, and at b."""
    d = a.shape[1]
    swaps = np.concatenate([np.eye(d + 1, d), np.ones((1, d))]).astype(bool)
    return lax.map(lambda swap: function(jnp.where(swap[None], b, a)), swaps)


def variance_fractions(parts: Array, variance: Array, level: Array) -> Array:
    """Parts (d, ...) as shares of a variance; zero if that is but the rounding of values near `level`."""
    varies = variance > (10 * eps(variance) * level) ** 2
    return parts * (varies / jnp.where(varies, variance, 1.0))[None]


def first_and_total(values: Array) -> Array:
    """First-order and total indices (2, d, ...) from `pick_freeze`: Saltelli's and Jansen's estimators."""
    mean, variance = jnp.mean(values[-2:], (0, 1)), jnp.var(values[-2:], (0, 1))
    change = values[:-2] - values[-2:-1]
    parts = jnp.mean((values[-1:] - mean[None, None]) * change, 1), jnp.mean(change**2, 1) / 2
    return jnp.stack([variance_fractions(part, variance, mean) for part in parts])


def total_effects(function: Callable[[Array], Array], runs: Runs) -> Array:
    """Total indices (d, k) of a function, with each input drawn from its values in the runs."""
    used = jnp.nonzero(runs.mask, size=len(runs.mask))[0]
    draws = np.random.default_rng(0).random((2, _PAIRS)).astype(runs.x.dtype)
    first, second = runs.x[used[(draws * runs.mask.sum()).astype(int)]]
    return first_and_total(pick_freeze(function, first, second))[1]
