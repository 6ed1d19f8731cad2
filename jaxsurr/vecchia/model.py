"""The model for many runs: a trend, and local kriging of what it leaves."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurr._jax.batching import in_chunks
from jaxsurr._jax.pytree import PyTree, pick
from jaxsurr._model import text
from jaxsurr._model.base import CrossValidated, Folds, Model, Moments, Updatable
from jaxsurr._model.boundary import raise_or_attach_schema
from jaxsurr._model.cleaning import flag_new_inputs
from jaxsurr._model.dataset import Runs
from jaxsurr._model.outputs import map_outputs, outputs_first, outputs_last
from jaxsurr._model.padding import capacity
from jaxsurr._model.summary import FEW_SECTIONS, many_output_lines, output_sections
from jaxsurr.space.box import Box
from jaxsurr.vecchia.dataset import cleaned_columns, require_values, with_leaves
from jaxsurr.vecchia.predictor import LocalKriging, LocalMoments

T = TypeVar("T")

CHUNK = 256  # rows at a time


class Vecchia(CrossValidated, Updatable):
    """A model of many runs by the scaled Vecchia approximation. Print it for a summary.

    Examples:
        >>> lengths = js.vecchia.fit(x_new, [simulator(point) for point in x_new], anchors=0).kernel.theta
    """

    trend: Any  # the `Ensemble` of some of the runs, the anchors; or the `Linear` model of their mean
    anchors: Array | np.ndarray | None  # the row of each run of an `Ensemble`, in floating point; or None
    residuals: LocalKriging  # stacked
    checked: Array  # (3, rows, k): y, and its held-out mean and variance, in some rows

    def _by_output(self, function: Callable[..., T], *stacked: PyTree) -> T:
        return outputs_last(map_outputs(function, self.residuals, *stacked))

    @property
    def width(self) -> int:
        return self.trend.width

    @property
    def slow_to_compile(self) -> bool:
        return self.trend.slow_to_compile

    @property
    def kernel(self) -> Any:
        """The kernel of the residuals. With several outputs, its parameters have a last axis for them."""
        return self.schema.squeeze(outputs_last(self.residuals.covariance.kernel))

    @property
    def sigma2(self) -> Array:
        """The process variance of the residuals: one number, or (k,)."""
        return self.schema.squeeze(self.residuals.covariance.sigma2 * self.residuals.scale**2)

    @property
    def weights(self) -> Array:
        """The weights of the trend's members. A constant trend is the only one."""
        return jnp.ones(1, self.schema.dtype) if self.anchors is None else self.trend.weights

    @property
    def member_names(self) -> tuple[str, ...]:
        """The names of the trend's members."""
        return ("constant trend",) if self.anchors is None else self.trend.member_names

    def mean(self, x: Array) -> Array:
        return self.trend.mean(x) + self._by_output(lambda residual: residual.moments(x).mean)

    def pruned(self) -> Model:
        return self.replace(trend=self.trend.pruned())

    def _combine(self, local: LocalMoments, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The response and its mean squared error, from those of the trend."""
        return mean + local.mean.T, self._by_output(LocalKriging.variance, local, variance.T)

    def moments(self, x: Array) -> Moments:
        trend, local = (
            self.trend.moments(x),
            map_outputs(lambda residual: residual.moments(x), self.residuals),
        )
        return Moments(*self._combine(local, trend.mean, trend.var), (x, trend, local))

    def mean_noise(self) -> Array:
        return self._by_output(lambda residual: residual.noise)

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        microscale = self._by_output(lambda residual: residual.microscale_fraction * residual.nugget)
        return jnp.broadcast_to(self.mean_noise() - microscale, moments.var.shape)

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        (x, trend, local), (other_x, other_trend, other) = a.parts, b.parts
        return self._by_output(
            lambda residual, one, two, of_trend: residual.cross_covariance(
                (x, one), (other_x, two), of_trend
            ),
            local,
            other,
            outputs_first(self.trend.cross_covariance(trend, other_trend)),
        )

    def row_noise(self, rows: Array) -> Array:
        """What the noise of the runs in `rows` adds to the variance of their prediction."""
        return self._by_output(
            lambda own: (1 - own.microscale_fraction) * own.nugget + own.scale**2 * own.runs.noise[rows]
        )

    def trend_held_out(self) -> tuple[Array, Array, Array]:
        """Whether the trend passes through each run, and if so its leave-one-out mean and variance there."""
        zeros, anchored = jnp.zeros_like(self.runs.y), self.residuals.anchors.T > 0
        if self.anchors is None:
            return anchored, zeros, zeros
        rows = jnp.where(self.trend.runs.mask > 0, self.anchors.astype(int), len(zeros))
        mean, variance = (zeros.at[rows].set(v, mode="drop") for v in self.trend.held_out(None, False))
        return anchored, mean, variance

    def left_out(
        self, rows: Array, of_trend: tuple[Array, Array, Array]
    ) -> tuple[Array, Array, LocalMoments]:
        """The mean, variance and local moments at each of `rows` from the others, given `trend_held_out`."""
        x, (anchored, held_mean, held_variance) = self.runs.x[rows], pick(of_trend, rows)
        trend, local = self.trend.moments(x), map_outputs(lambda own: own.moments(x, rows), self.residuals)
        # Without an anchor the trend would move. The other neighbours would take back part of that move.
        mean = trend.mean + jnp.where(anchored, local.trend_fraction.T * (held_mean - trend.mean), 0.0)
        return *self._combine(local, mean, jnp.where(anchored, held_variance, trend.var)), outputs_last(local)

    def without(self, rows: Array) -> Self:
        """This model with the same parameters, and the runs where `rows` (n,) is true left out."""
        residuals = jax.vmap(lambda own: own.replace(runs=own.runs.without(rows)))(self.residuals)
        if self.anchors is None:
            return self.replace(residuals=residuals)
        trend = self.trend.without(rows[self.anchors.astype(int)])
        left = self.runs.y - in_chunks(trend.mean, self.runs.x, CHUNK)
        runs = residuals.runs.replace(y=jnp.nan_to_num(left.T) / residuals.scale[:, None])
        return self.replace(trend=trend, residuals=residuals.replace(runs=runs))

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        everywhere = jnp.arange(len(self.runs.x))
        if folds is None:
            of_trend = self.trend_held_out()
            mean, variance = in_chunks(lambda rows: self.left_out(rows, of_trend)[:2], everywhere, CHUNK)
        else:

            def leave_out(found: tuple[Array, Array], fold: Array) -> tuple[tuple[Array, Array], None]:
                inside = folds.labels == fold
                rows = jnp.nonzero(inside, size=folds.largest, fill_value=jnp.argmax(inside))[0]
                rest = self.without(inside)
                moments = in_chunks(lambda x: rest.mean_and_variance(x, False), self.runs.x[rows], CHUNK)
                return jax.tree.map(lambda whole, part: whole.at[rows].set(part), found, moments), None

            mean, variance = lax.scan(leave_out, (self.runs.y, self.runs.y), jnp.arange(folds.count))[0]
        return mean, variance + noisy * self.row_noise(everywhere)

    def updated(self, runs: Runs) -> Self:
        require_values(self, runs)
        old, schema = self.schema.rows, self.schema._replace(rows=self.schema.rows + len(runs.x))
        size = max(capacity(schema.rows), len(self.runs.x))
        given, residuals = jax.device_get(self.runs.appended(runs, old, size, schema.noise)), self.residuals
        used, status, _ = cleaned_columns(given, np.asarray(residuals.covariance.nugget) == 0)
        if residuals.ignores_constant_inputs:
            status = flag_new_inputs(status, pick(residuals.box, 0), pick(used, 0))
            used = used.replace(x=jax.vmap(Box.hold_constants)(residuals.box, used.x))
        scale, new = np.asarray(residuals.scale)[:, None], slice(old, schema.rows)
        y, anchors = (
            np.pad(rows[:, :old], ((0, 0), (0, size - old))) for rows in (residuals.runs.y, residuals.anchors)
        )
        y[:, new] = (used.y[:, new] - self.trend.means(used.x[0, new]).T) / scale
        residuals = residuals.replace(runs=used.replace(y=y, noise=used.noise / scale**2), anchors=anchors)
        model = self.replace(
            status=self.status.after(status), runs=jax.device_put(given), residuals=with_leaves(residuals)
        )
        return raise_or_attach_schema(model, schema)

    def summary(self) -> str:
        used = (np.asarray(self.residuals.runs.mask) > 0).any(0)
        trend = (
            "constant"
            if self.anchors is None
            else f"the exact js.fit of {int(self.trend.runs.mask.sum()):,} of the runs"
        )
        fields = {
            "method": f"scaled Vecchia approximation, with {self.residuals.neighbours} neighbours",
            "trend": trend,
            "kernel": self.kernel.name,
        }
        heading, checked = text.heading("Surrogate", self.schema, used.sum()), np.asarray(self.checked)
        if checked.shape[-1] > FEW_SECTIONS:
            return "\n".join(
                [heading, *text.fields(fields), *many_output_lines(self, list(checked), self.importance)]
            )
        sections = output_sections(
            self, [tuple(each) for each in np.moveaxis(checked, -1, 0)], self.importance
        )
        return "\n".join([heading, *text.fields(fields), *(line for lines in sections for line in lines)])
