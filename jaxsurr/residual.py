"""Residual kriging (van Beers and Kleijnen): least squares first, then kriging of what is left."""

import jax.numpy as jnp
from jax import Array

from jaxsurr import gls, trend
from jaxsurr.bases.base import Empty
from jaxsurr.estimation import Method, condition, flag_too_many_terms
from jaxsurr.factors import cholesky, inverse, solve_lower
from jaxsurr.numerics import dot
from jaxsurr.problem import Problem
from jaxsurr.process import Process
from jaxsurr.status import Status


class OrdinarySystem(gls.System):
    """A system whose `fit` is least squares on F = QU and y themselves, and whose errors allow for that."""

    whitened: Array  # (n, p): L⁻¹Q
    spread: Array  # (p, p): a factor of QᵀRQ, the covariance of Uβ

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
            explained, dot(self.spread.T, self.fit.whiten(terms) - dot(self.whitened.T, explained))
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


def condition_residuals(problem: Problem, method: Method, status: Status) -> tuple[Process, Status]:
    """`estimation.condition`, with the covariance estimated from the residuals as if their mean were zero."""
    residuals = gls.least_squares(problem.terms, problem.y, problem.trend.dropped).residual
    bare = problem.replace(
        runs=problem.runs.replace(y=problem.scale * residuals),
        trend=trend.plain(Empty(), problem.box),
        offset=problem.offset[:0],
    )
    process, status = condition(bare, method, flag_too_many_terms(status, problem, method))
    system = OrdinarySystem.solve(process.system.lower, problem.terms, problem.y, problem.trend.dropped)
    return process.replace(problem=problem, system=system), status
