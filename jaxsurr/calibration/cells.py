"""Setting a model beside measurements, as the cells of a likelihood.

For few outputs, a cell is one output at one setting. A field at a setting is first projected on the
directions in which the model can move or err, and the cells are its coordinates there.
"""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from jaxsurr._checks.tables import Bounds
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import dot
from jaxsurr._jax.pytree import on_host
from jaxsurr._model.base import CrossValidated, Model, Moments, Wrapper, held_out
from jaxsurr._model.boundary import as_regression_model
from jaxsurr._model.correlated import CorrelatedOutputs, common_scale, error_modes, principal_axes
from jaxsurr._model.encoded import on_points
from jaxsurr._model.prediction import means_and_variances
from jaxsurr.calibration.likelihood import BIAS, NOISE, Discrepancy, Likelihood
from jaxsurr.calibration.measurements import Measurements, Observed
from jaxsurr.calibration.prior import region_of
from jaxsurr.space.box import Box
from jaxsurr.space.regions import spread_points
from jaxsurr.space.space import Space

_MOST_CELLS, _MOST_PER_SETTING = 512, 64
_SAMPLED = 128  # points of the prior, at which the model's range and typical error are found
_FEW_OUTPUTS = 3  # up to which the surrogate's error follows the inputs
_SEARCHED, _BEST = 1024, 8  # points of the prior; and those of them at which it is otherwise held
_WAVES = 16  # cosines, of which a discrepancy along a field is made

# The errors' correlations come from few runs, and a fit leans on the directions in which those happened to
# err little. These were set by the coverage on simulated curves, at several levels of noise.
_INDEPENDENT = 0.1, 0.3  # the share of the error that is taken to be so: for few outputs, and for a field
_DIRECTION_COST = 3.5  # on its variance: for each direction in which it exceeds the noise, over the runs


class Projected(Wrapper):
    """Linear combinations of any model's outputs, whose errors are each the mean of its standardised ones."""

    base: Model
    matrix: Array  # (k, p)
    weights: Array  # (k,): on the outputs' variances

    def _spread(self, values: Array) -> Array:
        return jnp.repeat(dot(values, self.weights)[..., None], self.matrix.shape[1], -1)

    def mean(self, x: Array) -> Array:
        return dot(self.base.mean(x), self.matrix)

    def moments(self, x: Array) -> Moments:
        own = self.base.moments(x)
        return Moments(dot(own.mean, self.matrix), self._spread(own.var), own)

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        return self._spread(self.base.noise_variance(x, moments.parts))

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        return self._spread(self.base.cross_covariance(a.parts, b.parts))


def setting_sites(model: Model, known: np.ndarray, settings: Any) -> np.ndarray:
    """The features (s, q) of the `known` inputs, over the ranges of the model's runs."""
    own = known if model.space is None else known[model.space.encoding.owners]
    with np.errstate(all="ignore"):  # in the other inputs
        return np.asarray(on_host(model.extent).to_unit(model.schema.features(settings)))[:, own]


def _error_modes(model: Model) -> Any:
    """Those (q, k) of a field; for any other model, of its leave-one-out errors, or None if it has none."""
    if isinstance(model, CorrelatedOutputs):
        return np.asarray(model.error_modes, float)
    if not isinstance(model, CrossValidated) or len(model.schema.outputs) == 1:
        return None
    mean, variance = on_host(held_out(model, None, True))
    return error_modes(np.nan_to_num((np.asarray(model.runs.y) - mean) / np.sqrt(variance)).astype(float))  # type: ignore[arg-type]


def _bias_modes(shape: tuple[int, ...], scale: np.ndarray) -> np.ndarray:
    """Modes (b, k) of a discrepancy of this `scale`: slow waves; and for few outputs, each alone."""
    frequencies = sorted(itertools.product(*(range(min(size, _WAVES)) for size in shape)), key=sum)
    places = [(index.ravel() + 0.5) / size for index, size in zip(np.indices(shape), shape, strict=True)]
    modes = np.array(
        [
            np.prod([np.cos(np.pi * f * t) for f, t in zip(each, places, strict=True)], 0) / (1 + sum(each))
            for each in frequencies[:_WAVES]
        ]
    ).reshape(-1, len(scale))
    modes = np.r_[modes, np.eye(len(scale))] if 1 < len(scale) <= 40 else modes
    return modes / np.linalg.norm(modes, axis=0) * scale


def _at_settings(points: np.ndarray, known: np.ndarray, settings: np.ndarray) -> Any:
    """Points (m, d) at each setting in turn: (s·m, d)."""
    return np.where(known, settings[:, None], points[None]).reshape(-1, len(known))


