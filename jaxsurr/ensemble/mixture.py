"""The weighted average of the members for one output, on the unit scale of y."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurr import warping
from jaxsurr.ensemble.members import warped_runs
from jaxsurr.numerics import dot
from jaxsurr.problem import Covariance, Problem
from jaxsurr.process import Probe, Process
from jaxsurr.records import Record
from jaxsurr.runs import Runs

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(6)
_DISAGREEMENT = 2.0  # members fitted to the same runs share errors, so their variance counts double


class Component(Record):
    """One member: a process for warped y, and its allowances for having estimated its parameters."""

    process: Process
    y_warp: Array
    inflation: Array  # of the variance
    optimism: Array  # (n,): how much each leave-one-out error would grow if the parameters were refitted

    def response(self, mean: Array) -> Array:
        """The response for a warped mean, averaged over the noise, which the warp makes lopsided."""
        a, noise = self.y_warp, self.process.covariance.nugget * self.process.sigma2
        shift = a * noise / 2 * warping.exprel(jnp.minimum(a * a * noise / 2, 1.0))
        return warping.unwarp(mean, a) + warping.unwarp_slope(mean, a) * shift

    def unwarped(self, mean: Array, variance: Array) -> Array:
        """Rows (3, m): the response, its mean squared error, and the estimated noise variance there."""
        nodes, weights = _NODES.astype(mean.dtype), (_NODE_WEIGHTS / _NODE_WEIGHTS.sum()).astype(mean.dtype)
        values = warping.unwarp(
            mean[None] + nodes[:, None] * jnp.sqrt(self.inflation * variance)[None], self.y_warp
        )
        mse = dot(weights, (values - warping.unwarp(mean, self.y_warp)[None]) ** 2)
        noise = (
            self.process.covariance.nugget
            * self.process.sigma2
            * warping.unwarp_slope(mean, self.y_warp) ** 2
        )
        return jnp.stack([self.response(mean), mse, noise])

    def held_out(self, folds: Array | None) -> Array:
        """`unwarped` at each run, from the runs outside its fold."""
        y = self.process.problem.runs.y
        mean, variance = self.process.held_out(folds)
        return self.unwarped(y + (mean - y) * self.optimism, variance)


class Parts(NamedTuple):
    """A mixture's part of a `Probe` of m points."""

    noise: Array  # (m,): what a new observation's estimated noise adds to the variance
    apart: Array  # (members, m): each member's response less the mixture's
    probes: Probe  # of each member's process
    stretch: Array  # (members, m): from a process's standard deviations to those of the response


