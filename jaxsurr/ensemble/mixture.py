"""The weighted average of the members for one output, on the unit scale of y."""

import itertools
from collections.abc import Callable
from typing import NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurr._gp.posterior import Posterior
from jaxsurr._gp.problem import Covariance, ScaledProblem
from jaxsurr._jax.batching import map_rows
from jaxsurr._jax.numerics import dot
from jaxsurr._jax.pytree import PyTree, Record, static
from jaxsurr._model import averaging
from jaxsurr._model.base import Moments
from jaxsurr._model.dataset import Runs
from jaxsurr.ensemble.calibration import DISAGREEMENT, QUADRATURE_NODES
from jaxsurr.ensemble.members import warped_runs
from jaxsurr.space.warp import MARGIN, exprel, unwarp, unwarp_slope

T = TypeVar("T")


class Component(Record):
    """One member: the posterior of warped y, and its allowances for having estimated its parameters."""

    posterior: Posterior
    y_warp: Array
    inflation: Array  # of the variance
    loo_correction: Array  # (n,): the factor on each leave-one-out error for refitting the parameters
    margin: float = static(default=MARGIN)  # of the warp
    quadrature_nodes: int = static(default=QUADRATURE_NODES)

    def response(self, mean: Array) -> Array:
        """The response for a warped mean, averaged over the noise, which the warp makes skewed.

        For v = mean + N(0, s²), E[unwarp(v)] = unwarp(mean) + unwarp′(mean)·(exp(a²s²/2) − 1)/a.
        """
        a, noise = self.y_warp, self.posterior.covariance.nugget * self.posterior.sigma2
        shift = a * noise / 2 * exprel(jnp.minimum(a * a * noise / 2, 1.0))
        return unwarp(mean, a, self.margin) + unwarp_slope(mean, a, self.margin) * shift

    def unwarped(self, mean: Array, variance: Array) -> Array:
        """Rows (3, m): the response, its mean squared error, and the estimated noise variance there."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(self.quadrature_nodes)
        nodes, weights = nodes.astype(mean.dtype), (weights / weights.sum()).astype(mean.dtype)
        values = unwarp(
            mean[None] + nodes[:, None] * jnp.sqrt(self.inflation * variance)[None], self.y_warp, self.margin
        )
        mse = dot(weights, (values - unwarp(mean, self.y_warp, self.margin)[None]) ** 2)
        noise = (
            self.posterior.covariance.nugget
            * self.posterior.sigma2
            * unwarp_slope(mean, self.y_warp, self.margin) ** 2
        )
        return jnp.stack([self.response(mean), mse, noise])

    def held_out(self, folds: Array | None) -> Array:
        """`unwarped` at each run, from the runs outside its fold."""
        y = self.posterior.problem.runs.y
        mean, variance = self.posterior.held_out(folds)
        return self.unwarped(y + (mean - y) * self.loo_correction, variance)


class Parts(NamedTuple):
    """The `parts` of a mixture's `Moments` at m points."""

    noise: Array  # (m,): what a new observation's estimated noise adds to the variance
    deviations: Array  # (members, m): each member's response less the mixture's
    warped: tuple[Moments, ...]  # of each member's posterior, by group
    stretch: Array  # (members, m): from a posterior's standard deviations to those of the response


