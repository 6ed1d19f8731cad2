"""The likelihood of measurements: Gaussian, with their noise, the surrogate's error and any discrepancy.

It works on c cells. For few outputs, a cell is one output at one setting. A field at a setting is first
projected on the directions in which the model can move or err, and the cells are its coordinates there.
Each cell is scaled so that its noise is one.
"""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr import factors, kernels
from jaxsurr._checks.tables import Bounds
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import dot, eps
from jaxsurr._jax.pytree import Record, on_host, static
from jaxsurr._model.base import CrossValidated, Model, Moments, held_out
from jaxsurr._model.boundary import as_regression_model
from jaxsurr._model.correlated import CorrelatedOutputs, common_scale, error_modes, principal_axes
from jaxsurr._model.encoded import on_points
from jaxsurr._model.prediction import means_and_variances
from jaxsurr.calibration.measurements import Measurements
from jaxsurr.calibration.prior import region_of
from jaxsurr.space.box import Box
from jaxsurr.space.sampling import sobol_sequence
from jaxsurr.space.space import Space

_MOST_CELLS, _MOST_PER_SETTING = 512, 64
_SURVEYED = 128  # points of the prior, at which the model's range and typical error are found
_SHRINKAGE = 0.1  # of the errors' correlations, which few runs estimate
_WAVES = 16  # cosines, of which a discrepancy along a field is made

# Each nuisance parameter is standard normal, and stands for median·exp(spread·z).
_NOISE = 0.1, 2.5  # its standard deviation, in the outputs' own or in that of the repeats
_ERROR = 1.0, 0.6  # a factor on a field's error, whose size differs much from point to point
_BIAS = 0.2, 1.2  # the discrepancy's standard deviation, in the outputs' own
_LENGTH = 1.0, 0.7  # its length along each setting, in that setting's range


class Nuisance(NamedTuple):
    """What the likelihood depends on, besides the inputs."""

    noise: Array
    error: Array
    bias: Array
    lengths: Array


class Projected(Model):
    """Linear combinations of any model's outputs, whose errors are each the mean of its standardised ones."""

    base: Model
    matrix: Array  # (k, p)
    weights: Array  # (k,): on the outputs' variances

    @property
    def extent(self) -> Box:
        return self.base.extent

    def _spread(self, values: Array) -> Array:
        return jnp.repeat(dot(values, self.weights)[..., None], self.matrix.shape[1], -1)

    def moments(self, x: Array) -> Moments:
        own = self.base.moments(x)
        return Moments(dot(own.mean, self.matrix), self._spread(own.var), own)

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        return self._spread(self.base.noise_variance(x, moments.parts))

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        return self._spread(self.base.cross_covariance(a.parts, b.parts))


class Discrepancy(Record):
    """Kennedy and O'Hagan's: a process over the settings, for each of some modes over the outputs."""

    modes: Array  # (b, k)
    at_cells: Array  # (b, c)
    sites: Array  # (s, q): the features of the settings, over their ranges

    def correlation(self, sites: Array, lengths: Array) -> Array:
        """Between other `sites` and its own."""
        if not sites.shape[1]:
            return jnp.ones((len(sites), len(self.sites)), sites.dtype)
        return kernels.matern(2.5, 1.0)(sites / lengths[None], self.sites / lengths[None])


