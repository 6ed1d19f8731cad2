"""Kriging with several fidelities: each level is ρ times the level below, plus a discrepancy.

The model is Kennedy and O'Hagan's, fitted a level at a time. The lower model's errors are part of the
next level's covariance, so the designs need not be nested. The discrepancy takes the lower level's mean as
a further input, so the relation between levels may be curved.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurr import ensemble, gls, inputs, kernels, text
from jaxsurr.bases.base import Basis
from jaxsurr.box import Box
from jaxsurr.compiling import jit
from jaxsurr.estimation import Method, condition, sealed
from jaxsurr.kernels.base import Kernel
from jaxsurr.model import Folds, Model, anonymous, finish
from jaxsurr.numerics import dot, in_type, rounding
from jaxsurr.problem import Problem, pose
from jaxsurr.process import Probe, Process
from jaxsurr.runs import Runs
from jaxsurr.screening import KNOWN_NOISE, noise_form, screen
from jaxsurr.status import Status

_ADDITIVE = kernels.weighted_product(kernels.matern(3.5))


class Terms(Basis):
    """The trend of a level, on rows (x, lower mean): a constant, the lower mean, and x times `linear`."""

    linear: Any  # one or zero; None for no such terms

    def __call__(self, x: Array) -> Array:
        terms = [jnp.ones_like(x[:, :1]), x[:, -1:]]
        return jnp.concatenate(terms if self.linear is None else [*terms, self.linear * x[:, :-1]], 1)


def _rows(box: Box, x: Array, lower_mean: Array) -> Array:
    """What a level's process sees: the inputs and the lower level's mean, in the unit cube of the runs."""
    return box.to_unit(box.pin(jnp.concatenate([x, lower_mean[:, None]], 1)))


def _pose(runs: Runs) -> Problem:
    """The problem, with terms linear in x if they cut least squares' leave-one-out error to a third."""
    if len(runs.x) < runs.x.shape[1] + 2:
        return pose(runs, Terms(None))

    def squares(linear: Array) -> Array:
        problem = pose(lax.stop_gradient(runs), Terms(linear))
        errors = gls.least_squares(problem.terms, problem.y, problem.trend.dropped).held_out()[0]
        return jnp.sum(errors**2) * problem.scale**2

    without, with_them = lax.map(squares, jnp.arange(2, dtype=runs.y.dtype))
    return pose(runs, Terms((9 * with_them < without).astype(runs.y.dtype)))


class Level(Model):
    """The model of one fidelity, given that of the fidelity below."""

    given: Runs
    lower: Model
    at_runs: Probe  # of the lower model
    box: Box  # of the runs and its means there
    rho: Array
    process: Process

    @property
    def runs(self) -> Runs:
        return self.given

    def probe(self, x: Array) -> Probe:
        below = self.lower.probe(x)
        rows = _rows(self.box, x, below.mean)
        inherited = self.rho**2 * self.lower.between(below, self.at_runs), self.rho**2 * below.var
        probe = self.process.probe(rows, inherited)
        return probe._replace(parts=(probe, below))

    def between(self, a: Probe, b: Probe) -> Array:
        return self.process.between(a.parts[0], b.parts[0]) + self.rho**2 * self.lower.between(
            a.parts[1], b.parts[1]
        )

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        return self.process.held_out(folds.labels if folds else None, noisy)


