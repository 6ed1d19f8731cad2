"""The exact model that `js.fit` returns, and its fit."""

from collections.abc import Callable
from functools import partial
from typing import Self, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import bases, gls
from jaxsurr._gp.problem import ScaledProblem
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import dot, rounding
from jaxsurr._jax.pytree import PyTree, Record, label
from jaxsurr._model import text
from jaxsurr._model.base import CrossValidated, Folds, Moments, batched_property
from jaxsurr._model.boundary import raise_or_attach_schema
from jaxsurr._model.cleaning import clean_runs, flag_new_inputs
from jaxsurr._model.dataset import Runs
from jaxsurr._model.noise import Noise
from jaxsurr._model.outputs import IndependentOutputs, map_outputs, outputs_last
from jaxsurr._model.padding import padded
from jaxsurr._model.schema import Schema
from jaxsurr._model.status import Code, Status
from jaxsurr._model.summary import output_sections
from jaxsurr._model.updating import Extendable
from jaxsurr.bases import _conditioning as conditioning
from jaxsurr.ensemble.members import MEMBERS, members
from jaxsurr.ensemble.mixture import Mixture
from jaxsurr.ensemble.search import find_modes
from jaxsurr.ensemble.weights import weigh
from jaxsurr.space.box import Box

T = TypeVar("T")


class Units(Record):
    """The map from a user's runs to the unit cube and a y in [0, 1]."""

    box: Box
    lowest: Array
    span: Array

    def points(self, x: Array) -> Array:
        """Points (m, d) in the unit cube, with inputs that never varied ignored."""
        return self.box.to_unit(self.box.hold_constants(x))

    def runs(self, runs: Runs) -> Runs:
        """A column of runs on the unit scales."""
        return Runs(
            self.points(runs.x),
            (runs.y - self.lowest) / self.span,
            runs.noise / self.span / self.span,
            runs.mask,
        )


