"""The posterior's samples, by BlackJAX's tempered sequential Monte Carlo.

A population starts from the prior and takes in the likelihood step by step, so it keeps every mode that has
weight. Its own spread sets the Metropolis proposals.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.mcmc import random_walk
from blackjax.smc import adaptive_tempered, extend_params, resampling, tempered
from jax import Array, lax

from jaxsurr import factors
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import dot, eps
from jaxsurr.calibration.likelihood import Likelihood
from jaxsurr.calibration.prior import Prior
from jaxsurr.space.sampling import seed_of

_KEPT = 0.4  # of the effective sample size, at each rise in temperature
_MOST_STAGES = 200


class Population(NamedTuple):
    """Equally weighted standard normal coordinates: of the inputs, and then of the nuisance parameters."""

    particles: np.ndarray
    log_evidence: float
    complete: bool  # whether it has taken in the whole likelihood


def _moves(
    key: Array, state: Any, log_density: Any, others: Array, centre: Array, root: Array, steps: Array
) -> Any:
    """Metropolis steps: from a Gaussian fitted to the `others`, or along the difference of two of them."""
    kernel, size = random_walk.build_rmh(), len(centre)

    def step(turn: Array, carried: tuple[Any, Array]) -> tuple[Any, Array]:
        independent = turn % 3 == 0

        def propose(key: Array, z: Array) -> Array:
            normal, pair, length = jax.random.split(key, 3)
            drawn = dot(root, jax.random.normal(normal, z.shape, z.dtype))
            a, b = others[jax.random.randint(pair, (2,), 0, len(others))]
            # The whole difference jumps between modes, and a small part of it follows a narrow ridge.
            share = jax.random.uniform(length, (), z.dtype, -0.1, 1)
            factor = jnp.where(share < 0, 1, 2 / size**0.5 * 0.1**share)
            return jnp.where(independent, centre + drawn, z + factor * (a - b) + 1e-4 * drawn)

        def density(_: Any, to: Any) -> Array:
            return -0.5 * independent * jnp.sum(factors.solve_lower(root, to.position - centre) ** 2)

        moved, info = kernel(jax.random.fold_in(key, turn), carried[0], log_density, propose, density)
        return moved, carried[1] + info.is_accepted

    return lax.fori_loop(0, steps, step, (state, jnp.zeros((), centre.dtype)))


@jit()
def _stage(
    likelihood: Likelihood, prior: Prior, state: Any, steps: Array, key: Array
) -> tuple[Any, Array, Array]:
    """The state after one rise in temperature, the share of steps accepted, and the evidence's increment."""
    inputs, (count, size) = len(prior.root), state.particles.shape

    def log_likelihood(z: Array) -> Array:
        return jnp.nan_to_num(likelihood(prior.values(z[:inputs]), z[inputs:]), nan=-1e30, neginf=-1e30)

    chosen, moving = jax.random.split(key)
    others = state.particles[resampling.systematic(chosen, state.weights, count)]
    covariance = jnp.cov(others.T).reshape(size, size)
    root = 1.1 * factors.cholesky(
        covariance + jnp.diag(1e4 * eps(others) * jnp.diag(covariance) + eps(others) ** 2)
    )
    kernel = adaptive_tempered.build_kernel(
        lambda z: -dot(z, z) / 2, log_likelihood, _moves, random_walk.init, resampling.systematic, _KEPT
    )
    tuning = extend_params({"others": others, "centre": others.mean(0), "root": root, "steps": steps})
    state, info = kernel(moving, state, 1, tuning)
    return state, info.update_info.mean() / steps, info.log_likelihood_increment


def population(likelihood: Likelihood, prior: Prior, count: int, effort: float, key: Array) -> Population:
    """So many samples. Each has had about `effort` times as many accepted steps as it has coordinates."""
    size, dtype = len(prior.root) + likelihood.nuisances, prior.root.dtype
    rng, accepted, evidence = np.random.default_rng(seed_of(key)), 1.0, 0.0
    start: Any = (
        rng.normal(size=(count, size)).astype(dtype),
        np.full(count, 1 / count, dtype),
        np.zeros((), dtype),
    )
    state, likelihood = tempered.TemperedSMCState(*start), likelihood.unlabelled()
    for turn in range(_MOST_STAGES):
        last = bool(np.asarray(state.tempering_param) >= 1 - 4 * eps(prior.root))
        wanted = effort * (size + 2) * (1 if last else 0.25)
        steps = int(np.ceil(wanted / max(accepted, 0.05))) if turn else 1
        state, share, increment = _stage(likelihood, prior, state, steps, jax.random.fold_in(key, turn))
        accepted, evidence = float(share), evidence + float(increment)
        if last:
            break
    return Population(np.asarray(state.particles), evidence, last)
