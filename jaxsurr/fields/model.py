"""The model that `js.fields.fit` returns."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import at_least, dot, eps, matmul
from jaxsurr._jax.pytree import namespace, on_host
from jaxsurr._model import importance, text
from jaxsurr._model.base import CrossValidated, Folds, Model, Moments, Updatable, batched_property, held_out
from jaxsurr._model.correlated import CorrelatedOutputs, reduced
from jaxsurr._model.dataset import Runs
from jaxsurr._model.encoded import on_points
from jaxsurr._model.noise import Noise
from jaxsurr._model.summary import field_lines
from jaxsurr.fields.latent import Latent, Projection


class Field(CorrelatedOutputs, CrossValidated, Updatable):
    """A model of many outputs through a few components. Print it for a summary.

    Examples:
        >>> model = js.fields.fit(x, np.sin(np.outer(y, np.linspace(1, 2, 50))))
        >>> model.components, model.importance
    """

    latent: Latent
    offset: Array  # (k,): the mean of the runs
    loadings: Array  # (n + r, k): from the latent's features to the outputs
    variances: Array  # (r + 1, k): from the variances of its sources to those of the outputs
    direct: Array  # (k,): the factor on a run's deviations from the offset, in its row of the loadings
    analysis: Array  # (k, r): from those deviations to the components
    largest_errors: Array  # (n,): over the outputs, in standard deviations, with each run left out
    lower: "Field | None" = None  # the model of a cheaper fidelity, of which this one adds a multiple
    rho: Array | None = None  # (k,): that multiple

    @property
    def width(self) -> int:
        return len(self.loadings) + len(self.offset) + (0 if self.lower is None else self.lower.width)

    @property
    def components(self) -> int:
        """The number of components that have a model of their own."""
        return self.analysis.shape[-1]

    def _levels(self) -> list[tuple["Field", Any]]:
        """The field of each fidelity, cheapest first, and its factor (k,) in this one."""
        below = [] if self.lower is None else self.lower._levels()
        return [(field, factor * self.rho) for field, factor in below] + [(self, self.offset**0)]

    def _mean(self, features: list[Array]) -> Array:
        levels = zip(self._levels(), features, strict=True)
        parts = [
            factor[None] * (own.offset[None] + dot(each, own.loadings)) for (own, factor), each in levels
        ]
        return sum(parts[1:], parts[0])

    def _variance(self, sources: list[Array]) -> Array:
        levels = zip(self._levels(), sources, strict=True)
        parts = [factor[None] ** 2 * dot(each, own.variances) for (own, factor), each in levels]
        rounding = (eps(self.offset) * self.offset) ** 2 + jnp.finfo(
            self.offset.dtype
        ).tiny ** 0.5 * self.scale**2
        return at_least(sum(parts[1:], parts[0]), rounding[None])

    def mean(self, x: Array) -> Array:
        return self._mean([field.latent.mean(x) for field, _ in self._levels()])

    def moments(self, x: Array) -> Moments:
        process = self.error_process.moments(x)
        features, sources = ([getattr(each, name) for each in process.parts] for name in ("mean", "var"))
        return Moments(self._mean(features), self._variance(sources), process)

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        return dot(self.latent.noise_variance(x, moments.parts.parts[-1]), self.variances)

    def mean_noise(self) -> Array:
        return dot(self.latent.components.mean_noise(), self.variances[:-1])

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        rows, columns = (jnp.sqrt(each.var / each.parts.var) for each in (a, b))
        return rows[:, None] * columns[None] * self.error_process.cross_covariance(a.parts, b.parts)

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        below = [field.latent.moments(self.sites)[:2] for field, _ in self._levels()[:-1]]
        features, sources = zip(*below, self.latent.held_out(folds, noisy), strict=True)
        repeats = self.latent.components.runs.mask[:, None] == 0
        return jnp.where(repeats, self.runs.y, self._mean(list(features))), self._variance(list(sources))

    def projected(self, matrix: Array) -> Projection:
        schema, levels = self.schema.with_outputs(matrix.shape[1]), on_host(self)._levels()
        weights = 1 / (scale := levels[-1][0].scale) / scale
        weights /= (weights * levels[-1][0].typical_std ** 2).sum() + np.finfo(weights.dtype).tiny ** 0.5
        scaled = [factor[:, None] * on_host(matrix) for _, factor in levels]
        shares = [matmul(own.variances, weights * factor**2) + eps(weights) ** 2 for own, factor in levels]
        blank = np.zeros((len(self.runs.x), 1), weights.dtype)
        return Projection(
            schema,
            self.status,
            self.runs.replace(y=blank, noise=blank),
            tuple(own.latent for own, _ in self._levels()),
            tuple(matmul(own.loadings, each) for (own, _), each in zip(levels, scaled, strict=True)),
            tuple(shares),
            sum(matmul(own.offset, each) for (own, _), each in zip(levels, scaled, strict=True)),  # type: ignore[arg-type]
        )

    def pruned(self) -> Model:
        return self.replace(latent=self.latent.pruned(), lower=self.lower and self.lower.pruned())

    def updated(self, runs: Runs) -> Self:
        own, rows, runs = on_host(self), self.schema.rows, runs.replace(noise=0 * runs.mask[:, None])
        below = 0.0 if self.lower is None else own.rho[None] * self.lower.means(runs.sites)  # type: ignore[index]
        xp = namespace(own, runs, below)
        deviations = xp.where(runs.mask[:, None] > 0, runs.y - below - own.offset[None], 0.0)
        scores = matmul(deviations, own.analysis)
        components = self.latent.components
        components = components.replace(schema=components.schema._replace(rows=rows))
        components = components.updated(runs.replace(y=scores, noise=0 * scores))
        given, smoother, loadings = _extended(self, runs, deviations, rows, len(components.runs.x))
        return self.replace(
            schema=self.schema._replace(rows=rows + len(runs.x)),
            status=components.status,
            runs=given,
            latent=self.latent.replace(components=components, smoother=smoother),
            loadings=loadings,
        )

    def _total_effects(self) -> Array:
        """Those of each output, and last of the whole field: (d, k + 1)."""
        runs = on_host(on_points(self).runs)
        shuffled = np.random.default_rng(0).permutation(len(runs.x))
        reduction = reduced(self, runs.sites[shuffled])
        return importance.total_effects(reduction.scores.means, runs, reduction.products)

    @batched_property
    def importance(self) -> Array:
        """The share of each output's variance that involves each input: (d, ...)."""
        return jax.device_put(self.schema.squeeze(self._total_effects()[:, :-1]))

    def summary(self) -> str:
        used = np.asarray(self.runs.mask) > 0
        checked = [np.asarray(each)[used] for each in (self.runs.y, *held_out(self, None, True))]
        shape = " × ".join(f"{size:,}" for size in self.schema.output_shape)
        heading = f"{text.heading('Field', self.schema, used.sum())}, {shape} outputs"
        counts = [(field.schema.rows, field.components) for field, _ in self._levels()]
        made = ", then ".join(f"{count}" + f" from {rows} runs" * (len(counts) > 1) for rows, count in counts)
        lines = field_lines(
            self, checked, np.asarray(self.scale), self._total_effects()[:, -1], {"components": made}
        )
        return "\n".join([heading, *lines])


@jit("size")
def _extended(field: Field, new: Runs, deviations: Array, at: Array, size: int) -> tuple[Any, ...]:
    """The runs, the smoother and the loadings with further runs."""
    runs, old = field.runs.appended(new, at, size, Noise()), len(field.runs.x)
    rows = jnp.pad(field.loadings[:old], ((0, size - old), (0, 0)))
    rows = jax.lax.dynamic_update_slice_in_dim(rows, deviations * field.direct[None], at, 0)
    return (
        runs,
        field.latent.smoother.extended(runs, at, len(new.x)),
        jnp.concatenate([rows, field.loadings[old:]]),
    )
