"""The model for many runs: a trend, and local kriging of what it leaves."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurr import inputs, text
from jaxsurr.box import Box
from jaxsurr.ensemble import report
from jaxsurr.mapping import each, in_chunks
from jaxsurr.model import Folds, Model, finish, outputs_first, outputs_last
from jaxsurr.numerics import pick
from jaxsurr.process import Probe
from jaxsurr.records import static
from jaxsurr.runs import Runs
from jaxsurr.screening import flag_new_inputs
from jaxsurr.vecchia.local import Local, Nearby
from jaxsurr.vecchia.preparing import indexed, require_values, screened, trend_at

CHUNK = 256  # rows at a time


class Vecchia(Model):
    """A model of many runs by the scaled Vecchia approximation. Print it for a summary."""

    given: Runs
    trend: Any  # the `Ensemble` of some of the runs, the anchors; or the linear model of their mean
    anchors: Any  # the row of each run of an `Ensemble`, in floating point; None for a linear model
    locals: Local  # stacked, even if there is one output
    checked: Any  # (3, rows) or (3, rows, k): y, and its held-out mean and variance, in some rows
    noise_form: str = static()

    def _by_output(self, function: Callable[..., Any], *others: Any) -> Any:
        return outputs_last(each(lambda row: function(*row), (self.locals, *others)), self.layout)

    @property
    def runs(self) -> Runs:
        return self.given

    @property
    def width(self) -> int:
        return self.trend.width

    @property
    def needs_noise(self) -> bool:
        return self.noise_form == "per row"

    @property
    def kernel(self) -> Any:
        """The kernel of the residuals. With several outputs, its parameters have a last axis for them."""
        return outputs_last(self.locals.covariance.kernel, self.layout)

    @property
    def sigma2(self) -> Array:
        """The process variance of the residuals: one number, or (k,)."""
        return outputs_last(self.locals.covariance.sigma2 * self.locals.scale**2, self.layout)

    @property
    def noise(self) -> Array:
        """The noise variance, averaged over the runs: one number, or (k,). Zero if the model interpolates."""
        return outputs_last(jax.vmap(lambda local: local.noise)(self.locals), self.layout)

    @property
    def weights(self) -> Array:
        """The weights of the trend's members."""
        return self.trend.weights

    @property
    def member_names(self) -> tuple[str, ...]:
        """The names of the trend's members."""
        return self.trend.member_names

    def compiled_form(self) -> Self:
        return super().compiled_form().replace(trend=self.trend.compiled_form())

    def mean_at(self, x: Array) -> Array:
        return self.trend.mean_at(x) + self._by_output(lambda local: local.nearby(x).mean)

    def _moments(self, nearby: Nearby, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The response and its mean squared error, from those of the trend."""
        return (
            mean + outputs_last(nearby.mean, self.layout),
            self._by_output(Local.variance, nearby, outputs_first(variance)),
        )

    def probe(self, x: Array) -> Probe:
        trend, nearby = self.trend.probe(x), each(lambda local: local.nearby(x), self.locals)
        return Probe(*self._moments(nearby, trend.mean, trend.var), (x, trend, nearby))

    def noise_at(self, x: Array, probe: Probe) -> Array:
        noise = self._by_output(lambda local: local.noise - local.fine_share * local.nugget)
        return jnp.broadcast_to(noise, probe.var.shape)

    def between(self, a: Probe, b: Probe) -> Array:
        (x, trend, nearby), (other_x, other_trend, other) = a.parts, b.parts
        return self._by_output(
            lambda local, near, other, of_trend: local.between((x, near), (other_x, other), of_trend),
            nearby,
            other,
            outputs_first(self.trend.between(trend, other_trend), 2),
        )

    def row_noise(self, rows: Array) -> Array:
        """What the noise of the runs in `rows` adds to the variance of their prediction."""
        return self._by_output(
            lambda local: (1 - local.fine_share) * local.nugget + local.scale**2 * local.runs.noise[rows]
        )

    def trend_held_out(self) -> tuple[Array, Array, Array]:
        """Whether the trend passes through each run, and if so its leave-one-out mean and variance there."""
        zeros, anchored = jnp.zeros_like(self.given.y), outputs_last(self.locals.anchors, self.layout) > 0
        if self.anchors is None:
            return anchored, zeros, zeros
        rows = jnp.where(self.trend.runs.mask > 0, self.anchors.astype(int), len(zeros))
        mean, variance = (zeros.at[rows].set(v, mode="drop") for v in self.trend.held_out(None, False))
        return anchored, mean, variance

    def left_out(self, rows: Array, of_trend: tuple[Array, Array, Array]) -> tuple[Array, ...]:
        """The mean, variance, reach and gap at each of `rows` from the others, given `trend_held_out`."""
        x, (anchored, held_mean, held_variance) = self.given.x[rows], pick(of_trend, rows)
        trend, nearby = self.trend.probe(x), each(lambda local: local.nearby(x, rows), self.locals)
        # Without an anchor the trend would move. The other neighbours would take back part of that move.
        kept = outputs_last(nearby.unexplained, self.layout)
        mean = trend.mean + jnp.where(anchored, kept * (held_mean - trend.mean), 0.0)
        moments = self._moments(nearby, mean, jnp.where(anchored, held_variance, trend.var))
        return *moments, *outputs_last((nearby.reach, nearby.gap), self.layout)

    def without(self, rows: Array) -> Self:
        """This model with the same parameters, and the runs where `rows` (n,) is true left out."""
        locals = jax.vmap(lambda local: local.replace(runs=local.runs.without(rows)))(self.locals)
        if self.anchors is None:
            return self.replace(locals=locals)
        trend = self.trend.without(rows[self.anchors.astype(int)])
        residuals = self.given.y - in_chunks(trend.mean_at, self.given.x, CHUNK)
        runs = locals.runs.replace(y=jnp.nan_to_num(outputs_first(residuals)) / locals.scale[:, None])
        return self.replace(trend=trend, locals=locals.replace(runs=runs))

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        everywhere = jnp.arange(len(self.given.x))
        if folds is None:
            of_trend = self.trend_held_out()
            mean, variance = in_chunks(lambda rows: self.left_out(rows, of_trend)[:2], everywhere, CHUNK)
        else:

            def leave_out(found: Any, fold: Array) -> tuple[Any, None]:
                inside = folds.labels == fold
                rows = jnp.nonzero(inside, size=folds.largest, fill_value=jnp.argmax(inside))[0]
                rest = self.without(inside)
                moments = in_chunks(lambda x: rest.moments_at(x, False), self.given.x[rows], CHUNK)
                return jax.tree.map(lambda whole, part: whole.at[rows].set(part), found, moments), None

            mean, variance = lax.scan(leave_out, (self.given.y, self.given.y), jnp.arange(folds.count))[0]
        return mean, variance + self.row_noise(everywhere) if noisy else variance

    def updated(self, runs: Runs) -> Self:
        require_values(self, runs)
        old, layout = self.layout.rows, self.layout._replace(rows=self.layout.rows + len(runs.x))
        size = max(inputs.capacity(layout.rows), len(self.given.x))
        given = jax.device_get(self.given.appended(runs, old, size, self.noise_form == "one number"))
        locals = self.locals
        used, status, _ = screened(given, np.asarray(locals.covariance.nugget) == 0)
        if locals.pins:
            status = flag_new_inputs(status, pick(locals.box, 0), pick(used, 0))
            used = used.replace(x=jax.vmap(Box.pin)(locals.box, used.x))
        scale, new = np.asarray(locals.scale)[:, None], slice(old, layout.rows)
        residuals, anchors = (
            np.pad(rows[:, :old], ((0, 0), (0, size - old))) for rows in (locals.runs.y, locals.anchors)
        )
        residuals[:, new] = (
            used.y[:, new] - trend_at(self.trend, used.x[0, new], None, lambda _: None)
        ) / scale
        locals = locals.replace(runs=used.replace(y=residuals, noise=used.noise / scale**2), anchors=anchors)
        model = self.replace(
            status=self.status.after(status), given=jax.device_put(given), locals=indexed(locals)
        )
        return finish(model, layout)

    def summary(self) -> str:
        used = (np.asarray(self.locals.runs.mask) > 0).any(0)
        trend = (
            "constant"
            if self.anchors is None
            else f"the exact js.fit of {int(self.trend.runs.mask.sum()):,} of the runs"
        )
        fields = {
            "method": f"scaled Vecchia approximation, with {self.locals.neighbours} neighbours",
            "trend": trend,
            "kernel": self.kernel.name,
        }
        checked = np.asarray(self.checked).reshape(*self.checked.shape[:2], -1)
        sections = report.sections(
            self, [tuple(each) for each in np.moveaxis(checked, -1, 0)], np.asarray(self.locals.box.varies)[0]
        )
        heading = text.heading("Surrogate", self.layout, used.sum())
        return "\n".join([heading, *text.fields(fields), *(line for lines in sections for line in lines)])
