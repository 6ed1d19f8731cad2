"""How a function's variance divides among independent inputs, from two samples of them."""

from collections.abc import Callable

import numpy as np
from jax import Array

from jaxsurr._jax import stages
from jaxsurr._jax.numerics import eps
from jaxsurr._jax.pytree import choose, namespace
from jaxsurr._model.dataset import Runs

Products = Callable[[Array, Array], Array]

_PAIRS, _FEWEST_PAIRS = 1024, 128  # of runs, from which `total_effects` are estimated; with many inputs


def pick_freeze(function: Callable[[Array], Array], a: Array, b: Array, groups: Array | None = None) -> Array:
    """Values (g + 2, m, ...) at a (m, d) with each group of inputs in turn taken from b; then at a, and at b.

    `groups` (g, d) marks the inputs of each. By default each input is one.
    """
    d = a.shape[1]
    ends = np.arange(2)[:, None] > np.zeros(d)
    swaps = namespace(groups).concatenate([np.eye(d, dtype=bool) if groups is None else groups, ends])
    return stages.each(lambda swap: function(choose(swap[None], b, a)), swaps)


def variance_fractions(parts: Array, variance: Array, level: Array) -> Array:
    """Parts (d, ...) as shares of a variance; zero if that is but the rounding of values near `level`."""
    varies = variance > (10 * eps(variance) * level) ** 2
    return parts * (varies / choose(varies, variance, variance**0))[None]


def mean_products(a: Array, b: Array) -> Array:
    """The mean (g, ...) over m of the products of values (g, m, ...)."""
    return (a * b).mean(1)


def first_and_total(values: Array, products: Products = mean_products) -> Array:
    """First-order and total indices (2, d, ...) from `pick_freeze`: Saltelli's and Jansen's estimators."""
    mean = values[-2:].mean((0, 1), keepdims=True)
    centred, change = values[-2:] - mean, values[:-2] - values[-2:-1]
    variance, level = products(centred, centred).mean(0), abs(products(mean, mean)[0]) ** 0.5
    parts = products(centred[1:], change), products(change, change) / 2
    return stages.stack([variance_fractions(part, variance, level) for part in parts])


def total_effects(
    function: Callable[[Array], Array], runs: Runs, products: Products = mean_products
) -> Array:
    """Total indices (d, k) of a function, with each input drawn from its values in the runs."""
    xp, pairs = namespace(runs), np.clip(32 * _PAIRS // runs.x.shape[1], _FEWEST_PAIRS, _PAIRS)
    used = xp.argsort(-runs.mask, stable=True)
    draws = np.random.default_rng(0).random((2, pairs)).astype(runs.x.dtype)
    first, second = xp.asarray(runs.x)[used[(draws * runs.mask.sum()).astype(int)]]
    return first_and_total(pick_freeze(function, first, second), products)[1]
