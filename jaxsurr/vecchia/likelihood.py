"""Vecchia's likelihood, in which each run is conditioned on a small block of earlier runs near it."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh

from jaxsurr import gls, optimize
from jaxsurr._gp import losses
from jaxsurr._gp.problem import Covariance
from jaxsurr._jax.batching import map_in_batches, shard_rows
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import dot, eps
from jaxsurr._jax.pytree import pick
from jaxsurr._model.dataset import Runs
from jaxsurr.factors import solve_lower
from jaxsurr.kernels.base import mean_variance
from jaxsurr.kernels.parameters import ParameterVector

_BUDGET = 100  # evaluations of one search


def correlations(covariance: Covariance, block: Runs) -> Array:
    """R (m, m) of a block of unitless runs."""
    known = 0.0 if covariance.sigma2 is None else block.noise / covariance.sigma2
    scale = mean_variance(covariance.kernel, block.x, jnp.ones_like(block.mask))
    diagonal = covariance.nugget + known + scale * gls.jitter(jnp.asarray(len(block.y), block.y.dtype))
    return gls.masked(covariance.kernel(block.x), block.mask, diagonal)


def solved(correlation: Array, y: Array) -> gls.System:
    """The system of a block, which has no trend."""
    return gls.factorise(correlation, correlation[:, :0], y, y[:0])


def _last_given_the_rest(covariance: Covariance, block: Runs) -> tuple[Array, Array]:
    """The error and its variance when the last run of a block is predicted from the others."""
    correlation, y = correlations(covariance, block), block.y * block.mask
    system = solved(lax.stop_gradient(correlation), y)
    # The error is uᵀy. Both results are stationary in u and α, so the derivatives need not pass through
    # the factor, and cost O(m²).
    corner = system.lower[-1, -1]
    u = corner * solve_lower(system.lower, jnp.zeros_like(y).at[-1].set(1), transposed=True)
    error, change = dot(u, y), dot(correlation - lax.stop_gradient(correlation), u)
    alpha = system.alpha - u * error / corner**2  # that of the other runs alone
    return error - dot(alpha, change), corner**2 + dot(u, change)


def negative_log_likelihood(
    covariance: Covariance, blocks: Runs, mesh: Mesh | None = None
) -> tuple[Array, Array]:
    """The negative log density of the last run of each block given the others, and the σ² in it.

    `blocks` are unitless runs of mean zero, with a leading axis. A σ² of None takes its best value.
    """

    def of_blocks(covariance: Covariance, blocks: Runs) -> tuple[Array, Array]:
        width = 10 * blocks.y.shape[1] ** 2
        return map_in_batches(lambda block: _last_given_the_rest(covariance, block), blocks, width, on_cpu=32)

    error, variance = shard_rows(of_blocks, covariance, blocks, mesh)
    rows, squares = blocks.mask[:, -1].sum(), jnp.sum(error**2 / variance)
    sigma2 = squares / rows + eps(rows) if covariance.sigma2 is None else covariance.sigma2
    terms = gls.LikelihoodTerms(squares, jnp.sum(jnp.log(variance)), 0 * rows)
    return terms.negative_log_likelihood(sigma2, rows, False), sigma2


@jit("mesh")
def posterior_mode(
    vector: ParameterVector,
    runs: Runs,
    rows: Array,
    values: Array,
    starts: Array,
    bounds: Array,
    tol: Array,
    mesh: Mesh | None,
) -> tuple[optimize.Minimum, Covariance, Array]:
    """The posterior mode from the best of `starts`, its covariance, and the negative log likelihood there.

    `rows` (blocks, m + 1) lists each block's runs, with −1 for none. `values` replace y in the last ones.
    """
    blocks = pick(runs, rows)
    blocks = blocks.replace(y=blocks.y.at[:, -1].set(values), mask=(rows >= 0).astype(values.dtype))

    def objective(t: Array, _: None) -> Array:
        covariance, targets = vector.fill(t), jax.tree.map(lambda leaf: leaf[:, -1], blocks)
        value, sigma2 = negative_log_likelihood(covariance, blocks, mesh)
        variance = sigma2 * mean_variance(covariance.kernel, targets.x, targets.mask)
        return value + losses.jitter_penalty(variance, targets.mask.sum()) - vector.log_prior(t)

    found = optimize.minimize_no_grad(objective, None, starts[None], bounds, tol, _BUDGET)
    covariance = vector.fill(found.t)
    value, sigma2 = negative_log_likelihood(covariance, blocks, mesh)
    return found, covariance.replace(sigma2=sigma2), value