class Output(Record):
    """The model of one output, in the user's units."""

    units: Units
    mixture: Mixture
    known_noise: Array  # the mean of the given noise variances

    def _restore(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        return self.units.lowest + self.units.span * mean, self.units.span**2 * variance

    def mean(self, x: Array) -> Array:
        return self.units.lowest + self.units.span * self.mixture.mean(self.units.points(x))

    def moments(self, x: Array) -> Moments:
        moments = self.mixture.moments(self.units.points(x))
        return Moments(*self._restore(moments.mean, moments.var), moments.parts)

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        return self.units.span**2 * moments.parts.noise + self.known_noise

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        return self.units.span**2 * self.mixture.cross_covariance(a.parts, b.parts)

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        """As for a model, but without the known noise."""
        return self._restore(*self.mixture.held_out(folds.labels if folds else None, noisy))


def _nan_if_failed(output: Output, status: Status) -> tuple[Output, Status]:
    """An output that predicts NaN if its fit failed, and its status."""
    mixture = output.mixture
    alphas = jnp.where(mixture.weights[:, None] == 0, 0.0, mixture.members.posterior.system.alpha)
    status = status.flag(~jnp.isfinite(alphas.sum() + mixture.weights.sum()), Code.NOT_POSITIVE_DEFINITE)
    return output.replace(units=output.units.replace(span=status.or_nan(output.units.span))), status


class Ensemble(IndependentOutputs, CrossValidated, Extendable):
    """A weighted average of kriging models for each output. Print it for a summary."""

    outputs: Output  # stacked
    member_names: tuple[str, ...] = label()

    def for_each_output(self, function: Callable[..., T], points: int, *stacked: PyTree) -> T:
        return map_outputs(function, self.outputs, *stacked)

    @batched_property
    def weights(self) -> Array:
        """The weight of each of `member_names`: (members,), or (members, k) for several outputs."""
        return self.schema.squeeze(self.outputs.mixture.weights.T)

    def mean_noise(self) -> Array:
        return map_outputs(lambda own: own.known_noise + own.units.span**2 * own.mixture.noise, self.outputs)

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        mean, variance = outputs_last(map_outputs(lambda output: output.held_out(folds, noisy), self.outputs))
        return mean, variance + self.runs.noise if noisy else variance

    def extended(self, runs: Runs, at: Array, count: int, noise: Noise) -> Self:
        def extend(output: Output, column: Runs) -> tuple[Output, Status]:
            used, status, replicated = clean_runs(column, self.status, output.mixture.noise == 0)
            mixture = output.mixture.extended(output.units.runs(used), at, count, replicated)
            return _nan_if_failed(
                output.replace(mixture=mixture), flag_new_inputs(status, output.units.box, used)
            )

        outputs, statuses = map_outputs(extend, self.outputs, runs.columns)
        return self.replace(outputs=outputs, runs=runs, status=self.status.after(statuses.worst()))

    def without(self, rows: Array) -> Self:
        """This model with the same parameters, and the runs where `rows` (n,) is true left out."""
        return self.replace(
            outputs=map_outputs(lambda own: own.replace(mixture=own.mixture.without(rows)), self.outputs)
        )

    def pooled(self, means: Array, counts: Array) -> Self:
        """This model with the same parameters, and with the `means` (n, k) of `counts` (n, k) runs for y."""

        def pool(output: Output, column: Runs, count: Array) -> Output:
            return output.replace(mixture=output.mixture.pooled(output.units.runs(column), count))

        runs = self.runs.replace(y=means, noise=self.runs.noise / counts)
        return self.replace(outputs=map_outputs(pool, self.outputs, runs.columns, counts.T))

    def summary(self) -> str:
        table = np.array([self.runs.y, *_held_out(self)])
        used = np.asarray(self.outputs.mixture.members.posterior.problem.runs.mask)[:, 0] > 0
        checked = [tuple(table[:, rows, k]) for k, rows in enumerate(used)]
        sections = output_sections(self, checked, np.asarray(self.outputs.units.box.varies)[0])
        lines = [text.heading("Surrogate", self.schema, used.any(0).sum())]
        for section, weights in zip(sections, np.asarray(self.outputs.mixture.weights), strict=True):
            rows = [[self.member_names[j], f"{weights[j]:.2f}"] for j in np.argsort(-weights) if weights[j]]
            lines += [*section, "", *text.table([["member", "weight"], *rows])]
        return "\n".join(lines)


@jit()
def _held_out(model: Ensemble) -> tuple[Array, Array]:
    return model.held_out(None, True)


def _fit_output(
    runs: Runs, estimate_noise: Array, known_noise: bool, tol: Array | None
) -> tuple[Output, Status]:
    runs, status, replicated = clean_runs(runs, Status.clean(runs.y.dtype), ~estimate_noise)
    rows = runs.mask.sum()
    typical_noise = dot(runs.noise, runs.mask) / rows
    # A constant y has no span of its own, and gets that of its noise or its rounding.
    span = jnp.maximum(
        jnp.ptp(runs.y), lax.stop_gradient(jnp.maximum(rounding(runs.y), jnp.sqrt(typical_noise)))
    )
    units = Units(Box.around(runs.x), runs.y.min(), span)
    runs = units.runs(runs)
    box, one = Box.around(lax.stop_gradient(runs.x)), jnp.ones_like(span)
    constant, nugget_weights = conditioning.plain(bases.monomial(0), box), replicated.astype(one.dtype)
    problem = ScaledProblem(runs, box, constant, 0 * one[None], one, gls.jitter(rows), False, nugget_weights)

    candidates = members(problem, known_noise)
    found = find_modes(*lax.stop_gradient((problem, candidates, estimate_noise, tol)))
    mixture = weigh(problem, candidates, found)
    status = status.replace(evaluations=found.minima.evaluations.sum(), jitter=problem.jitter)
    status = status.flag(dot(mixture.weights, found.minima.converged) < 0.5, Code.OUT_OF_EVALUATIONS)
    return _nan_if_failed(Output(units, mixture, typical_noise), status)


@jit("known_noise")
def _fit(given: Runs, estimate_noise: Array, tol: Array | None, known_noise: bool) -> Ensemble:
    outputs, statuses = map_outputs(
        partial(_fit_output, estimate_noise=estimate_noise, known_noise=known_noise, tol=tol), given.columns
    )
    return Ensemble(
        Schema.blank(given), statuses.worst(), given, outputs, tuple(spec.name for spec in MEMBERS)
    )


def fit_runs(runs: Runs, schema: Schema, tol: Array | None) -> Ensemble:
    """The ensemble of checked runs."""
    checks.check_exact_size(schema.rows)
    return raise_or_attach_schema(_fit(padded(runs), schema.noise.estimated, tol, schema.noise.known), schema)


def fit(
    x: ArrayLike,
    y: ArrayLike,
    noise: ArrayLike | None = None,
    *,
    mask: ArrayLike | None = None,
    tol: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> Ensemble:
    """`js.fit(..., exact=True)`, for the models that build on it."""
    runs, schema = checks.training(x, y, noise, mask, dtype, several_outputs=True)
    return fit_runs(runs, schema, checks.number("tol", tol, schema.dtype, zero=True))
