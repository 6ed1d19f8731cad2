"""Kriging with several fidelities: each level is ρ times the level below, plus a discrepancy.

The model is Kennedy and O'Hagan's, fitted a level at a time. The lower model's errors are part of the
next level's covariance, so the designs need not be nested.
"""

from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurr import bases, ensemble, gls, inputs, kernels, text
from jaxsurr.box import Box
from jaxsurr.compiling import jit
from jaxsurr.estimation import Method, condition, sealed
from jaxsurr.kernels.base import Kernel
from jaxsurr.model import Folds, Model, anonymous, finish
from jaxsurr.numerics import dot, in_type, rounding
from jaxsurr.problem import pose
from jaxsurr.process import Probe, Process
from jaxsurr.runs import Runs
from jaxsurr.screening import noise_form, screen
from jaxsurr.status import Status

_GAUSSIAN = kernels.gaussian()


# A level's process works on rows (x, lower level's mean at x), with the last as a term of its trend.
def _constant_and_lower(row: Array) -> Array:
    return jnp.stack([jnp.ones_like(row[-1]), row[-1]])


class Discrepancy(Kernel):
    base: Kernel

    def __call__(self, a: Array, b: Array | None = None) -> Array:
        return self.base(a[:, :-1], None if b is None else b[:, :-1])

    def unknowns(self, box: Box, release: bool = False) -> Self:
        return self.replace(base=self.base.unknowns(jax.tree.map(lambda limits: limits[:-1], box), release))


class Level(Model):
    """The model of one fidelity, given that of the fidelity below."""

    given: Runs
    lower: Model
    at_runs: Probe  # of the lower model
    centre: Array  # of its means there
    rho: Array  # as the covariance has it
    process: Process

    @property
    def runs(self) -> Runs:
        return self.given

    def probe(self, x: Array) -> Probe:
        below = self.lower.probe(x)
        rows = self.process.problem.box.pin(jnp.concatenate([x, below.mean[:, None] - self.centre], 1))
        inherited = self.rho**2 * self.lower.between(below, self.at_runs), self.rho**2 * below.var
        probe = self.process.probe(rows, inherited)
        return probe._replace(parts=(probe, below))

    def between(self, a: Probe, b: Probe) -> Array:
        return self.process.between(a.parts[0], b.parts[0]) + self.rho**2 * self.lower.between(
            a.parts[1], b.parts[1]
        )

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        mean, variance = self.process.held_out(folds.labels if folds else None)
        return mean, variance + self.process.row_noise if noisy else variance


class MultiFidelity(Model):
    """The highest fidelity: its `level`, averaged with a model of its runs `alone`. Print it for a summary."""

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
        """The scale from the fidelity below to this one."""
        return self.level.process.coefficients[1]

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
    centre = jax.lax.stop_gradient(at_runs.mean[0])
    rows = jnp.concatenate([runs.x, at_runs.mean[:, None] - centre], 1)
    problem = pose(runs.replace(x=rows), bases.custom(_constant_and_lower))
    # The lower covariance is a small difference of large terms. The raised diagonal outweighs its rounding.
    errors = jnp.fill_diagonal(lower.between(at_runs, at_runs), (1 + 1e-6) * at_runs.var, inplace=False)

    # The covariance needs ρ before the trend gives it: from least squares for the search, then from that fit.
    rho = dot(
        problem.trend.to_basis,
        gls.least_squares(problem.terms, runs.y * runs.mask, problem.trend.dropped).beta,
    )[1]
    method = method.replace(kernel=Discrepancy(method.kernel), known_noise=True)
    process, status = condition(problem.replace(inherited=rho**2 * errors), method, status)
    rho = process.coefficients[1]
    problem = problem.replace(inherited=rho**2 * errors)
    process = Process(problem, process.covariance, gls.factorise(*problem.arrays(process.covariance)))
    process, status = sealed(process, status)
    level = Level(layout, status, given, lower, at_runs, centre, rho, process)

    # A lower fidelity that does not help gets no weight, and so does no harm.
    squares = jnp.stack(
        [dot(runs.mask, (each.held_out(None, False)[0] - runs.y) ** 2) for each in (level, alone)]
    )
    scores = -0.5 * problem.rows * jnp.log(squares + rounding(runs.y) ** 2)
    return MultiFidelity(layout, status, level, alone, jax.nn.softmax(jnp.nan_to_num(scores, nan=-1e30)))


def fit(
    x: Sequence[Any],
    y: Sequence[Any],
    kernel: Kernel = _GAUSSIAN,
    noise: Any = 0.0,
    *,
    mask: Sequence[Any] | None = None,
    tol: float | None = None,
    dtype: Any = None,
) -> MultiFidelity:
    """A model of the highest fidelity, helped by runs of cheaper ones.

    Args:
        x, y: lists with the runs of each fidelity, cheapest first. Each but the first needs 3 runs or more.
        kernel: of the discrepancy between one level and the next. The lowest level is fitted by `js.fit`.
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
        known = runs.noise if noise_form(variance) in ("one number", "per row") else variance
        alone = ensemble.fit(runs.x, runs.y, known, mask=runs.mask, tol=tol, dtype=dtype)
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
