"""How far to trust each member, given that its parameters were estimated from the same runs.

Near the estimate, moving a parameter tⱼ changes the predictor as would a further trend term with the
values (∂R/∂tⱼ)·α at the runs. Solving the system again with those terms, under their prior, gives what
estimating t has cost: the number of parameters that the data determined, Laplace's Occam factor, and the
growth of each leave-one-out error. The Gram matrix of the terms is the average information of Gilmour,
Thompson and Cullis (1995).
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurr import factors
from jaxsurr._gp import losses
from jaxsurr._gp.posterior import Posterior
from jaxsurr._gp.problem import ScaledProblem
from jaxsurr._jax import stages
from jaxsurr._jax.batching import map_in_batches
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import dot, eps
from jaxsurr._jax.pytree import in_type, namespace, pick
from jaxsurr._jax.threads import side_by_side
from jaxsurr._model.dataset import FEW_LEVELS
from jaxsurr.ensemble.calibration import (
    empirical_inflation,
    microscale_fraction,
    polynomial_weight,
    temperature,
    unchecked_error,
    variance_ceiling,
    variance_inflation,
)
from jaxsurr.ensemble.members import Member, penalty, solved, with_noise_hypothesis
from jaxsurr.ensemble.mixture import Component, Mixture
from jaxsurr.ensemble.polynomial import Terms, fit_polynomial
from jaxsurr.ensemble.search import PILOT_ROWS, MemberModes
from jaxsurr.ensemble.spacing import levels
from jaxsurr.space.warp import MARGIN, warp

_NEGLIGIBLE = 0.02  # a member with less weight is dropped, and costs nothing to predict with


def _sensitivities(t: Array, member: Member, problem: ScaledProblem, alpha: Array) -> Array:
    """The derivatives (n, len(t)) of Rα − warped y in t, at fixed α, a row at a time."""

    def row(run: tuple[Array, Array, Array]) -> Array:
        def fitted_less_observed(t: Array) -> Array:
            parameters = member.parameters(t)
            covariance, (x, y, own) = parameters.covariance, run
            fitted = dot(covariance.kernel(x[None], problem.runs.x)[0], alpha) + covariance.nugget * own
            return fitted - warp(y, parameters.y_warp, MARGIN)

        return jax.grad(fitted_less_observed)(t)

    runs = problem.runs
    rows = runs.x, runs.y, alpha * problem.nugget_weights
    return map_in_batches(jax.checkpoint(row), rows, 10 * runs.x.size) * runs.mask[:, None]


@jit(once=True)
def _assess(
    problem: ScaledProblem, members: Member, index: Array, noisy: Array, t: Array, posterior: Posterior
) -> tuple[Component, Array, Array]:
    """A member that is `solved`, its leave-one-out errors, and its score, as a negative log likelihood."""
    problem, member = with_noise_hypothesis(noisy, problem, pick(members, index))
    warped, covariance, system = posterior.problem, posterior.covariance, posterior.system
    parameters = member.parameters(t)

    prior_std = jnp.where(member.free & jnp.isfinite(member.prior_std), member.prior_std, 0.0)
    further = (
        _sensitivities(t, member, problem, system.alpha) * (prior_std / jnp.sqrt(2 * covariance.sigma2))[None]
    )
    if len(t) > 4 * len(further):  # under a unit prior only its product with its transpose counts
        further = dot(further, factors.qr(lax.stop_gradient(further.T))[0])
    ridge = jnp.concatenate([warped.ridge(covariance), jnp.ones_like(further[0])])
    wider = system.solve(system.lower, jnp.concatenate([warped.terms, further], 1), warped.y, ridge)
    effective_parameters = wider.fit.leverage.sum() - 1
    occam = (factors.log_det(wider.fit.root) - factors.log_det(system.fit.root)) / 2
    rows, left_out = problem.rows, system.held_out()[1]
    loo_correction = jnp.fmin(wider.held_out()[1] / left_out, 50.0)
    # A run whose leave-one-out variance is only the jitter, as in a sweep or a cluster, tells nothing of σ²
    # or the other parameters. It only dilutes the mean square that estimates σ².
    effective_runs = jnp.maximum(rows - jnp.nansum(problem.runs.mask * problem.jitter / left_out), 2)
    inflation = variance_inflation(rows, effective_runs, effective_parameters)
    if len(left_out) > PILOT_ROWS:  # so many errors can show that the variance is too small
        mean, variance = posterior.held_out(None, True)
        needed = empirical_inflation(
            ((mean - warped.runs.y) * loo_correction) ** 2 / variance, problem.runs.mask
        )
        inflation = jnp.where(rows > PILOT_ROWS, jnp.maximum(inflation, needed), inflation)
    fitted = Component(posterior, parameters.y_warp, inflation, loo_correction)

    # The evidence judges a member on the warped scale, and the errors on the user's. Both count.
    likelihood = losses.likelihood_of("reml", warped, covariance.sigma2, system.likelihood_terms)
    evidence = likelihood + penalty(t, member, warped, parameters.y_warp) + occam
    errors = (fitted.held_out(None)[0] - problem.runs.y) * problem.runs.mask
    return fitted, errors, (evidence + rows / 2 * jnp.log(jnp.sum(errors**2) + eps(t) ** 2)) / 2


def weigh(
    problem: ScaledProblem, members: Member, found: MemberModes, terms: Callable[[], Terms], known_noise: bool
) -> Mixture:
    """The mixture of the members at their minima, and of the polynomial of some `terms`."""
    xp, alive = namespace(found), found.minima.value < np.inf

    def assess(index: Array) -> tuple[Component, Array, Array]:
        solution = solved(problem, members, found.minima.t, found.noisy, index)
        return _assess(problem, members, index, found.noisy, *solution)

    # A member that dropped out is filled with a copy of the best, so that all its arrays are finite.
    source = xp.where(alive, np.arange(len(alive), dtype=np.int32), found.leader)
    tasks: Any = (
        partial(stages.each_index, assess, source, len(problem.runs.x)),
        lambda: fit_polynomial(problem, found.noisy, members.indicators, terms(), known_noise),
    )
    assessed, polynomial = side_by_side(tasks, len(problem.runs.x))
    return _mixture(problem, members, alive, found.noisy, assessed, *polynomial)


@jit(once=True)
def _mixture(
    problem: ScaledProblem,
    members: Member,
    alive: Array,
    noisy: Array,
    assessed: tuple[Component, Array, Array],
    polynomial: Component,
    own_squares: Array,
) -> Mixture:
    fitted, errors, scores = assessed
    # No member is the true model, so the scores are tempered: raw ones would give one member everything.
    scores /= temperature(problem.rows, noisy & bool(members.categories))
    weights = jax.nn.softmax(-scores, where=alive & jnp.isfinite(scores))
    errors = dot(weights, jnp.where(weights[:, None] > 0, errors, 0.0))

    # On a few levels, a process that is exact at every run left out may still be off between them.
    x, y = problem.runs.x, problem.runs.y
    coarse = jnp.any((levels(x) < FEW_LEVELS) & problem.box.varies & jnp.logical_not(members.indicators))
    unchecked = coarse * unchecked_error(problem.runs)
    ratio = (own_squares + eps(y) ** 2) / (jnp.sum(errors**2) + unchecked + eps(y))
    own = polynomial_weight(problem.rows, jnp.nan_to_num(ratio, nan=1e30))
    weights = jnp.maximum(jnp.append((1 - own) * weights, own) - _NEGLIGIBLE, 0.0)
    groups = fitted, jax.tree.map(lambda leaf: leaf[None], in_type(polynomial, y))
    mixture = Mixture(
        groups, weights / weights.sum(), jnp.zeros_like(problem.rows), variance_ceiling(problem.runs, coarse)
    )
    share = jnp.where(jnp.any(problem.nugget_weights), 0.0, microscale_fraction(problem.runs, mixture.noise))
    return mixture.replace(microscale_fraction=share)
