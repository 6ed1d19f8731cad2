"""Outputs that share one θ and one factorisation, as in the DACE toolbox. Each has its own β and σ²."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurr._gp import losses
from jaxsurr._gp.estimation import (
    FitOptions,
    estimate_covariance,
    log_prior,
    nan_if_failed,
    profile_sigma2,
)
from jaxsurr._gp.posterior import Posterior
from jaxsurr._gp.problem import ScaledProblem, standardise
from jaxsurr._jax.numerics import rounding
from jaxsurr._jax.pytree import PyTree, Record, in_type, pick
from jaxsurr._model.cleaning import clean_runs
from jaxsurr._model.dataset import Runs
from jaxsurr._model.noise import Noise
from jaxsurr._model.status import Status
from jaxsurr.bases.base import Basis
from jaxsurr.kernels.parameters import ParameterVector

T = TypeVar("T")


class OutputFit(Record):
    """The arrays of a `Posterior` that depend on y."""

    y: Array
    offset: Array
    scale: Array
    sigma2: Array
    beta: Array
    residual: Array
    sum_of_squares: Array
    alpha: Array

    @staticmethod
    def of(posterior: Posterior) -> "OutputFit":
        """Those of this posterior."""
        problem, fit = posterior.problem, posterior.system.fit
        return OutputFit(
            problem.runs.y,
            problem.offset,
            problem.scale,
            posterior.covariance.sigma2,
            fit.beta,
            fit.residual,
            fit.sum_of_squares,
            posterior.system.alpha,
        )

    def put_into(self, posterior: Posterior) -> Posterior:
        """A posterior with these arrays in place of its own."""
        fit = posterior.system.fit.replace(
            beta=self.beta, residual=self.residual, sum_of_squares=self.sum_of_squares
        )
        return Posterior(
            _with_responses(posterior.problem, self.y, self.offset, self.scale),
            posterior.covariance.replace(sigma2=self.sigma2),
            posterior.system.replace(fit=fit, alpha=self.alpha),
        )


def _with_responses(problem: ScaledProblem, y: Array, offset: Array, scale: Array) -> ScaledProblem:
    return problem.replace(runs=problem.runs.replace(y=y), offset=offset, scale=scale)


class SharedPosterior(Record):
    """The posteriors of one or more outputs, with what they have in common kept once."""

    common: Posterior  # with None in place of each array that depends on y
    outputs: OutputFit  # stacked

    @staticmethod
    def of(posterior: Posterior, outputs: OutputFit | None = None) -> "SharedPosterior":
        """The posteriors that differ from this one in the stacked `outputs`; with None, this one alone."""
        own = OutputFit.of(posterior)
        stacked = jax.tree.map(lambda leaf: leaf[None], own) if outputs is None else outputs
        return SharedPosterior(jax.tree.map(lambda _: None, own).put_into(posterior), stacked)

    def map(self, function: Callable[[Posterior], T], out_axes: PyTree = -1) -> T:
        """A function of each output's posterior, with the outputs last.

        `vmap` batches only what depends on y, so the kernel and the solves with its factor are done once.
        """
        return jax.vmap(lambda own: function(own.put_into(self.common)), out_axes=out_axes)(self.outputs)

    def extended(self, runs: Runs, at: Array, count: int, status: Status) -> tuple["SharedPosterior", Status]:
        """`Posterior.extended` of each output, and `status` with any failure."""
        first = pick(self.outputs, 0).put_into(self.common).extended(runs.column(0), at, count)

        def extend(own: OutputFit, y: Array) -> Posterior:
            problem = _with_responses(first.problem, y, own.offset, own.scale)
            return first.replace(covariance=first.covariance.replace(sigma2=own.sigma2)).solved_for(problem)

        return _gathered(first, extend, status, self.outputs, runs.y.T)


def _gathered(
    first: Posterior, solve: Callable[..., Posterior], status: Status, *stacked: PyTree
) -> tuple[SharedPosterior, Status]:
    """The posteriors that `solve` gives each output's part of `stacked`, and `status` with any failure."""

    def of_output(*own: PyTree) -> tuple[OutputFit, Status]:
        posterior, outcome = nan_if_failed(solve(*own), status)
        return OutputFit.of(posterior), outcome

    outputs, statuses = jax.vmap(of_output)(*stacked)
    return SharedPosterior.of(first, outputs), status.after(statuses.worst())


def clean_shared(given: Runs, status: Status, noise: Noise) -> tuple[Runs, Status]:
    """`clean_runs` for outputs with one mask: a repeated run is dropped only if it adds nothing to any."""

    def of_output(y: Array) -> tuple[Runs, Status, Array]:
        return clean_runs(given.column(0).replace(y=y), status, not noise.estimated)

    columns, statuses, _ = jax.vmap(of_output, 1)(given.y)
    return Runs(columns.x[0], columns.y.T, columns.noise.T, columns.mask.max(0)), status.after(
        statuses.worst()
    )


def _objective(
    t: Array, data: tuple[tuple[ScaledProblem, FitOptions, PyTree, Array], ParameterVector]
) -> Array:
    (problem, options, responses, informative), vector = data
    covariance = vector.fill(t)
    each = jax.vmap(lambda own: losses.loss(options.objective, _with_responses(problem, *own), covariance))
    return jnp.sum(informative * each(responses)) - log_prior(options, problem, vector, t)


def fit_shared(
    runs: Runs, basis: Basis, jitter: Array | None, options: FitOptions, status: Status
) -> tuple[SharedPosterior, Status]:
    """The posteriors of cleaned runs, with the correlations that minimise the sum of the outputs' losses."""

    def scaled(y: Array) -> tuple[Array, Array, Array]:
        own = standardise(runs.column(0).replace(y=y), basis, None, jitter)
        return y, own.offset, own.scale

    problem, responses = standardise(runs.column(0), basis, None, jitter), jax.vmap(scaled, 1)(runs.y)
    # An output that the trend fits exactly says nothing about θ, yet its likelihood would grow without end.
    informative = (responses[2] > 100 * jax.vmap(rounding, 1)(runs.y)).astype(runs.y.dtype)
    data = problem, options, responses, informative
    covariance, status = estimate_covariance(_objective, data, problem, runs.y, options, status)
    first = Posterior.solve(problem, in_type(covariance, problem.scale))

    def solve(own: tuple[Array, Array, Array]) -> Posterior:
        return profile_sigma2(options.objective, first.solved_for(_with_responses(problem, *own)))

    return _gathered(first, solve, status, responses)
