"""The exact model that `js.fit` returns, and its fit."""

from collections.abc import Callable
from typing import Any, Self

import jax.numpy as jnp
from jax import Array, lax

from jaxsurr import bases, gls, inputs, trend
from jaxsurr.box import Box
from jaxsurr.compiling import jit
from jaxsurr.ensemble import report
from jaxsurr.ensemble.members import DESIGNS, members
from jaxsurr.ensemble.mixture import Mixture
from jaxsurr.ensemble.search import find
from jaxsurr.ensemble.weighing import weigh
from jaxsurr.mapping import each
from jaxsurr.model import Folds, Model, anonymous, finish, outputs_first, outputs_last, reading
from jaxsurr.numerics import dot, pick, rounding
from jaxsurr.problem import Problem
from jaxsurr.process import Probe
from jaxsurr.records import Record, static
from jaxsurr.runs import Runs
from jaxsurr.screening import KNOWN_NOISE, flag_new_inputs, noise_form, screen
from jaxsurr.status import Code, Status


class Units(Record):
    """The map from a user's runs to the unit cube and a y in [0, 1]."""

    box: Box
    lowest: Array
    span: Array

    def points(self, x: Array) -> Array:
        """Points (m, d) in the unit cube, with inputs that never varied ignored."""
        return self.box.to_unit(self.box.pin(x))

    def runs(self, runs: Runs) -> Runs:
        """Runs on the unit scales."""
        return Runs(
            self.points(runs.x),
            (runs.y - self.lowest) / self.span,
            runs.noise / self.span / self.span,
            runs.mask,
        )


class Output(Record):
    """The model of one column of y."""

    units: Units
    mixture: Mixture
    known_noise: Array  # the mean of the given noise variances

    def restore(self, mean: Array, variance: Array, known_noise: Array | float) -> tuple[Array, Array]:
        """Moments on the unit scale, in the user's units."""
        return self.units.lowest + self.units.span * mean, self.units.span**2 * variance + known_noise


def _checked(output: Output, status: Status) -> tuple[Output, Status]:
    """An output that predicts NaN if its fit failed, and its status."""
    mixture = output.mixture
    alphas = jnp.where(mixture.weights[:, None] == 0, 0.0, mixture.members.process.system.alpha)
    status = status.flag(~jnp.isfinite(alphas.sum() + mixture.weights.sum()), Code.NOT_POSITIVE_DEFINITE)
    return output.replace(units=output.units.replace(span=status.or_nan(output.units.span))), status


class Ensemble(Model):
    """A weighted average of kriging models. Print it for a summary."""

    outputs: Output  # stacked, even if there is one
    given: Runs
    noise_form: str = static()

    member_names = tuple(design.name for design in DESIGNS)

    def _by_output(self, function: Callable[..., Any], *others: Any) -> Any:
        """A function of each output, with the outputs along the last axis if y had several columns."""
        return outputs_last(each(lambda row: function(*row), (self.outputs, *others)), self.layout)

    @property
    def weights(self) -> Array:
        """The weight of each of `member_names`: (members,), or (members, k) for several outputs."""
        weights = self.outputs.mixture.weights
        return jnp.swapaxes(weights, -1, -2) if self.layout.outputs else weights[..., 0, :]

    @reading
    def noise(self) -> Array:
        """The noise variance, averaged over the runs: one number, or (k,). Zero if the model interpolates."""
        return _noise(self.compiled_form())

    @property
    def runs(self) -> Runs:
        return self.given

    @property
    def needs_noise(self) -> bool:
        return self.noise_form == "per row"

    def mean_at(self, x: Array) -> Array:
        return self._by_output(lambda o: o.units.lowest + o.units.span * o.mixture.mean(o.units.points(x)))

    def probe(self, x: Array) -> Probe:
        def of_output(output: Output) -> Probe:
            probe = output.mixture.probe(output.units.points(x))
            return Probe(*output.restore(probe.mean, probe.var, 0.0), probe.parts)

        probes = each(of_output, self.outputs)
        mean, variance = outputs_last((probes.mean, probes.var), self.layout)
        return Probe(mean, variance, probes.parts)

    def noise_at(self, x: Array, probe: Probe) -> Array:
        return self._by_output(lambda o, noise: o.units.span**2 * noise + o.known_noise, probe.parts.noise)

    def between(self, a: Probe, b: Probe) -> Array:
        return self._by_output(
            lambda o, *parts: o.units.span**2 * o.mixture.between(*parts), a.parts, b.parts
        )

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        def of_output(output: Output, noise: Array) -> tuple[Array, Array]:
            return output.restore(
                *output.mixture.held_out(folds.labels if folds else None, noisy), noise if noisy else 0.0
            )

        return self._by_output(of_output, outputs_first(self.given.noise))

    def extended(self, runs: Runs, at: Array, capacity: int) -> Self:
        given = self.given.appended(runs, at, capacity, same_noise=self.noise_form == "one number")

        def extend(column: tuple[Output, Array, Array]) -> tuple[Output, Status]:
            output, y, noise = column
            exact = output.mixture.noise == 0
            used, status, replicated = screen(given.replace(y=y, noise=noise), self.status, exact)
            mixture = output.mixture.extended(output.units.runs(used), at, len(runs.x), replicated)
            return _checked(output.replace(mixture=mixture), flag_new_inputs(status, output.units.box, used))

        outputs, statuses = each(extend, (self.outputs, outputs_first(given.y), outputs_first(given.noise)))
        return self.replace(outputs=outputs, given=given, status=pick(statuses, jnp.argmax(statuses.code)))

    def without(self, rows: Array) -> Self:
        """This model with the same parameters, and the runs where `rows` (n,) is true left out."""
        outputs = each(lambda output: output.replace(mixture=output.mixture.without(rows)), self.outputs)
        return self.replace(outputs=outputs)

    def pooled(self, means: Array, counts: Array) -> Self:
        """This model with the same parameters, and with each run replaced by the mean of several.

        `means` and `counts` have the shape of y.
        """

        def pool(output: Output, y: Array, count: Array, noise: Array) -> Output:
            runs = output.units.runs(self.given.replace(y=y, noise=noise / count))
            return output.replace(mixture=output.mixture.pooled(runs, count))

        columns = map(outputs_first, (means, counts, self.given.noise))
        return self.replace(outputs=each(lambda row: pool(*row), (self.outputs, *columns)))

    def summary(self) -> str:
        return report.summary(self)


