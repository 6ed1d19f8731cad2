"""Kriging with several fidelities: each level is ρ times the level below, plus a discrepancy.

The model is Kennedy and O'Hagan's (2000), fitted a level at a time. The lower model's errors are part of the
next level's covariance, so the designs need not be nested. The discrepancy takes the lower level's mean as
a further input, so the relation between levels may be curved.
"""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxsurr import _checks as checks
from jaxsurr import ensemble, gls
from jaxsurr._gp.estimation import FitOptions, fit_posterior, nan_if_failed
from jaxsurr._gp.posterior import Posterior
from jaxsurr._gp.problem import ScaledProblem, standardise
from jaxsurr._jax import quantiles
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import dot, rounding
from jaxsurr._jax.pytree import Record, in_type
from jaxsurr._model import averaging, text
from jaxsurr._model.base import CrossValidated, Folds, Moments
from jaxsurr._model.boundary import fitting
from jaxsurr._model.cleaning import clean_runs
from jaxsurr._model.dataset import Runs
from jaxsurr._model.outputs import SingleOutput
from jaxsurr._model.padding import padded
from jaxsurr._model.schema import Schema
from jaxsurr._model.status import Status
from jaxsurr.bases.base import Basis
from jaxsurr.ensemble.calibration import few_runs_inflation
from jaxsurr.kernels.base import Kernel
from jaxsurr.space.box import Box
from jaxsurr.space.space import Space


class LevelTrend(Basis):
    """The trend of a level, on rows (x, lower mean): a constant, the lower mean, and x times `linear`."""

    linear: Array | None  # one or zero; None for no such terms

    def __call__(self, x: Array) -> Array:
        terms = [jnp.ones_like(x[:, :1]), x[:, -1:]]
        return jnp.concatenate(terms if self.linear is None else [*terms, self.linear * x[:, :-1]], 1)


def _rows(box: Box, x: Array, lower_mean: Array) -> Array:
    """What a level's process sees: the inputs and the lower level's mean, in the unit cube of the runs."""
    return box.to_unit(box.hold_constants(jnp.concatenate([x, lower_mean[:, None]], 1)))


def _standardise(runs: Runs) -> ScaledProblem:
    """The problem, with terms linear in x if they cut least squares' leave-one-out error to a third."""
    if len(runs.x) < runs.x.shape[1] + 2:
        return standardise(runs, LevelTrend(None))

    def squares(linear: Array) -> Array:
        problem = standardise(lax.stop_gradient(runs), LevelTrend(linear))
        errors = gls.least_squares(problem.terms, problem.y, problem.trend.dropped).held_out()[0]
        return jnp.sum(errors**2) * problem.scale**2

    without, with_them = lax.map(squares, jnp.arange(2, dtype=runs.y.dtype))
    # With only a run or two to spare, they often do that by chance.
    spare = runs.mask.sum() - runs.x.shape[1] - 1
    needed = 9 * jnp.where(spare < 3, 10 ** (3 - jnp.maximum(spare, 1)), 1)
    return standardise(runs, LevelTrend((needed * with_them < without).astype(runs.y.dtype)))


class Level(Record):
    """The posterior of one fidelity, given the model of the one below. Its results have no output axis."""

    lower: CrossValidated
    box: Box  # of the runs, and of the lower model's means there
    rho: Array
    posterior: Posterior
    inflation: Array | None  # of the variance, for having estimated σ² and the trend from few runs
    lower_at_runs: Any = None  # its `Moments` there, which a file does not hold

    def inflated(self, variance: Array) -> Array:
        return variance if self.inflation is None else self.inflation * variance

    def moments(self, x: Array) -> Moments:
        lower = SingleOutput(self.lower)
        below = lower.moments(x)
        carried_up = self.rho**2 * lower.cross_covariance(below, self.lower_at_runs), self.rho**2 * below.var
        own = self.posterior.moments(_rows(self.box, x, below.mean), carried_up)
        return Moments(own.mean, self.inflated(own.var), (own, below))

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        below = SingleOutput(self.lower).cross_covariance(a.parts[1], b.parts[1])
        return self.inflated(self.posterior.cross_covariance(a.parts[0], b.parts[0]) + self.rho**2 * below)


