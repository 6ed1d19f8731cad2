"""Models whose outputs have correlated errors, as along a curve, and the reduction of many outputs to few."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxsurr._jax import stages
from jaxsurr._jax.numerics import eps, matmul
from jaxsurr._jax.pytree import namespace, on_host
from jaxsurr._model.base import HasRuns
from jaxsurr._model.encoded import on_points

MOST_MODES = 100  # of the errors
_MOST_AXES, _MOST_SAMPLED = 40, 160  # of a `Reduction`, and the points from which they are found
_LONG = 10  # outputs in a stretch
_JUMP = 10.0  # between the spreads of neighbouring outputs, which shows that their units differ


class CorrelatedOutputs(HasRuns):
    """A model whose error in output k is sₖ(x)·Σₗ zₗ(x)·modes[l, k], for independent draws zₗ of a process.

    sₖ(x) makes its variance that of `moments`.
    """

    error_modes: Array  # (q, k), with columns of unit length
    typical_std: Array  # (k,): of each output's error, where that of the process is one
    scale: Array  # (k,): a unit for each output, in which they can be added up

    @abstractmethod
    def projected(self, matrix: Array) -> HasRuns:
        """A model whose mean is this one's times `matrix` (k, p), and whose errors are each the process."""

    @property
    def error_process(self) -> HasRuns:
        """The process, as a model of one output with a mean of zero."""
        return self.projected(np.zeros((len(self.scale), 1), self.schema.dtype))  # type: ignore[arg-type]


def principal_directions(gram: Array, count: int) -> tuple[Array, Array]:
    """The leading left singular vectors (n, count) of a matrix Y, and its squared singular values, from YYᵀ.

    Those that are lost in rounding are zero.
    """
    xp = namespace(gram)
    floor = eps(gram) * xp.trace(gram) + np.finfo(gram.dtype).tiny ** 0.25
    # Equal eigenvalues, as of masked rows, would leave the vectors without a derivative.
    values, vectors = xp.linalg.eigh(gram + floor * np.diag(np.arange(len(gram), dtype=gram.dtype)))
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    largest = xp.take_along_axis(vectors, abs(vectors).argmax(0)[None], 0)
    kept = values > 10 * len(gram) * floor
    return vectors * xp.sign(largest) * kept[None], values * kept


def principal_axes(rows: Array, count: int) -> Array:
    """The leading right singular vectors (count, k) of a matrix (n, k)."""
    vectors, squares = principal_directions(matmul(rows, rows.T), count)
    return matmul(vectors.T, rows) / (squares + (squares == 0))[:, None] ** 0.5


def error_modes(errors: Array) -> Array:
    """Modes M (q, k), such that MᵀM is the correlation matrix of some standardised errors (n, k)."""
    if (count := min(MOST_MODES, *errors.shape)) < len(errors):
        errors = matmul(principal_directions(matmul(errors, errors.T), count)[0].T, errors)
    return errors / ((errors**2).sum(0, keepdims=True) + np.finfo(errors.dtype).tiny ** 0.5) ** 0.5


def _filled(values: Array, kept: Array) -> Array:
    """Values (k,) with each that is not `kept` replaced by the last that is, or by the first."""
    xp = namespace(values, kept)
    return values[xp.maximum.accumulate(xp.where(kept, np.arange(len(values)), kept.argmax()))]


def _stretches(sizes: Array) -> tuple[Array, Array]:
    """The RMS of positive sizes (k,) over each one's stretch between jumps, and that stretch's length."""
    xp, logs = namespace(sizes), namespace(sizes).log(sizes)
    stretch = xp.concatenate([np.zeros(1, int), xp.cumsum(abs(xp.diff(logs)) > np.log(_JUMP))])
    total = {"minlength" if xp is np else "length": len(sizes)}
    sums, counts = (xp.bincount(stretch, each, **total)[stretch] for each in (sizes**2, sizes**0))
    return ((sums / counts) ** 0.5).astype(sizes.dtype), counts


def common_scale(std: Array) -> Any:
    """A unit (k,) for each output, from their spreads. Neighbours share one unless their spreads jump.

    A few outputs far below a long stretch beside them, as before a wave arrives, are taken to be in its unit.
    """
    xp, peak = namespace(std), std.max() + (std.max() == 0)
    varies = std > np.finfo(std.dtype).tiny ** 0.4 * peak
    scale, lengths = _stretches(_filled(xp.where(varies, std / peak, 1), varies))
    beside = _filled(scale, lengths >= _LONG) * (xp.mean(lengths >= _LONG) > 0.5)
    return peak * _stretches(xp.maximum(scale, beside))[0]


class Reduction(NamedTuple):
    """A field's mean as `scores` times `loadings`, plus a constant."""

    scores: Any  # a model of checked points
    loadings: Array  # (p, k)
    constant: Array  # (k,)
    scale: Array  # (k,)

    def products(self, a: Array, b: Array) -> Array:
        """The mean products (g, k + 1) of the outputs, for scores (g, m, p); last, the whole field's."""
        loadings = self.loadings / self.scale[None]

        def of(moments: Array) -> Array:
            each = (matmul(moments, loadings) * loadings).sum(0)
            return namespace(each).append(each, each.sum())

        return stages.each(of, matmul(a.mT, b) / a.shape[1])


def reduced(model: CorrelatedOutputs, x: Array) -> Reduction:
    """A field's mean along its principal axes over some checked points x (m, d), in no order of their own."""
    fields = on_points(model).means(x[:_MOST_SAMPLED])
    xp, centre = namespace(fields), fields.mean(0)
    fields = fields - centre[None]
    variance = (fields**2).mean(0)
    varies = variance > (100 * eps(centre) * centre) ** 2
    std = xp.where(varies, variance, 1) ** 0.5
    if len(std) <= _MOST_AXES:
        axes = xp.eye(len(std), dtype=std.dtype)
    else:
        axes = principal_axes(fields * (varies / std)[None], min(_MOST_AXES, len(fields)))
    matrix, loadings = axes.T * (varies / std)[:, None], axes * (varies * std)[None]
    constant = centre - matmul(matmul(centre, matrix), loadings)
    return Reduction(on_points(model.projected(matrix)), loadings, constant, on_host(model.scale))