@jit()
def _noise(model: Ensemble) -> Array:
    return model._by_output(lambda output: output.known_noise + output.units.span**2 * output.mixture.noise)


def _fit_output(runs: Runs, estimate_noise: Array, known_noise: bool, tol: Any) -> tuple[Output, Status]:
    runs, status, replicated = screen(runs, Status.clean(runs.y.dtype), ~estimate_noise)
    rows = runs.mask.sum()
    typical_noise = dot(runs.noise, runs.mask) / rows
    # A constant y has no span of its own, and gets that of its noise or its rounding.
    span = jnp.maximum(
        jnp.ptp(runs.y), lax.stop_gradient(jnp.maximum(rounding(runs.y), jnp.sqrt(typical_noise)))
    )
    units = Units(Box.around(runs.x), runs.y.min(), span)
    runs = units.runs(runs)
    box, one = Box.around(lax.stop_gradient(runs.x)), jnp.ones_like(span)
    constant, scatter = trend.plain(bases.monomial(0), box), replicated.astype(one.dtype)
    problem = Problem(runs, box, constant, 0 * one[None], one, gls.jitter(rows), False, scatter)

    candidates = members(problem, known_noise)
    found = find(*lax.stop_gradient((problem, candidates, estimate_noise, tol)))
    mixture = weigh(problem, candidates, found)
    status = status.replace(evaluations=found.minima.evaluations.sum(), jitter=problem.jitter)
    status = status.flag(dot(mixture.weights, found.minima.converged) < 0.5, Code.OUT_OF_EVALUATIONS)
    return _checked(Output(units, mixture, typical_noise), status)


@jit("layout", "known_noise")
def _fit(given: Runs, estimate_noise: Array, tol: Any, layout: inputs.Layout, known_noise: bool) -> Ensemble:
    outputs, statuses = each(
        lambda column: _fit_output(
            given.replace(y=column[0], noise=column[1]), estimate_noise, known_noise, tol
        ),
        (outputs_first(given.y), outputs_first(given.noise)),
    )
    return Ensemble(layout, statuses.worst(), outputs, given, "")


def fit_runs(runs: Runs, layout: inputs.Layout, form: str, tol: Any) -> Ensemble:
    """The ensemble of checked runs, whose noise was given in this `form`."""
    inputs.check_exact_size(layout.rows)
    known = form in KNOWN_NOISE
    model = _fit(inputs.padded(runs), form == "estimated", tol, anonymous(layout), known)
    return finish(model.replace(noise_form=form if known else "found"), layout)


def fit(
    x: Any, y: Any, noise: Any = None, *, mask: Any = None, tol: float | None = None, dtype: Any = None
) -> Ensemble:
    """`js.fit(..., exact=True)`, for the models that build on it."""
    runs, layout = inputs.training(x, y, noise, mask, dtype, several_outputs=True)
    return fit_runs(runs, layout, noise_form(noise), inputs.number("tol", tol, layout.dtype, zero=True))
