"""A Gaussian process conditioned on runs: the kriging predictor at fixed parameters, in the user's units."""

from typing import Self

import jax.numpy as jnp
from jax import Array, lax

from jaxsurr import gls
from jaxsurr._gp.problem import Covariance, ScaledProblem
from jaxsurr._jax.numerics import at_least, dot
from jaxsurr._jax.pytree import Record
from jaxsurr._model.base import Moments
from jaxsurr._model.dataset import Runs


class Posterior(Record):
    """A problem, a covariance whose σ² is set, and their factorised system."""

    problem: ScaledProblem
    covariance: Covariance
    system: gls.System

    @staticmethod
    def solve(problem: ScaledProblem, covariance: Covariance) -> "Posterior":
        """The posterior with this covariance."""
        return Posterior(problem, covariance, gls.factorise(*problem.arrays(covariance)))

    @property
    def sigma2(self) -> Array:
        """The process variance, in units of y squared."""
        return self.covariance.sigma2 * self.problem.scale**2

    @property
    def coefficients(self) -> Array:
        """The trend's coefficients, in the user's basis."""
        return dot(
            self.problem.trend.to_basis, self.problem.offset + self.problem.scale * self.system.fit.beta
        )

    @property
    def coefficient_errors(self) -> Array:
        """Their standard errors, given the covariance."""
        terms = self.problem.trend.to_basis
        root = self.system.errors(jnp.zeros((len(terms), len(self.system.alpha)), terms.dtype), terms).added
        return jnp.sqrt(self.sigma2 * jnp.sum(root**2, 0))

    @property
    def row_noise(self) -> Array:
        """The noise variance of each run (n,)."""
        return self.problem.runs.noise + self.problem.nuggets(self.covariance) * self.sigma2

    @property
    def typical_noise(self) -> Array:
        """The noise variance to expect of a new run: the mean over the observations that it is like."""
        problem = self.problem
        like = (
            problem.runs.mask
            if problem.nugget_weights is None
            else problem.runs.mask * problem.nugget_weights
        )
        return jnp.mean(self.row_noise, where=like > 0)

    def _features(self, x: Array) -> tuple[Array, Array]:
        runs = self.problem.runs
        return self.covariance.kernel(x, runs.x) * runs.mask[None], self.problem.trend(x)

    def _mean(self, r: Array, terms: Array) -> Array:
        return dot(terms, self.problem.offset) + self.problem.scale * self.system.mean(r, terms)

    def _variance(self, mse: Array) -> Array:
        # The jitter stands for the rounding of the solve, so no error is known to be smaller.
        return self.sigma2 * at_least(mse, self.problem.rounding(self.covariance))

    def mean(self, x: Array) -> Array:
        """The BLUP (m,) at x (m, d)."""
        return self._mean(*self._features(x))

    def moments(self, x: Array, known_covariance: tuple[Array, Array] | None = None) -> Moments:
        """The BLUP and its mean squared error at x (m, d).

        If the problem has a `known_covariance`, pass its values with the runs (m, n) and at x (m,).
        """
        (r, terms), prior = self._features(x), self.covariance.kernel.diagonal(x)
        if known_covariance is not None:
            r, prior = (
                r + known_covariance[0] * self.problem.runs.mask[None] / self.sigma2,
                prior + known_covariance[1] / self.sigma2,
            )
        errors = self.system.errors(r, terms)
        return Moments(self._mean(r, terms), self._variance(errors.mse(prior)), (x, errors))

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        """The covariance (m, m′) of the BLUP's errors at two sets of points."""
        (x, errors), (other_x, other_errors) = a.parts, b.parts
        return self.sigma2 * errors.covariance(other_errors, self.covariance.kernel(x, other_x))

    def held_out(self, folds: Array | None = None, noisy: bool = False) -> tuple[Array, Array]:
        """The BLUP and its MSE at each run, from the runs outside its fold. Masked rows get their own y."""
        error, variance = self.system.held_out(folds)
        mse = (variance - self.problem.diagonal(self.covariance)) * self.problem.runs.mask
        mean, variance = self.problem.runs.y - self.problem.scale * error, self._variance(mse)
        return mean, variance + noisy * self.row_noise

    def extended(self, runs: Runs, at: Array, count: int, nugget_weights: Array | None = None) -> Self:
        """The posterior on `runs`: the old rows, `count` new ones from row `at` on, then only masked rows."""
        problem = self.problem.replace(runs=runs, nugget_weights=nugget_weights)
        x, mask, diagonal = (
            lax.dynamic_slice_in_dim(rows, at, count)
            for rows in (runs.x, runs.mask, problem.diagonal(self.covariance))
        )
        old = len(self.system.lower)
        lower = jnp.eye(len(runs.x), dtype=x.dtype).at[:old, :old].set(self.system.lower)
        r = jnp.pad(self._features(x)[0], ((0, 0), (0, len(lower) - old))) * mask[:, None]
        lower = gls.extend(lower, r, gls.masked(self.covariance.kernel(x), mask, diagonal), at)
        return self.replace(system=self.system.replace(lower=lower)).solved_for(problem)

    def solved_for(self, problem: ScaledProblem) -> Self:
        """The posterior of a problem with other responses, whose R has the factor of this one. O(n²p)."""
        system = self.system.solve(
            self.system.lower, problem.terms, problem.y, problem.ridge(self.covariance)
        )
        return self.replace(problem=problem, system=system)