class MultiFidelity(Model):
    """The highest fidelity: its `level`, averaged with a model of its runs `alone`."""

    level: Level
    alone: Model
    weights: Array  # (2,): of the level, and of the runs alone

    @property
    def runs(self) -> Runs:
        return self.level.given

    @property
    def width(self) -> int:
        return 2 * len(self.runs.x) + self.level.lower.width

    @property
    def lower(self) -> Model:
        """The model of the fidelity below."""
        return self.level.lower

    @property
    def rho(self) -> Array:
        """The scale from the fidelity below to this one: the slope, averaged over the runs."""
        return self.level.rho

    def _mix(self, first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
        """The moments of the mixture, from those of its two parts."""
        (a, b), apart = self.weights, first[0] - second[0]
        return first[0] - b * apart, a * first[1] + b * second[1] + a * b * apart**2

    def mean_at(self, x: Array) -> Array:
        return self.probe(x).mean

    def probe(self, x: Array) -> Probe:
        level, alone = self.level.probe(x), self.alone.probe(x)
        return Probe(*self._mix(level[:2], alone[:2]), (level, alone))

    def noise_at(self, x: Array, probe: Probe) -> Array:
        return self.weights[0] * self.level.process.typical_noise + self.weights[1] * self.alone.noise_at(
            x, probe.parts[1]
        )

    def between(self, a: Probe, b: Probe) -> Array:
        within = self.weights[0] * self.level.between(a.parts[0], b.parts[0])
        within += self.weights[1] * self.alone.between(a.parts[1], b.parts[1])
        return within + self.weights.prod() * jnp.outer(
            *(level.mean - alone.mean for level, alone in (a.parts, b.parts))
        )

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        return self._mix(self.level.held_out(folds, noisy), self.alone.held_out(folds, noisy))

    def summary(self) -> str:
        rows, model = [], self
        while isinstance(model, MultiFidelity):
            rows.append([str(model.layout.rows), f"{model.rho:.4g}", f"{model.weights[0]:.2f}"])
            model = model.lower  # type: ignore[assignment]
        table = [["runs", "rho", "weight of the level below"], [str(model.layout.rows), "", ""], *rows[::-1]]
        heading = text.heading("Multi-fidelity kriging", self.layout, self.level.process.problem.rows)
        varies = self.level.process.problem.box.varies[:-1]
        return "\n".join([heading, *text.table(table), *text.input_table(self.layout.labels, {}, varies)])


@jit("layout")
def _fit(given: Runs, lower: Model, alone: Model, method: Method, layout: inputs.Layout) -> MultiFidelity:
    method = in_type(method, given.y)
    runs, status, _ = screen(
        given,
        Status.clean(given.y.dtype).after(lower.status).after(alone.status),
        method.noise_form != "estimated",
    )
    at_runs = lower.probe(runs.x)
    box = Box.around(jnp.concatenate([runs.x, at_runs.mean[:, None]], 1))
    problem = _pose(runs.replace(x=_rows(box, runs.x, at_runs.mean)))
    # The lower covariance is a small difference of large terms. The raised diagonal outweighs its rounding.
    errors = jnp.fill_diagonal(lower.between(at_runs, at_runs), (1 + 1e-6) * at_runs.var, inplace=False)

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
    process, status = condition(
        problem.replace(inherited=rho**2 * errors), method.replace(known_noise=True), status
    )
    rho = slope(process.mean)
    problem = problem.replace(inherited=rho**2 * errors)
    process, status = sealed(Process.solve(problem, process.covariance), status)
    level = Level(layout, status, given, lower, at_runs, box, rho, process)

    # A lower fidelity that does not help gets little weight.
    squares = jnp.stack(
        [dot(runs.mask, (each.held_out(None, False)[0] - runs.y) ** 2) for each in (level, alone)]
    )
    # Only the level's errors lack an allowance for its parameters having been fitted to the same runs.
    squares = squares.at[0].multiply((1 + 6 / problem.rows) ** 2)
    scores = -0.5 * jnp.sqrt(problem.rows) * jnp.log(squares + rounding(runs.y) ** 2)
    return MultiFidelity(layout, status, level, alone, jax.nn.softmax(jnp.nan_to_num(scores, nan=-1e30)))


def fit(
    x: Sequence[Any],
    y: Sequence[Any],
    kernel: Kernel = _ADDITIVE,
    noise: Any = 0.0,
    *,
    mask: Sequence[Any] | None = None,
    tol: float | None = None,
    dtype: Any = None,
) -> MultiFidelity:
    """A model of the highest fidelity, helped by runs of cheaper ones.

    Args:
        x, y: lists with the runs of each fidelity, cheapest first. Each but the first needs 3 runs or more.
        kernel: of the discrepancy, over the inputs and the lower level's mean, each scaled to [0, 1].
            The lowest level is fitted by `js.fit`.
        noise: as for `js.fit`; for all the levels, or a list with an entry for each.
        mask: a list with an entry, or None, for each level.

    Returns:
        A model for `js.predict`, with `.rho`, `.lower`, `.weights` and `.status`. `js.loo` leaves out the
        runs of the highest fidelity.
    """
    model: Any = None
    for number, (points, values, variance, used) in enumerate(inputs.levels(x, y, noise, mask)):
        if model is not None:
            points = inputs.points(points, model.layout, f"x[{number}]", check=False)[0]
        runs, layout = inputs.training(points, values, variance, used, dtype)
        # Both models of a level have its rows in the same places.
        runs = inputs.padded(runs) if model is not None else runs
        known = runs.noise if noise_form(variance) in KNOWN_NOISE else variance
        alone = ensemble.fit(runs.x, runs.y, noise=known, mask=runs.mask, tol=tol, dtype=dtype)
        if model is None:
            model = alone.replace(layout=layout)
            continue
        layout, method = (
            layout._replace(names=model.layout.names),
            Method.of(layout.dtype, kernel, noise_form(variance), tol=tol),
        )
        upper = _fit(runs, model.compiled_form(), alone.compiled_form(), method, anonymous(layout))
        model = finish(upper.replace(level=upper.level.replace(lower=model)), layout)
    return model
