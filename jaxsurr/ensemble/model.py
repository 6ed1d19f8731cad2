"""The exact model that `js.fit` returns."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurr._jax import stages
from jaxsurr._jax.pytree import PyTree, Record, is_concrete, label, on_host
from jaxsurr._jax.threads import side_by_side
from jaxsurr._model import text
from jaxsurr._model.base import CrossValidated, Folds, Model, Moments, batched_property, held_out
from jaxsurr._model.cleaning import flag_new_inputs
from jaxsurr._model.dataset import Runs
from jaxsurr._model.noise import Noise
from jaxsurr._model.outputs import IndependentOutputs, map_outputs, outputs_last
from jaxsurr._model.status import Code, Status
from jaxsurr._model.summary import FEW_SECTIONS, many_output_lines, output_sections
from jaxsurr._model.updating import Extendable
from jaxsurr.ensemble.mixture import Mixture
from jaxsurr.ensemble.outlier import Outlier
from jaxsurr.ensemble.spacing import clean_column
from jaxsurr.ensemble.units import Units

T = TypeVar("T")


class Output(Record):
    """The model of one output, in the user's units."""

    units: Units
    mixture: Mixture
    known_noise: Array  # the mean of the given noise variances
    outlier: Outlier | None  # None in a model that never looked for one

    def _restore(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        return self.units.lowest + self.units.span * mean, self.units.span**2 * variance

    def mean(self, x: Array) -> Array:
        return self.units.lowest + self.units.span * self.mixture.mean(self.units.points(x))

    def moments(self, x: Array) -> Moments:
        unit = self.units.points(x)
        moments = self.mixture.moments(unit)
        doubt = jnp.zeros_like(moments.var) if self.outlier is None else self.outlier.std(unit)
        return Moments(*self._restore(moments.mean, moments.var + doubt**2), (moments.parts, doubt))

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        return self.units.span**2 * moments.parts[0].noise + self.known_noise

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        parts, doubts = zip(a.parts, b.parts, strict=True)
        return self.units.span**2 * (self.mixture.cross_covariance(*parts) + jnp.outer(*doubts))

    def left_out(self, rows: int) -> Array | np.ndarray:
        """Which of so many rows the fit left out as wild."""
        return np.zeros(rows, bool) if self.outlier is None else self.outlier.rows(rows)

    def held_out(self, y: Array, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        """As for a model with the responses y (n,), but without the known noise."""
        mean, variance = self._restore(*self.mixture.held_out(folds.labels if folds else None, noisy))
        error, wild = (
            0.0 if self.outlier is None else self.units.span * self.outlier.error,
            self.left_out(len(y)),
        )
        return jnp.where(wild, y - error, mean), jnp.where(wild, error**2, variance)


def nan_if_failed(output: Output, status: Status) -> tuple[Output, Status]:
    """An output that predicts NaN if its fit failed, and its status."""
    mixture = output.mixture
    alphas = jnp.concatenate([group.posterior.system.alpha for group in mixture.members])
    alphas = jnp.where(mixture.weights[:, None] == 0, 0.0, alphas)
    status = status.flag(~jnp.isfinite(alphas.sum() + mixture.weights.sum()), Code.NOT_POSITIVE_DEFINITE)
    return output.replace(units=output.units.replace(span=status.or_nan(output.units.span))), status


class Ensemble(IndependentOutputs, CrossValidated, Extendable):
    """A weighted average of kriging models for each output. Print it for a summary."""

    outputs: Output  # stacked
    member_names: tuple[str, ...] = label()

    takes_missing_cells = True
    slow_to_compile = True

    def for_each_output(self, function: Callable[..., T], points: int, *stacked: PyTree) -> T:
        return map_outputs(function, self.outputs, *stacked)

    @batched_property
    def weights(self) -> Array:
        """The weight of each of `member_names`: (members,), or (members, k) for several outputs."""
        return self.schema.squeeze(self.outputs.mixture.weights.T)

    @property
    def outliers(self) -> list[int]:
        """The rows that the fit left out as wild, for any of the outputs."""
        rows: Any = [] if self.outputs.outlier is None else np.ravel(self.outputs.outlier.row)
        return sorted({int(row) for row in rows if row >= 0})

    def pruned(self) -> Model:
        if not is_concrete(self):
            return self
        outputs = on_host(self.outputs)
        mixture = outputs.mixture.only(np.any(outputs.mixture.weights, 0))
        return self.replace(outputs=jax.device_put(outputs.replace(mixture=mixture)))

    def mean_noise(self) -> Array:
        return map_outputs(lambda own: own.known_noise + own.units.span**2 * own.mixture.noise, self.outputs)

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        mean, variance = outputs_last(
            map_outputs(lambda own, y: own.held_out(y, folds, noisy), self.outputs, self.runs.y.T)
        )
        return mean, variance + noisy * jnp.where(self.runs.observed > 0, self.runs.noise, 0.0)

    def extended(self, runs: Runs, at: Array, count: int, noise: Noise) -> Self:
        def extend(output: Output, column: Runs) -> tuple[Output, Status]:
            used, status, replicated = clean_column(
                column.without(output.left_out(len(column.y))), self.status, output.mixture.noise == 0
            )
            mixture = output.mixture.extended(output.units.runs(used), at, count, replicated)
            return nan_if_failed(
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
        tasks: Any = partial(held_out, self, None, True), lambda: self.importance
        checked, importance = side_by_side(tasks, self.width)
        table = np.array([self.runs.y, *checked])
        used = np.asarray(self.outputs.mixture.members[0].posterior.problem.runs.mask)[:, 0] > 0
        wild = np.array(
            [
                stages.row(self.outputs.replace(mixture=None), k).left_out(len(rows))
                for k, rows in enumerate(used)
            ]
        )
        lines = [text.heading("Surrogate", self.schema, (used | wild).any(0).sum())]
        for k, row in np.argwhere(wild)[:FEW_SECTIONS]:
            lines.append(
                f"  Warning: row {row} is left out as wild: {self.schema.outputs[k]} is "
                f"{table[0, row, k]:.6g}, and the other runs predict {table[1, row, k]:.6g}. "
                "noise=0.0 keeps it."
            )
        if len(used) > FEW_SECTIONS:
            more = [f"  {wild.sum() - FEW_SECTIONS} more values are left out as wild: see .outliers."]
            together = many_output_lines(self, list(np.where(used.T, table, np.nan)), importance)
            return "\n".join(lines + more * bool(wild.sum() > FEW_SECTIONS) + together)
        sections = output_sections(
            self, [tuple(table[:, rows, k]) for k, rows in enumerate(used)], importance
        )
        for section, weights in zip(sections, np.asarray(self.outputs.mixture.weights), strict=True):
            rows = [[self.member_names[j], f"{weights[j]:.2f}"] for j in np.argsort(-weights) if weights[j]]
            lines += [*section, "", *text.table([["member", "weight"], *rows])]
        return "\n".join(lines)