class _OverPrior(NamedTuple):
    """The model over the prior, at each of the s settings."""

    fields: np.ndarray  # (s, m, k)
    variance: np.ndarray  # (k,): of its errors, on average

    @staticmethod
    def of(model: Model, region: Box | Space, known: np.ndarray, settings: np.ndarray) -> "_OverPrior":
        x = _at_settings(spread_points(region, count := max(_SAMPLED // len(settings), 24)), known, settings)
        mean, variance = means_and_variances(
            on_points(model), x.astype(model.schema.dtype), model.schema.noise.estimated
        )
        return _OverPrior(
            np.asarray(mean, float).reshape(len(settings), count, -1), np.asarray(variance, float).mean(0)
        )

    @property
    def std(self) -> np.ndarray:
        """That (k,) of each output."""
        std = self.fields.std((0, 1))
        return std * (std > 1e-12 * np.abs(self.fields).max((0, 1)))


def _projections(data: Measurements, overview: _OverPrior, moves: np.ndarray, count: int) -> tuple[Any, ...]:
    """The cells' settings; the matrix (k, c) from outputs to cells; and `rest`, apart from the repeats."""
    places, blocks, squares, allowance = [], [], 0.0, 0.0
    for place, (mean, root, fields) in enumerate(
        zip(data.mean, data.precision**0.5, overview.fields, strict=True)
    ):
        centre = fields.mean(0)
        rows: Any = np.r_[(fields - centre) / len(fields) ** 0.5, moves] * root
        axes = np.asarray(principal_axes(rows, min(count, len(rows))))
        axes = np.linalg.qr(axes[axes.any(1)].T)[0]
        offset = (mean - centre) * root
        squares += np.sum((offset - axes @ (offset @ axes)) ** 2)
        allowance += np.sum((rows - rows @ axes @ axes.T) ** 2) + np.sum(overview.variance * root**2)
        places += [place] * axes.shape[1]
        blocks.append(axes * root[:, None])
    return np.array(places, int), np.hstack(blocks), squares, allowance


class _Cells(NamedTuple):
    """The parts of a `Likelihood` that depend on what its cells are."""

    view: Model
    places: np.ndarray  # (2, c)
    factor: np.ndarray
    target: np.ndarray
    error_pattern: np.ndarray
    typical: np.ndarray  # (c,): the standard deviation of the view's error, in the noise
    bias: np.ndarray  # (b, c)
    error_links: np.ndarray  # (k, c), for few outputs
    squares: float = 0.0
    allowance: float = 0.0


def _of_outputs(
    model: Model, data: Measurements, overview: _OverPrior, modes: Any, bias: np.ndarray
) -> _Cells:
    place, output = np.nonzero(data.precision)
    factor, links = data.precision[place, output] ** 0.5, np.eye(len(overview.variance))[:, output]
    if modes is not None:
        links += (1 - _INDEPENDENT[0]) * (modes.T @ modes[:, output] - links)
    target, typical = factor * data.mean[place, output], factor * overview.variance[output] ** 0.5
    places, at_cells = np.stack([place, output]), bias[:, output] * factor
    return _Cells(on_points(model), places, factor, target, links[output], typical, at_cells, links)


def _of_directions(
    model: Model, data: Measurements, overview: _OverPrior, modes: Any, bias: np.ndarray, count: int
) -> _Cells:
    is_field, dtype = isinstance(model, CorrelatedOutputs), model.schema.dtype
    std = np.asarray(model.typical_std) if is_field else overview.variance**0.5  # type: ignore[attr-defined]
    errors = np.zeros((0, len(std))) if modes is None else modes * std
    place, matrix, *rest = _projections(data, overview, np.r_[errors, BIAS[0] * bias], count)
    errors, own, ones = errors @ matrix, matrix * std[:, None], np.ones(len(place))
    pattern = errors.T @ errors + (1 if modes is None else _INDEPENDENT[1]) * own.T @ own
    if is_field:
        view = on_points(model.projected(matrix.astype(dtype)))  # type: ignore[attr-defined]
    else:
        weights = 1 / (len(std) * overview.variance + np.finfo(dtype).tiny)
        view = Projected(
            model.schema, model.status, on_points(model), matrix.astype(dtype), weights.astype(dtype)
        )
    places, target = np.stack([place, np.arange(len(place))]), np.sum(data.mean[place] * matrix.T, 1)
    return _Cells(view, places, ones, target, pattern, ones, bias @ matrix, ones[None], *rest)


def _inflation(cells: _Cells, noise: float, runs: int) -> float:
    """The factor on the error's variance, for its correlations having been estimated."""
    place, sizes = cells.places[0], np.outer(cells.typical, cells.typical) / noise**2
    ratios = np.linalg.eigvalsh(cells.error_pattern * sizes * (place[:, None] == place[None])).clip(0)
    directions = np.sum(ratios / (1 + ratios)) / len(np.unique(place))
    return 1 + _DIRECTION_COST * min(max(directions - 1, 0) / runs, 1)


@jit(once=True)
def _mean_covariance(likelihood: Likelihood, x: Array) -> Array:
    return lax.map(lambda one: likelihood.predicted(one)[1], x).mean(0)


def _with_error_held(
    likelihood: Likelihood, cells: _Cells, data: Measurements, points: np.ndarray
) -> Likelihood:
    """The likelihood with the surrogate's error at its mean over the `points` that fit best.

    An error bar is meant to be a little wide. Over many cells that adds up, and one that followed the inputs
    would pull them towards the runs, where it is least.
    """
    points, (place, output) = points.astype(likelihood.target.dtype), cells.places
    x = _at_settings(points, data.known, data.settings.astype(points.dtype))
    means = np.asarray(cells.view.means(x)).reshape(len(data.settings), len(points), -1)
    residuals = cells.target[:, None] - cells.factor[:, None] * means[place, :, output]
    covariance = np.asarray(likelihood.error_pattern, float) * np.outer(cells.typical, cells.typical)
    covariance = covariance * (place[:, None] == place[None]) + np.diag(1 + 1e-9 * np.diag(covariance))
    best = np.argsort(np.sum(residuals * np.linalg.solve(covariance, residuals), 0))[:_BEST]
    held = _mean_covariance(likelihood, points[best][:, ~data.known])
    return likelihood.replace(error_pattern=held, error_links=None)


def likelihood_of(
    model: Model, observed: Any, bounds: Bounds | None, noise: Any, settings: Any, discrepancy: bool
) -> tuple[Likelihood, Measurements, Box | Space]:
    """`log_likelihood`, with the measurements and the bounds as it took them."""
    schema = as_regression_model(model).schema
    given = Observed.of(observed, settings, schema)
    if noise is None and (count := np.isfinite(given.y).sum()) <= (unknown := np.sum(~given.known)):
        raise ValueError(
            f"{count} measured value(s) cannot tell both {unknown} input(s) and the noise. "
            "Pass noise=, the variance of a measurement."
        )
    region = region_of(model, bounds, given.known)
    overview, modes = _OverPrior.of(model, region, given.known, given.settings), _error_modes(model)
    scale = common_scale(overview.std)  # type: ignore[arg-type]
    data = Measurements.of(given, noise, schema, scale)
    bias = _bias_modes(schema.output_shape, scale) if discrepancy else np.zeros((0, len(scale)))
    if len(scale) <= (each := int(np.clip(_MOST_CELLS // len(data.settings), 4, _MOST_PER_SETTING))):
        cells = _of_outputs(model, data, overview, modes, bias)
    else:
        cells = _of_directions(model, data, overview, modes, bias, each)
    if not len(cells.target):
        raise ValueError(
            "the model's response is constant in all that was measured, so it cannot be calibrated"
        )
    inflation = 1 if modes is None else _inflation(cells, NOISE[0] if noise is None else 1, schema.rows)
    sites = setting_sites(model, data.known, data.settings)
    arrays: Any = jax.tree.map(
        lambda values: np.asarray(values, schema.dtype),
        {
            "settings": data.settings,
            "placing": np.eye(schema.inputs)[~data.known],
            "factor": cells.factor,
            "target": cells.target,
            "error_pattern": inflation * cells.error_pattern,
            "error_links": cells.error_links,
            "discrepancy": Discrepancy(bias, cells.bias, sites) if discrepancy else None,  # type: ignore[arg-type]
            "rest": np.array(
                [data.scatter + cells.squares, data.values - len(cells.target), cells.allowance]
            ),
            "constant": -(data.values * np.log(2 * np.pi) + data.log_det) / 2,
        },
    )
    flags = {"estimates_noise": noise is None, "noisy": schema.noise.estimated}
    likelihood = jax.device_put(Likelihood(view=cells.view, cells=cells.places, **arrays, **flags))  # type: ignore[arg-type]
    if len(scale) > _FEW_OUTPUTS:
        likelihood = _with_error_held(likelihood, cells, data, spread_points(region, _SEARCHED))
    return likelihood, data, region


def log_likelihood(
    model: Model,
    observed: ArrayLike,
    bounds: Bounds | None = None,
    *,
    noise: ArrayLike | None = None,
    settings: Any = None,
    discrepancy: bool = False,
) -> Likelihood:
    """The log likelihood that `js.calibrate` samples, for a sampler or an optimiser of your own.

    The arguments are those of `js.calibrate`. `bounds` only says where the inputs are expected.

    Returns:
        A JAX function of the unknown inputs (u,), and of its `.nuisances` further parameters, for the noise
        if that is estimated, and for any discrepancy. Give those a standard normal prior; left out, they are
        zero.

    Examples:
        >>> likelihood = js.calibration.log_likelihood(js.kriging.fit(x, y), 0.8, noise=0.01)
        >>> slope = jax.grad(likelihood)(x_new[0])
    """
    return likelihood_of(model, observed, bounds, noise, settings, discrepancy)[0]
