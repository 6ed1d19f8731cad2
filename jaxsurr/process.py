"""A Gaussian process conditioned on runs: the kriging predictor at fixed parameters, in the user's units."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from jaxsurr import gls
from jaxsurr.numerics import at_least, dot
from jaxsurr.problem import Covariance, Problem
from jaxsurr.records import Record
from jaxsurr.runs import Runs


class Probe(NamedTuple):
    """The noise-free response at some points."""

    mean: Array
    var: Array
    parts: Any  # whatever the model needs to relate these points to others


class Process(Record):
    """A problem, a covariance whose σ² is set, and their factorised system."""

    problem: Problem
    covariance: Covariance
    system: gls.System

    @staticmethod
    def solve(problem: Problem, covariance: Covariance) -> "Process":
        """The process with this covariance."""
        return Process(problem, covariance, gls.factorise(*problem.arrays(covariance)))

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
        spread = self.system.errors(jnp.zeros((len(terms), len(self.system.alpha)), terms.dtype), terms).added
        return jnp.sqrt(self.sigma2 * jnp.sum(spread**2, 0))

    @property
    def row_noise(self) -> Array:
        """The noise variance of each run (n,)."""
        return self.problem.runs.noise + self.problem.nuggets(self.covariance) * self.sigma2

    @property
    def typical_noise(self) -> Array:
        """The noise variance to expect of a new run: the mean over the observations that it is like."""
        problem = self.problem
        like = problem.runs.mask if problem.scatter is None else problem.runs.mask * problem.scatter
        return jnp.mean(self.row_noise, where=like > 0)

    def _features(self, x: Array) -> tuple[Array, Array]:
        runs = self.problem.runs
        return self.covariance.kernel(x, runs.x) * runs.mask[None], self.problem.trend(x)

    def _mean(self, r: Array, terms: Array) -> Array:
        return dot(terms, self.problem.offset) + self.problem.scale * self.system.mean(r, terms)

    def _variance(self, mse: Array) -> Array:
        # The jitter stands for the rounding of the solve, so no error is known to be smaller.
        return self.sigma2 * at_least(mse, self.problem.jitter)

    def mean(self, x: Array) -> Array:
        """The BLUP (m,) at x (m, d)."""
        return self._mean(*self._features(x))

    def probe(self, x: Array, inherited: tuple[Array, Array] | None = None) -> Probe:
        """The BLUP and its mean squared error at x (m, d).

        If the problem has an `inherited` covariance, pass its values with the runs (m, n) and at x (m,).
        """
        (r, terms), prior = self._features(x), jnp.ones((), x.dtype)
        if inherited is not None:
            r, prior = (
                r + inherited[0] * self.problem.runs.mask[None] / self.sigma2,
                1 + inherited[1] / self.sigma2,
            )
        errors = self.system.errors(r, terms)
        return Probe(self._mean(r, terms), self._variance(errors.mse(prior)), (x, errors))

    def between(self, a: Probe, b: Probe) -> Array:
        """The covariance (m, m′) of the BLUP's errors at two sets of points."""
        (x, errors), (other_x, other_errors) = a.parts, b.parts
        return self.sigma2 * errors.covariance(other_errors, self.covariance.kernel(x, other_x))

    def held_out(self, folds: Array | None = None, noisy: bool = False) -> tuple[Array, Array]:
        """The BLUP and its MSE at each run, from the runs outside its fold. Masked rows get their own y."""
        error, variance = self.system.held_out(folds)
        mse = (variance - self.problem.diagonal(self.covariance)) * self.problem.runs.mask
        mean, variance = self.problem.runs.y - self.problem.scale * error, self._variance(mse)
        return mean, variance + self.row_noise if noisy else variance

    def extended(self, runs: Runs, at: Array, count: int, scatter: Array | None = None) -> Self:
        """The process on `runs`: the old rows, `count` new ones from row `at` on, then only masked rows."""
        problem = self.problem.replace(runs=runs, scatter=scatter)
        x, mask, diagonal = (
            lax.dynamic_slice_in_dim(rows, at, count)
            for rows in (runs.x, runs.mask, problem.diagonal(self.covariance))
        )
        old = len(self.system.lower)
        lower = jnp.eye(len(runs.x), dtype=x.dtype).at[:old, :old].set(self.system.lower)
        r = jnp.pad(self._features(x)[0], ((0, 0), (0, len(lower) - old))) * mask[:, None]
        lower = gls.extend(lower, r, gls.masked(self.covariance.kernel(x), mask, diagonal), at)
        system = self.system.solve(lower, problem.terms, problem.y, problem.ridge(self.covariance))
        return self.replace(problem=problem, system=system)