def _held_out(level: Level, alone: CrossValidated, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
    """The means and variances (2, n) of a level, and of the model of its runs alone."""
    own, other = (
        level.posterior.held_out(folds.labels if folds else None),
        alone.held_out(folds, noisy),
    )
    variance = level.inflated(own[1]) + noisy * level.posterior.row_noise
    return jnp.stack([own[0], other[0][:, 0]]), jnp.stack([variance, other[1][:, 0]])


class MultiFidelity(CrossValidated):
    """The highest fidelity: its `level`, averaged with a model of its runs `alone`."""

    level: Level
    alone: CrossValidated
    weights: Array  # (2,): of the level, and of the runs alone
    disagreement: Array | float  # on the variance between the two, whose weights come from few errors

    slow_to_compile = True

    @property
    def width(self) -> int:
        return 2 * len(self.runs.x) + self.level.lower.width

    @property
    def lower(self) -> CrossValidated:
        """The model of the fidelity below."""
        return self.level.lower

    @property
    def rho(self) -> Array:
        """The scale from the fidelity below to this one: the slope, averaged over the runs."""
        return self.level.rho

    def moments(self, x: Array) -> Moments:
        level, alone = self.level.moments(x), SingleOutput(self.alone).moments(x)
        mean, variance, deviations = averaging.mean_and_variance(
            self.weights,
            jnp.stack([level.mean, alone.mean]),
            jnp.stack([level.var, alone.var]),
            self.disagreement,
        )
        return Moments(mean[:, None], variance[:, None], (level, alone, deviations))

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        alone = SingleOutput(self.alone).noise_variance(x, moments.parts[1])[:, None]
        return self.weights[0] * self.level.posterior.typical_noise + self.weights[1] * alone

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        level, alone, deviations = zip(a.parts, b.parts, strict=True)
        between = self.disagreement * averaging.between_models(self.weights, *deviations)
        within = self.level.cross_covariance(*level), SingleOutput(self.alone).cross_covariance(*alone)
        return (self.weights[0] * within[0] + self.weights[1] * within[1] + between)[..., None]

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        mean, variance, _ = averaging.mean_and_variance(
            self.weights, *_held_out(self.level, self.alone, folds, noisy), self.disagreement
        )
        return mean[:, None], variance[:, None]

    def with_lower_at_runs(self) -> Self:
        """This model with the lower one's moments at its runs, which every prediction needs."""
        return self.replace(level=self.level.replace(lower_at_runs=_lower_at_runs(self.lower, self.runs)))

    def summary(self) -> str:
        rows, model = [], self
        while isinstance(model, MultiFidelity):
            rows.append([str(model.schema.rows), f"{model.rho:.4g}", f"{model.weights[0]:.2f}"])
            model = model.lower  # type: ignore[assignment]
        table = [["runs", "rho", "weight of the level below"], [str(model.schema.rows), "", ""], *rows[::-1]]
        heading = text.heading("Multi-fidelity kriging", self.schema, self.level.posterior.problem.rows)
        varies = self.level.posterior.problem.box.varies[:-1]
        return "\n".join(
            [heading, *text.table(table), *text.input_table(self.schema.feature_names, {}, varies)]
        )


@jit()
def _lower_at_runs(lower: CrossValidated, runs: Runs) -> Moments:
    if lower.is_stacked:
        return jax.vmap(_lower_at_runs)(lower, runs)
    return SingleOutput(lower).moments(runs.column(0).cleaned()[0].x)


@jit()
def _fit(
    given: Runs, lower: CrossValidated, at_runs: Moments, alone: CrossValidated, options: FitOptions
) -> MultiFidelity:
    options = in_type(options, given.y)
    status = Status.clean(given.y.dtype).after(lower.status).after(alone.status)
    runs, status, _ = clean_runs(given.column(0), status, not options.noise.estimated)
    box = Box.around(jnp.concatenate([runs.x, at_runs.mean[:, None]], 1))
    problem = _standardise(runs.replace(x=_rows(box, runs.x, at_runs.mean)))
    # The lower covariance is a small difference of large terms. The raised diagonal outweighs its rounding.
    errors = SingleOutput(lower).cross_covariance(at_runs, at_runs)
    errors = jnp.fill_diagonal(errors, (1 + 1e-6) * at_runs.var, inplace=False)

    def slope(mean: Callable[[Array], Array]) -> Array:
        return (
            jax.grad(lambda shift: dot(runs.mask, mean(_rows(box, runs.x, at_runs.mean + shift))))(
                0 * problem.rows
            )
            / problem.rows
        )

    # The covariance needs ρ before the fit gives it: from least squares for the search, then from that fit.
    line = gls.least_squares(problem.terms, runs.y * runs.mask, problem.trend.dropped).beta
    rho = slope(lambda rows: dot(problem.trend(rows), line))
    posterior, status = fit_posterior(
        problem.replace(known_covariance=rho**2 * errors),
        options.replace(noise=options.noise._replace(known=True)),
        status,
    )
    rho = slope(posterior.mean)
    problem = problem.replace(known_covariance=rho**2 * errors)
    posterior, status = nan_if_failed(Posterior.solve(problem, posterior.covariance), status)
    spare = jnp.maximum(problem.rows - problem.trend.rank, 1)
    student = (quantiles.two_sided(0.95 + 0 * spare, spare) / 1.96) ** 2
    level = Level(lower, box, rho, posterior, student * few_runs_inflation(problem.rows), at_runs)

    # A lower fidelity that does not help gets little weight.
    squares = dot((_held_out(level, alone, None, False)[0] - runs.y[None]) ** 2, runs.mask)
    # Only the level's errors lack an allowance for its parameters having been fitted to the same runs.
    squares = squares.at[0].multiply((1 + 6 / problem.rows) ** 2)
    scores = -0.5 * jnp.sqrt(problem.rows) * jnp.log(squares + rounding(runs.y) ** 2)
    weights = jax.nn.softmax(jnp.nan_to_num(scores, nan=-1e30))
    # Very few runs can lie on a plane by chance, so they never rule the level out.
    least = 0.2 * jnp.minimum(5 / problem.rows, 1) ** 6
    weights = jnp.where(weights[0] < least, jnp.stack([least, 1 - least]), weights)
    return MultiFidelity(
        Schema.blank(given), status, given, level, alone, weights, few_runs_inflation(problem.rows)
    )


def fit_levels(
    levels: list[tuple[Any, ...]],
    kernel: Kernel,
    tol: float | None,
    space: Space | None,
    dtype: DTypeLike | None,
) -> MultiFidelity:
    """The model of one output, from a user's x, y, noise and mask for each fidelity."""
    model: Any = None
    for number, (points, values, variance, used) in enumerate(levels):
        checks.same_row_order(points, y=values, noise=variance, mask=used)
        if model is not None and space is None:
            points = checks.points(points, model.schema, f"x[{number}]", check=False)[0]
        runs, schema = checks.training(points, values, variance, used, dtype, space=space)
        # Both models of a level have its rows in the same places.
        runs = padded(runs) if model is not None else runs
        known = runs.noise if schema.noise.known else variance
        alone = ensemble.fit(
            schema.points(runs.x), runs.y, noise=known, mask=runs.mask, tol=tol, space=space, dtype=dtype
        )
        if model is None:
            model = alone.replace(schema=schema)
            continue
        options = FitOptions.of(
            schema._replace(names=(*model.schema.feature_names, "lower"), space=None), kernel, tol=tol
        )
        with fitting(schema):
            upper = _fit(runs, model, _lower_at_runs(model, runs), alone, options)
            upper.status.raise_if_failed()
        upper = upper.replace(level=upper.level.replace(lower=model), alone=alone)  # with their labels
        model = upper.replace(schema=schema._replace(names=model.schema.names, space=model.space))
    return model
