"""Shapley effects: shares of the variance that add up to one, for inputs that may be correlated."""

from typing import Any

import numpy as np
from jax import Array
from scipy.special import ndtri

from jaxsurr import _checks as checks
from jaxsurr._checks.tables import Bounds
from jaxsurr._jax import progress
from jaxsurr._jax.pytree import Record, static
from jaxsurr._model import importance, text
from jaxsurr._model.base import Model
from jaxsurr._model.boundary import as_region, as_regression_model, working
from jaxsurr._model.encoded import on_points
from jaxsurr._model.prediction import as_result
from jaxsurr._model.schema import Schema
from jaxsurr.space.regions import copula_of, quantiles_of
from jaxsurr.space.sampling import normal_to_unit, seed_of, sobol_sequence

_MOST_OUTPUTS = 2000
_PARTS = 16  # of the sample, whose scatter gives its error
_ORDERS = 128  # of the inputs, in each part


class ShapleyEffects(Record):
    """Each input's share of the variance, and its sampling error: (d,), or (d, k) for several outputs."""

    shares: Array
    std: Array
    schema: Schema = static()

    @property
    def names(self) -> tuple[str, ...]:
        """The inputs' names."""
        return self.schema.labels

    def __repr__(self) -> str:
        lines = []
        table = np.reshape([self.shares, self.std], (2, len(self.names), -1))
        for output, (shares, std) in zip(self.schema.outputs, np.moveaxis(table, -1, 0), strict=True):
            rows = [[self.names[j], f"{shares[j]:.3f} ± {std[j]:.3f}"] for j in np.argsort(-shares)]
            lines += [f"Shapley effects on {output}", *text.table([["input", "share"], *rows])]
        return "\n".join(lines)


def _orders(d: int, rng: np.random.Generator) -> np.ndarray:
    """About `_ORDERS` orders (o, d): random ones, rotated and reversed so that each input has each place."""
    drawn = rng.permuted(np.tile(np.arange(d), (-(-_ORDERS // (2 * d)), 1)), axis=1)
    turned = np.concatenate([np.roll(drawn, shift, 1) for shift in range(d)])
    return np.r_[turned, turned[:, ::-1]]


def shapley_effects(
    model: Model, bounds: Bounds | None = None, *, key: Array, samples: int = 65536
) -> ShapleyEffects:
    """Each input's share of the predicted mean's variance, where inputs may be correlated (Owen, 2014).

    An input's effect is the variance that it explains beyond those before it, averaged over their orders.
    It shares each interaction and each correlation evenly. For independent inputs it lies between the
    first-order and the total Sobol index. It takes about (d + 1)·`samples` predictions.

    Args:
        bounds: as for `js.sobol_indices`; a `js.Space` may have a correlation.

    Returns:
        `.shares`, and their sampling error `.std`. Print it for a table.

    Examples:
        >>> shares = js.shapley_effects(js.fit(x, y), bounds, key=key).shares
    """
    region, seen, d = as_region(as_regression_model(model), bounds), on_points(model), model.schema.inputs
    if len(model.schema.outputs) > _MOST_OUTPUTS:
        raise ValueError(
            f"Shapley effects take up to {_MOST_OUTPUTS:,} outputs; got {len(model.schema.outputs):,}. "
            "Use js.sobol_indices, or fit the outputs that matter."
        )
    each = -(-checks.count("samples", samples) // (_PARTS * _ORDERS))
    rng, copula = np.random.default_rng(seed_of(key)), copula_of(region)
    draw, parts = sobol_sequence(2 * d, seed_of(key)), []

    def response(scores: np.ndarray) -> np.ndarray:
        unit = normal_to_unit(scores.reshape(-1, d))
        x = quantiles_of(region, unit)
        return np.asarray(seen.means(x.astype(model.schema.dtype)), float).reshape(*scores.shape[:2], -1)

    with working("Shapley effects", model.width):
        for _ in progress.steps(range(_PARTS)):
            orders = _orders(d, rng)
            places, rows = orders.argsort(1), np.arange(len(orders))[:, None]
            # With a triangular factor in some order, the first inputs depend on the first draws alone.
            factors = np.linalg.cholesky(copula[orders[:, :, None], orders[:, None]])[rows, places]
            a, b = np.split(
                ndtri(draw((len(orders) * each, 2 * d)).clip(1e-12)).reshape(len(orders), each, -1), 2, 2
            )
            values = np.array(
                [response(np.where(np.arange(d) < kept, a, b) @ factors.mT) for kept in range(d + 1)]
            )
            unexplained = np.mean((values - values[-1]) ** 2, 2) / 2
            parts.append((unexplained[:-1] - unexplained[1:])[places, rows].mean(0))
    variance, level = np.sum(parts, 1).mean(0), values.mean((0, 1, 2))
    errors = (
        np.array(parts)
        - np.mean(parts, 0) * (np.sum(parts, 1) / np.where(variance > 0, variance, 1))[:, None]
    )
    found: Any = np.mean(parts, 0), errors.std(0, ddof=1) / _PARTS**0.5
    shares = [
        importance.variance_fractions(part, variance, level).astype(model.schema.dtype) for part in found
    ]
    effects, std = as_result(shares, model.schema, False)
    return ShapleyEffects(effects, std, model.schema)
