"""How far to trust each member, given that its parameters were estimated from the same runs.

Near the estimate, moving a parameter tⱼ changes the predictor as would a further trend term with the
values (∂R/∂tⱼ)·α at the runs. Solving the system again with those terms, under their prior, gives what
estimating t has cost: the number of parameters that the data determined, Laplace's Occam factor, and the
growth of each leave-one-out error. The Gram matrix of the terms is the average information of Gilmour,
Thompson and Cullis (1995).
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurr import factors, optimize
from jaxsurr._gp import losses
from jaxsurr._gp.estimation import profile_sigma2
from jaxsurr._gp.posterior import Posterior
from jaxsurr._gp.problem import ScaledProblem
from jaxsurr._jax.numerics import dot, eps
from jaxsurr._jax.pytree import in_type, pick
from jaxsurr._model.dataset import FEW_LEVELS
from jaxsurr.ensemble.calibration import (
    microscale_fraction,
    polynomial_weight,
    unchecked_error,
    variance_ceiling,
    variance_inflation,
)
from jaxsurr.ensemble.members import Member, objective, penalty, warped_runs, with_noise_hypothesis
from jaxsurr.ensemble.mixture import Component, Mixture
from jaxsurr.ensemble.polynomial import fit_polynomial
from jaxsurr.ensemble.search import MemberModes
from jaxsurr.ensemble.spacing import levels
from jaxsurr.ensemble.units import Units
from jaxsurr.space.warp import MARGIN, warp

_NEGLIGIBLE = 0.002  # a member with less weight is dropped, and costs nothing to predict with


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
    return lax.map(jax.checkpoint(row), (runs.x, runs.y, alpha * problem.nugget_weights)) * runs.mask[:, None]


def _assess(t: Array, member: Member, problem: ScaledProblem, noisy: Array) -> tuple[Component, Array, Array]:
    """A member at its minimum t, its leave-one-out errors, and its score, as a negative log likelihood."""
    problem, member = with_noise_hypothesis(noisy, problem, member)
    t = optimize.implicit_argmin(objective, t, (problem, member), member.bounds)
    parameters = member.parameters(t)
    warped = problem.replace(runs=warped_runs(problem.runs, parameters.y_warp))
    nugget = jnp.where(member.free[member.entries("nugget")][0], parameters.covariance.nugget, 0.0)
    posterior = profile_sigma2("reml", Posterior.solve(warped, parameters.covariance.replace(nugget=nugget)))
    covariance, system = posterior.covariance, posterior.system

    prior_std = jnp.where(member.free & jnp.isfinite(member.prior_std), member.prior_std, 0.0)
    further = (
        _sensitivities(t, member, problem, system.alpha) * (prior_std / jnp.sqrt(2 * covariance.sigma2))[None]
    )
    ridge = jnp.concatenate([warped.ridge(covariance), jnp.ones_like(t)])
    wider = system.solve(system.lower, jnp.concatenate([warped.terms, further], 1), warped.y, ridge)
    effective_parameters = wider.fit.leverage.sum() - 1
    occam = (factors.log_det(wider.fit.root) - factors.log_det(system.fit.root)) / 2
    rows, left_out = problem.rows, system.held_out()[1]
    loo_correction = jnp.fmin(wider.held_out()[1] / left_out, 50.0)
    # A run whose leave-one-out variance is only the jitter, as in a sweep or a cluster, tells nothing of σ²
    # or the other parameters. It only dilutes the mean square that estimates σ².
    effective_runs = jnp.maximum(rows - jnp.nansum(problem.runs.mask * problem.jitter / left_out), 2)
    inflation = variance_inflation(rows, effective_runs, effective_parameters)
    fitted = Component(posterior, parameters.y_warp, inflation, loo_correction)

    # The evidence judges a member on the warped scale, and the errors on the user's. Both count.
    likelihood = losses.likelihood_of("reml", warped, covariance.sigma2, system.likelihood_terms)
    evidence = likelihood + penalty(t, member, warped, parameters.y_warp) + occam
    errors = (fitted.held_out(None)[0] - problem.runs.y) * problem.runs.mask
    return fitted, errors, (evidence + rows / 2 * jnp.log(jnp.sum(errors**2) + eps(t) ** 2)) / 2


def weigh(
    problem: ScaledProblem, members: Member, found: MemberModes, units: Units, known_noise: bool
) -> Mixture:
    """The mixture of the members at their minima."""
    alive = jnp.isfinite(found.minima.value)
    # A member that dropped out is filled with a copy of the best, so that all its arrays are finite.
    source = jnp.where(alive, jnp.arange(len(alive)), jnp.argmin(found.minima.value))
    fitted, errors, scores = lax.map(
        lambda index: _assess(found.minima.t[index], pick(members, index), problem, found.noisy), source
    )
    # No member is the true model, so the scores are tempered: raw ones would give one member everything.
    weights = jax.nn.softmax(-scores / jnp.sqrt(problem.rows), where=alive & jnp.isfinite(scores))
    errors = dot(weights, jnp.where(weights[:, None] > 0, errors, 0.0))

    nugget_weights = jnp.where(found.noisy, 1.0, problem.nugget_weights)
    polynomial, own_squares = fit_polynomial(
        problem.replace(nugget_weights=nugget_weights), units, known_noise
    )
    # On a few levels, a process that is exact at every run left out may still be off between them.
    x, y = problem.runs.x, problem.runs.y
    coarse = jnp.any((levels(x) < FEW_LEVELS) & problem.box.varies)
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
