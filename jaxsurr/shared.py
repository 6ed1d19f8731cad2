"""Several outputs that share one θ and one factorisation, as in DACE. Each has its own β and σ²."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurr import estimators
from jaxsurr.bases.base import Basis
from jaxsurr.estimation import Method, completed, estimate, flag_too_many_terms, log_prior, sealed
from jaxsurr.numerics import pick, rounding
from jaxsurr.parameters import Search
from jaxsurr.problem import Problem, pose
from jaxsurr.process import Probe, Process
from jaxsurr.records import Record
from jaxsurr.runs import Runs
from jaxsurr.screening import screen
from jaxsurr.status import Status


def _unbatched(tree: Any) -> Any:
    return jax.tree.map(lambda _: None, tree)


def _problem_axes(problem: Problem) -> Problem:
    """The `vmap` axes of a problem: 0 for what depends on y."""
    axes = _unbatched(problem)
    return axes.replace(runs=axes.runs.replace(y=0), offset=0, scale=0)


def _process_axes(process: Process) -> Process:
    axes = _unbatched(process)
    system = axes.system.replace(fit=0, alpha=0)
    return Process(_problem_axes(process.problem), axes.covariance.replace(sigma2=0), system)


class Processes(Record):
    """A process for each output, offering what one `Process` does with a last axis for the outputs.

    Under `vmap` over only what depends on y, the kernel and the solves with its factor are done once.
    """

    stacked: Process

    def map(self, function: Callable[..., Any], *others: Any) -> Any:
        """A function of each output's process, and of its part of `others`, with the outputs last."""
        axes = _process_axes(self.stacked), *(-1 for _ in others)
        return jax.vmap(function, axes, -1)(self.stacked, *others)

    @property
    def problem(self) -> Problem:
        return self.stacked.problem

    @property
    def covariance(self) -> Any:
        return self.stacked.covariance

    @property
    def sigma2(self) -> Array:
        return self.stacked.sigma2

    @property
    def coefficients(self) -> Array:
        return self.map(lambda process: process.coefficients)

    @property
    def coefficient_errors(self) -> Array:
        return self.map(lambda process: process.coefficient_errors)

    @property
    def typical_noise(self) -> Array:
        return self.map(lambda process: process.typical_noise)

    def mean(self, x: Array) -> Array:
        return self.map(lambda process: process.mean(x))

    def probe(self, x: Array) -> Probe:
        first = jax.tree.map(
            lambda axis, part: part if axis is None else pick(part, 0),
            _process_axes(self.stacked),
            self.stacked,
            is_leaf=lambda axis: axis is None,
        )
        # The errors' factors are the same for every output.
        probe = first.probe(x)
        return Probe(self.mean(x), jnp.outer(probe.var / first.sigma2, self.sigma2), probe.parts)

    def between(self, a: Probe, b: Probe) -> Array:
        return self.map(lambda process: process.between(a, b))

    def held_out(self, folds: Array | None = None, noisy: bool = False) -> tuple[Array, Array]:
        return self.map(lambda process: process.held_out(folds, noisy))


def _objective(t: Array, data: tuple[tuple[Problem, Method, Array], Search]) -> Array:
    (problems, method, informative), search = data
    covariance = search.fill(t)
    losses = jax.vmap(
        lambda one: estimators.loss(method.objective, one, covariance), (_problem_axes(problems),)
    )
    return jnp.sum(informative * losses(problems)) - log_prior(method, problems, search, t)


def condition_shared(given: Runs, method: Method, basis: Basis, jitter: Any) -> tuple[Processes, Status]:
    """The processes of runs with y (n, k), with the correlations that suit all the outputs best."""
    clean, quiet = Status.clean(given.y.dtype), given.replace(noise=jnp.zeros_like(given.mask))
    exact = method.noise_form != "estimated"
    each, statuses, _ = jax.vmap(lambda y: screen(quiet.replace(y=y), clean, exact), 1)(given.y)
    # A repeated run is dropped only if it adds nothing to any output.
    runs = pick(each, 0).replace(mask=each.mask.max(0))

    def problem_of(y: Array) -> Problem:
        return pose(runs.replace(y=y), basis, None, jitter)

    axes = _problem_axes(jax.eval_shape(problem_of, runs.y))
    problems = jax.vmap(problem_of, 0, axes)(each.y)
    # An output that the trend fits exactly says nothing about θ, yet its likelihood would grow without end.
    informative = (problems.scale > 100 * jax.vmap(rounding)(each.y)).astype(runs.y.dtype)
    status = flag_too_many_terms(statuses.worst(), pose(runs, basis), method).replace(jitter=problems.jitter)
    covariance, status = estimate(
        _objective,
        (problems, method, informative),
        method.unknowns(problems),
        method.effort,
        problems.rows,
        status,
    )

    def process_of(problem: Problem) -> tuple[Process, Status]:
        return sealed(completed(method.objective, problem, covariance), status)

    shape = jax.eval_shape(jax.vmap(process_of, (axes,)), problems)[0]
    processes, statuses = jax.vmap(process_of, (axes,), (_process_axes(shape), 0))(problems)
    return Processes(processes), pick(statuses, jnp.argmax(statuses.code))