class Likelihood(Record):
    """The log likelihood of some measurements, as a JAX function of the unknown inputs."""

    view: Model  # of checked points
    settings: Array  # (s, d)
    placing: Array  # (u, d): from the unknown inputs to all
    cells: Array  # (2, c): the setting of each, and its output of the view
    factor: Array  # (c,): on that output
    target: Array  # (c,)
    error_pattern: Array  # (c, c)
    discrepancy: Discrepancy | None
    rest: Array  # (3,): the sum of squares outside the cells, its degrees of freedom, and the model's part of it
    constant: Array
    estimates_noise: bool = static()
    is_projected: bool = static()
    noisy: bool = static()  # whether what the model took for noise counts as its error

    @property
    def nuisances(self) -> int:
        """The number of further parameters: of the noise, a field's error, and a discrepancy."""
        bias = 0 if self.discrepancy is None else 1 + self.discrepancy.sites.shape[1]
        return self.estimates_noise + self.is_projected + bias

    def nuisance(self, z: Array) -> Nuisance:
        # Their values, for standard normal numbers.
        values, one = iter(z), jnp.ones((), z.dtype)
        present = self.estimates_noise, self.is_projected, self.discrepancy is not None
        single = [
            median * jnp.exp(spread * next(values)) if used else one
            for used, (median, spread) in zip(present, (_NOISE, _ERROR, _BIAS), strict=True)
        ]
        return Nuisance(*single, _LENGTH[0] * jnp.exp(_LENGTH[1] * z[sum(present) :]))  # type: ignore[call-arg]

    def residual(self, x: Array, nuisance: Nuisance) -> tuple[Array, Array]:
        # The lower factor (c, c) of the cells' covariance, and their residuals (c,) whitened by it.
        points, (place, output) = self.settings + dot(x, self.placing)[None], self.cells
        moments = self.view.moments(points)
        std = jnp.sqrt(self.view.variance(points, moments, self.noisy))
        size = nuisance.error * self.factor * std[place, output]
        covariance = jnp.outer(size, size) * self.error_pattern
        if len(points) > 1:
            between = self.view.covariance(points, moments, self.noisy) / (std[:, None] * std[None])
            covariance *= between.mean(-1)[place][:, place]
        if (bias := self.discrepancy) is not None:
            between = bias.correlation(bias.sites, nuisance.lengths)[place][:, place]
            covariance += nuisance.bias**2 * between * dot(bias.at_cells.T, bias.at_cells)
        diagonal = nuisance.noise**2 + 1e4 * eps(size) * jnp.diag(covariance)
        lower = factors.cholesky(covariance + jnp.diag(diagonal))
        return lower, factors.solve_lower(lower, self.target - self.factor * moments.mean[place, output])

    def __call__(self, x: ArrayLike, nuisance: ArrayLike | None = None) -> Array:
        """At unknown inputs x (u,), and `nuisance` parameters (nuisances,), whose prior is standard normal."""
        dtype = self.target.dtype
        x = jnp.asarray(x, dtype)
        z = jnp.zeros(self.nuisances, dtype) if nuisance is None else jnp.asarray(nuisance, dtype)
        if x.shape != self.placing.shape[:1] or z.shape != (self.nuisances,):
            raise ValueError(
                f"the likelihood takes {len(self.placing)} inputs and {self.nuisances} nuisance parameters; "
                f"got shapes {x.shape} and {z.shape}"
            )
        return _log_likelihood(self, x, z)


@jit()
def _log_likelihood(likelihood: Likelihood, x: Array, z: Array) -> Array:
    nuisance, (squares, dof, _) = likelihood.nuisance(z), likelihood.rest
    lower, whitened = likelihood.residual(x, nuisance)
    rest = squares / nuisance.noise**2 + 2 * dof * jnp.log(nuisance.noise)
    return likelihood.constant - (dot(whitened, whitened) + factors.log_det(lower) + rest) / 2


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
    """Modes (b, k) of a discrepancy of this `scale`: slow waves along each axis; for few outputs, each too."""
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