class Mixture(Record):
    """Members and their weights."""

    members: tuple[Component, ...]  # in groups of one shape, each stacked
    weights: Array  # of all, in that order
    microscale_fraction: Array  # of the estimated noise: what may be the response's own fine variation
    ceiling: Array | None  # about the most that a member's MSE may be within the box; None for no limit
    disagreement: float = static(default=DISAGREEMENT)

    def _split(self, values: Array) -> list[Array]:
        """A row for each member, by group."""
        return jnp.split(values, np.cumsum([len(group.y_warp) for group in self.members])[:-1])

    def _by_group(self, turn: Callable[..., T], *others: PyTree) -> tuple[T, ...]:
        """A function of each member's weight, the member and its part of `others`, stacked by group."""
        return tuple(
            map_rows(lambda own: turn(*own), each)
            for each in zip(self._split(self.weights), self.members, *others, strict=True)
        )

    def _map_groups(self, function: Callable[..., T], *others: PyTree) -> tuple[T, ...]:
        """A function of each member in turn; zeros, at no cost, for a member without weight."""

        def turn(weight: Array, *own: PyTree) -> T:
            compute = jax.jit(function)  # traced once, for its shapes and for the branch
            zeros = jax.tree.map(jnp.zeros_like, compute.eval_shape(*own))
            return lax.cond(weight > 0, compute, lambda *_: zeros, *own)

        return self._by_group(turn, *others)

    def _map_members(self, function: Callable[..., Array], *others: PyTree) -> Array:
        return jnp.concatenate(self._map_groups(function, *others))

    def _capped(self, mse: Array, x: Array) -> Array:
        """mse/√(1 + (mse/c)²), where c is the `ceiling` times (1 + (4b)²)² at a distance b beyond the box."""
        if self.ceiling is None:
            return mse
        beyond = jnp.sum((x - jnp.clip(x, 0, 1)) ** 2, 1)
        return mse / jnp.hypot(1, mse / (self.ceiling * (1 + 16 * beyond) ** 2))

    def _combine(self, unwarped: Array) -> tuple[Array, Array, Array, Array]:
        """The response, its MSE, the further noise and the deviations, from each member's `unwarped`."""
        mean, mse, deviations = averaging.mean_and_variance(
            self.weights, unwarped[:, 0], unwarped[:, 1], self.disagreement
        )
        noise, fine = dot(self.weights, unwarped[:, 2]), self.microscale_fraction
        return mean, mse + fine * noise, (1 - fine) * noise, deviations

    def mean(self, x: Array) -> Array:
        """The response (m,) at x (m, d)."""
        return dot(self.weights, self._map_members(lambda member: member.response(member.posterior.mean(x))))

    def moments(self, x: Array) -> Moments:
        """The response and its mean squared error, with `Parts`."""

        def of_member(member: Component) -> tuple[Array, Moments, Array]:
            own = member.posterior.moments(x)
            moments = member.unwarped(own.mean, own.var)
            moments = moments.at[1].set(self._capped(moments[1], x))
            return moments, own, jnp.sqrt(moments[1] / own.var)

        unwarped, warped, stretches = zip(*self._map_groups(of_member), strict=True)
        moments, stretch = jnp.concatenate(unwarped), jnp.concatenate(stretches)
        mean, variance, noise, deviations = self._combine(moments)
        return Moments(mean, variance, Parts(noise, deviations, warped, stretch))

    def cross_covariance(self, a: Parts, b: Parts) -> Array:
        """The covariance (m, m′) of the errors: within the members, and from their disagreement."""

        def add(total: Array, own: tuple[PyTree, ...]) -> tuple[Array, None]:
            weight, member, *warped, rows, columns = own

            def added() -> Array:
                return total + jnp.outer(weight * rows, columns) * member.posterior.cross_covariance(*warped)

            return lax.cond(weight > 0, added, lambda: total), None

        total = self.disagreement * averaging.between_models(self.weights, a.deviations, b.deviations)
        shares, stretches = self._split(self.weights), (self._split(a.stretch), self._split(b.stretch))
        for group in zip(shares, self.members, a.warped, b.warped, *stretches, strict=True):
            total = lax.scan(add, total, group)[0]
        return total

    def held_out(self, folds: Array | None, noisy: bool) -> tuple[Array, Array]:
        """The response and its mean squared error at each run, from the runs outside its fold."""
        mean, variance, noise, _ = self._combine(self._map_members(lambda member: member.held_out(folds)))
        return mean, variance + noisy * noise

    @property
    def noise(self) -> Array:
        """The estimated noise variance, averaged over the runs."""

        def of_member(member: Component) -> Array:
            problem = member.posterior.problem
            return (
                dot(member.unwarped(problem.runs.y, jnp.ones_like(problem.runs.y))[2], problem.runs.mask)
                / problem.rows
            )

        return dot(self.weights, self._map_members(of_member))

    def only(self, kept: np.ndarray) -> Self:
        """Mixtures stacked by output, with each member where `kept` is true as a group of its own."""
        singles = [(group, index) for group in self.members for index in range(group.y_warp.shape[1])]
        members = (
            jax.tree.map(lambda leaf, index=index: leaf[:, index : index + 1], group)
            for group, index in itertools.compress(singles, kept)
        )
        return self.replace(members=tuple(members), weights=self.weights[:, kept])

    def extended(self, runs: Runs, at: Array, count: int, replicated: Array) -> Self:
        """As `Posterior.extended`. The parameters owe nothing to the new runs, which need no correction."""

        def extend(member: Component) -> Component:
            old = member.posterior.problem.nugget_weights
            weights = jnp.pad(old, (0, len(runs.x) - len(old)), mode="minimum")
            weights = jnp.where(replicated & (jnp.arange(len(weights)) >= at), 1.0, weights)
            return member.replace(
                posterior=member.posterior.extended(
                    warped_runs(runs, member.y_warp, member.margin), at, count, weights
                ),
                loo_correction=jnp.pad(
                    member.loo_correction, (0, len(runs.x) - len(member.loo_correction)), constant_values=1
                ),
            )

        return self.replace(members=tuple(map_rows(extend, group) for group in self.members))

    def _solved_again(self, revise: Callable[[Component], tuple[ScaledProblem, Covariance]]) -> Self:
        def solve(member: Component) -> Component:
            return member.replace(posterior=Posterior.solve(*revise(member)))

        return self.replace(
            members=self._by_group(lambda weight, own: lax.cond(weight > 0, solve, lambda same: same, own))
        )

    def without(self, rows: Array) -> Self:
        """The mixture with the runs where `rows` (n,) is true left out."""

        def revise(member: Component) -> tuple[ScaledProblem, Covariance]:
            problem = member.posterior.problem
            return problem.replace(runs=problem.runs.without(rows)), member.posterior.covariance

        return self._solved_again(revise)

    def pooled(self, runs: Runs, counts: Array) -> Self:
        """The mixture on `runs` at the same sites, which are each the mean of `counts` (n,) runs."""

        def revise(member: Component) -> tuple[ScaledProblem, Covariance]:
            problem, covariance = member.posterior.problem, member.posterior.covariance
            # The nugget is that of a typical mean, since it also sets the allowance for skewed noise.
            typical = jnp.mean(counts, where=problem.runs.mask > 0)
            warped = warped_runs(runs.replace(mask=problem.runs.mask), member.y_warp, member.margin)
            return (
                problem.replace(runs=warped, nugget_weights=problem.nugget_weights * typical / counts),
                covariance.replace(nugget=covariance.nugget / typical),
            )

        return self._solved_again(revise)