class Mixture(Record):
    """Members stacked along a leading axis, and their weights."""

    members: Component
    weights: Array
    fine_share: Array  # the part of the estimated noise that may be the response's own fine variation

    def _each(self, function: Callable[..., Any], *others: Any) -> Any:
        """A function of each member in turn; zeros, at no cost, for a member without weight."""

        def turn(each: tuple[Any, ...]) -> Any:
            compute = jax.jit(function)  # traced once, for its shapes and for the branch
            zeros = jax.tree.map(jnp.zeros_like, compute.eval_shape(*each[1:]))
            return lax.cond(each[0] > 0, compute, lambda *_: zeros, *each[1:])

        return lax.map(turn, (self.weights, self.members, *others))

    def _combine(self, moments: Array) -> tuple[Array, Array, Array]:
        """The response, its mean squared error and the further noise, from each member's `unwarped`."""
        mean, mse, noise = jnp.sum(self.weights[:, None, None] * moments, 0)
        disagreement = _DISAGREEMENT * dot(self.weights, (moments[:, 0] - mean[None]) ** 2)
        return mean, mse + disagreement + self.fine_share * noise, (1 - self.fine_share) * noise

    def mean(self, x: Array) -> Array:
        """The response (m,) at x (m, d)."""
        return dot(self.weights, self._each(lambda member: member.response(member.process.mean(x))))

    def probe(self, x: Array) -> Probe:
        """The response and its mean squared error, with `Parts`."""

        def of_member(member: Component) -> tuple[Array, Probe, Array]:
            probe = member.process.probe(x)
            moments = member.unwarped(probe.mean, probe.var)
            return moments, probe, jnp.sqrt(moments[1] / probe.var)

        moments, probes, stretch = self._each(of_member)
        mean, variance, noise = self._combine(moments)
        return Probe(mean, variance, Parts(noise, moments[:, 0] - mean[None], probes, stretch))

    def between(self, a: Parts, b: Parts) -> Array:
        """The covariance (m, m′) of the errors: within the members, and from their disagreement."""
        within = self._each(lambda member, *probes: member.process.between(*probes), a.probes, b.probes)
        within *= a.stretch[:, :, None] * b.stretch[:, None, :]
        disagreement = _DISAGREEMENT * dot(a.apart.T * self.weights[None], b.apart)
        return jnp.sum(self.weights[:, None, None] * within, 0) + disagreement

    def held_out(self, folds: Array | None, noisy: bool) -> tuple[Array, Array]:
        """The response and its mean squared error at each run, from the runs outside its fold."""
        mean, variance, noise = self._combine(self._each(lambda member: member.held_out(folds)))
        return mean, variance + noise if noisy else variance

    @property
    def noise(self) -> Array:
        """The estimated noise variance, averaged over the runs."""

        def of_member(member: Component) -> Array:
            problem = member.process.problem
            return (
                dot(member.unwarped(problem.runs.y, jnp.ones_like(problem.runs.y))[2], problem.runs.mask)
                / problem.rows
            )

        return dot(self.weights, jax.vmap(of_member)(self.members))

    def extended(self, runs: Runs, at: Array, count: int, replicated: Array) -> Self:
        """As `Process.extended`. The parameters owe nothing to the new runs, whose optimism is one."""

        def extend(member: Component) -> Component:
            old = member.process.problem.scatter
            scatter = jnp.pad(old, (0, len(runs.x) - len(old)), mode="minimum")
            scatter = jnp.where(replicated & (jnp.arange(len(scatter)) >= at), 1.0, scatter)
            return member.replace(
                process=member.process.extended(warped_runs(runs, member.y_warp), at, count, scatter),
                optimism=jnp.pad(member.optimism, (0, len(runs.x) - len(member.optimism)), constant_values=1),
            )

        return self.replace(members=lax.map(extend, self.members))

    def _solved_again(self, revise: Callable[[Component], tuple[Problem, Covariance]]) -> Self:
        def solve(member: Component) -> Component:
            return member.replace(process=Process.solve(*revise(member)))

        def turn(each: tuple[Array, Component]) -> Component:
            return lax.cond(each[0] > 0, solve, lambda member: member, each[1])

        return self.replace(members=lax.map(turn, (self.weights, self.members)))

    def without(self, rows: Array) -> Self:
        """The mixture with the runs where `rows` (n,) is true left out."""

        def revise(member: Component) -> tuple[Problem, Covariance]:
            problem = member.process.problem
            return problem.replace(runs=problem.runs.without(rows)), member.process.covariance

        return self._solved_again(revise)

    def pooled(self, runs: Runs, counts: Array) -> Self:
        """The mixture on `runs` at the same sites, which are each the mean of `counts` (n,) runs."""

        def revise(member: Component) -> tuple[Problem, Covariance]:
            problem, covariance = member.process.problem, member.process.covariance
            # The nugget is that of a typical mean, since it also sets the allowance for lopsided noise.
            typical = jnp.mean(counts, where=problem.runs.mask > 0)
            warped = warped_runs(runs.replace(mask=problem.runs.mask), member.y_warp)
            return (
                problem.replace(runs=warped, scatter=problem.scatter * typical / counts),
                covariance.replace(nugget=covariance.nugget / typical),
            )

        return self._solved_again(revise)