class _Survey(NamedTuple):
    """The model over the prior, at each of the s settings."""

    fields: np.ndarray  # (s, m, k)
    variance: np.ndarray  # (k,): of its errors, on average

    @staticmethod
    def of(model: Model, bounds: Bounds | None, known: np.ndarray, settings: np.ndarray) -> "_Survey":
        region, count = region_of(model, bounds, known), max(_SURVEYED // len(settings), 24)
        unit: Any = sobol_sequence(len(known), 0)((count, len(known)))
        points = region.from_unit(unit) if isinstance(region, Space) else on_host(region).within(unit)
        x: Any = np.where(known, settings[:, None], points[None]).reshape(-1, len(known))
        mean, variance = means_and_variances(
            on_points(model), x.astype(model.schema.dtype), model.schema.noise.estimated
        )
        return _Survey(
            np.asarray(mean, float).reshape(len(settings), count, -1), np.asarray(variance, float).mean(0)
        )

    @property
    def std(self) -> np.ndarray:
        """That (k,) of each output."""
        std = self.fields.std((0, 1))
        return std * (std > 1e-12 * np.abs(self.fields).max((0, 1)))


def _projections(data: Measurements, survey: _Survey, moves: np.ndarray, count: int) -> tuple[Any, ...]:
    """The cells' settings; the matrix (k, c) from outputs to cells; and `rest`, apart from the repeats."""
    places, blocks, squares, allowance = [], [], 0.0, 0.0
    for place, (mean, root, fields) in enumerate(
        zip(data.mean, data.precision**0.5, survey.fields, strict=True)
    ):
        centre = fields.mean(0)
        rows: Any = np.r_[(fields - centre) / len(fields) ** 0.5, moves] * root
        axes = np.asarray(principal_axes(rows, min(count, len(rows))))
        axes = np.linalg.qr(axes[axes.any(1)].T)[0]
        offset = (mean - centre) * root
        squares += np.sum((offset - axes @ (offset @ axes)) ** 2)
        allowance += np.sum((rows - rows @ axes @ axes.T) ** 2) + np.sum(survey.variance * root**2)
        places += [place] * axes.shape[1]
        blocks.append(axes * root[:, None])
    return np.array(places, int), np.hstack(blocks), squares, allowance


def likelihood_of(
    model: Model, observed: Any, bounds: Bounds | None, noise: Any, settings: Any, discrepancy: bool
) -> tuple[Likelihood, Measurements]:
    """`log_likelihood`, and the measurements as it took them."""
    schema, surveys = as_regression_model(model).schema, []

    def spread(known: np.ndarray, distinct: np.ndarray) -> np.ndarray:
        surveys.append(_Survey.of(model, bounds, known, distinct))
        return surveys[0].std

    data = Measurements.of(observed, noise, settings, schema, spread)
    (survey,), modes, outputs = surveys, _error_modes(model), len(schema.outputs)
    if noise is None and data.count <= (~data.known).sum():
        raise ValueError(
            f"{data.count} measured value(s) cannot tell both {(~data.known).sum()} input(s) and the noise. "
            "Pass noise=, the variance of a measurement."
        )
    bias = (
        _bias_modes(schema.output_shape, common_scale(survey.std)) if discrepancy else np.zeros((0, outputs))
    )  # type: ignore[arg-type]
    each = int(np.clip(_MOST_CELLS // len(data.settings), 4, _MOST_PER_SETTING))
    view: Model = on_points(model)
    if outputs <= each:
        place, output = np.nonzero(data.precision)
        factor, same = data.precision[place, output] ** 0.5, output[:, None] == output[None]
        pattern = (
            same
            if modes is None
            else (1 - _SHRINKAGE) * modes[:, output].T @ modes[:, output] + _SHRINKAGE * same
        )
        target, at_cells, squares, allowance = (
            factor * data.mean[place, output],
            bias[:, output] * factor,
            0,
            0,
        )
    else:
        typical = (
            np.asarray(model.typical_std) if isinstance(model, CorrelatedOutputs) else survey.variance**0.5
        )
        errors = np.zeros((0, outputs)) if modes is None else modes * typical
        place, matrix, squares, allowance = _projections(data, survey, np.r_[errors, _BIAS[0] * bias], each)
        output, factor, at_cells = np.arange(len(place)), np.ones(len(place)), bias @ matrix
        target, errors = np.sum(data.mean[place] * matrix.T, 1), errors @ matrix
        own = matrix * typical[:, None]
        pattern = own.T @ own if modes is None else errors.T @ errors + _SHRINKAGE * own.T @ own
        pattern = pattern + _DIAGONAL * np.diag(np.diag(pattern))
        if isinstance(model, CorrelatedOutputs):
            view = on_points(model.projected(matrix.astype(schema.dtype)))
        else:
            weights = 1 / (outputs * survey.variance + np.finfo(float).tiny)
            view = Projected(schema, model.status, view, *(v.astype(schema.dtype) for v in (matrix, weights)))
    sites = setting_sites(model, data.known, data.settings) if discrepancy else None
    arrays: Any = jax.tree.map(
        lambda values: np.asarray(values, schema.dtype),
        (
            *(data.settings, np.eye(schema.inputs)[~data.known], factor, target, pattern),
            Discrepancy(bias, at_cells, sites) if discrepancy else None,  # type: ignore[arg-type]
            np.array([data.scatter + squares, data.count - len(place), allowance]),
            -(data.count * np.log(2 * np.pi) + data.log_det) / 2,
        ),
    )
    flags = noise is None, outputs > each, schema.noise.estimated
    return jax.device_put(Likelihood(view, *arrays[:2], np.stack([place, output]), *arrays[2:], *flags)), data  # type: ignore[arg-type,call-arg]


_DIAGONAL = 0.25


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
        if that is estimated, the size of a field's error, and any discrepancy. Give those a standard normal
        prior; left out, they are zero.
    """
    return likelihood_of(model, observed, bounds, noise, settings, discrepancy)[0]
