"""Residual kriging (van Beers and Kleijnen, 2003): least squares first, then kriging of what is left."""

import jax.numpy as jnp
from jax import Array

from jaxsurr import gls
from jaxsurr._gp.estimation import FitOptions, fit_posterior, flag_too_many_terms
from jaxsurr._gp.posterior import Posterior
from jaxsurr._gp.problem import ScaledProblem
from jaxsurr._jax.numerics import dot
from jaxsurr._model.status import Status
from jaxsurr.bases import _conditioning as conditioning
from jaxsurr.bases.base import Empty
from jaxsurr.factors import cholesky, inverse, solve_lower


class OrdinarySystem(gls.System):
    """A system whose `fit` is least squares on F = QU and y themselves, and whose errors allow for that."""

    whitened_q: Array  # (n, p): L⁻¹Q
    beta_root: Array  # (p, p): a factor of QᵀRQ, the covariance of Uβ

    @staticmethod
    def solve(lower: Array, terms: Array, y: Array, ridge: Array) -> "OrdinarySystem":
        fit = gls.least_squares(terms, y, ridge)
        alpha = solve_lower(lower, solve_lower(lower, fit.residual), transposed=True)
        root = dot(lower.T, fit.q)
        return OrdinarySystem(
            lower, fit, alpha, solve_lower(lower, fit.q), cholesky(dot(root.T, root) + jnp.diag(ridge))
        )

    def errors(self, r: Array, terms: Array) -> gls.Errors:
        explained = solve_lower(self.lower, r.T)
        return gls.Errors(
            explained, dot(self.beta_root.T, self.fit.whiten(terms) - dot(self.whitened_q.T, explained))
        )

    def held_out(self, folds: Array | None = None) -> tuple[Array, Array]:
        # The errors are Wy. Leaving out a fold I moves its rows' trend by H_·I (1 − H_II)⁻¹ e_I, where
        # e = (1 − H)y, and simple kriging then errs by (R⁻¹_II)⁻¹ (R⁻¹·residuals)_I.
        identity = jnp.eye(len(self.alpha), dtype=self.alpha.dtype)
        together = identity if folds is None else folds[:, None] == folds[None, :]
        precision, hat = inverse(self.lower), dot(self.fit.q, self.fit.q.T)
        growth = inverse(cholesky(identity - hat * together))
        weights = dot(
            inverse(cholesky(precision * together)), precision + dot(dot(precision, hat) * together, growth)
        )
        variance = jnp.sum(dot(dot(weights, identity - hat), self.lower) ** 2, 1)
        return dot(weights, self.fit.residual), variance


def fit_residuals(problem: ScaledProblem, options: FitOptions, status: Status) -> tuple[Posterior, Status]:
    """`fit_posterior`, with the covariance estimated from the residuals as if their mean were zero."""
    residuals = gls.least_squares(problem.terms, problem.y, problem.trend.dropped).residual
    bare = problem.replace(
        runs=problem.runs.replace(y=problem.scale * residuals),
        trend=conditioning.plain(Empty(), problem.box),
        offset=problem.offset[:0],
    )
    posterior, status = fit_posterior(bare, options, flag_too_many_terms(status, problem, options))
    system = OrdinarySystem.solve(posterior.system.lower, problem.terms, problem.y, problem.trend.dropped)
    return posterior.replace(problem=problem, system=system), status
