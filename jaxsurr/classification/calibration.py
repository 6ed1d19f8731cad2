"""Sharpening the class probabilities to what the leave-one-out predictions show that they can bear.

Laplace's approximation keeps nearly the prior's variance deep inside a class, where the likelihood is flat.
Its probabilities then stay far from one, however cleanly the classes separate.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurr import optimize
from jaxsurr._jax.numerics import dot, eps
from jaxsurr._model.dataset import Runs
from jaxsurr.classification import laplace

_PRIOR_STD = 0.7  # of the log of the sharpness


def log_odds(link: laplace.Link, mean: Array, variance: Array) -> Array:
    """Log probabilities (m, classes), up to a term for each point, from latent moments (m, processes)."""
    if mean.shape[1] == 1:
        mean, variance = jnp.concatenate([-mean, mean], 1), jnp.tile(variance, (1, 2))
    return jnp.log(jax.vmap(partial(laplace.probability, link))(mean, variance) + eps(mean))


def _loss(t: Array, data: tuple[Array, Array, Array]) -> Array:
    logits, targets, mask = data
    return t[0] ** 2 / (2 * _PRIOR_STD**2) - dot(
        mask, jnp.sum(targets * jax.nn.log_softmax(jnp.exp(t[0]) * logits), 1)
    )


def sharpness(logits: Array, runs: Runs) -> Array:
    """The factor, one or more, on leave-one-out `log_odds` (n, classes) that best predicts a column's labels.

    As in Platt's scaling, the labels are smoothed by 2/(n + 2), so it stays finite if none is ever missed.
    """
    classes, rows = logits.shape[1], runs.mask.sum()
    targets = jax.nn.one_hot(runs.y.astype(int), classes, dtype=logits.dtype) * rows / (
        rows + 2
    ) + 2 / classes / (rows + 2)
    start, bounds = np.full((1, 1, 1), 0.1, logits.dtype), np.array([[0.0, 3.0]], logits.dtype)
    return jnp.exp(
        optimize.minimize(_loss, (logits, targets, runs.mask), start, bounds, eps(logits) ** 0.75).t[0]
    )
