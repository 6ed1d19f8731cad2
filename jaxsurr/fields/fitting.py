"""`js.fields.fit`: three predictions of each output, weighed by their held-out errors.

Two are from components of either kind, with one shared kernel for what they leave out. The third is that
kernel's alone.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import kriging
from jaxsurr._jax import progress
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import eps, matmul
from jaxsurr._jax.pytree import is_eager, namespace, on_host
from jaxsurr._jax.stages import staged
from jaxsurr._model.boundary import fitting, raise_or_attach_schema
from jaxsurr._model.cleaning import clean_runs
from jaxsurr._model.correlated import common_scale, error_modes, principal_directions
from jaxsurr._model.dataset import Runs
from jaxsurr._model.padding import padded
from jaxsurr._model.schema import Schema
from jaxsurr._model.status import Code, Status
from jaxsurr.ensemble.calibration import few_runs_inflation
from jaxsurr.fields import components
from jaxsurr.fields.components import FEW_OUTPUTS, MOST_PRINCIPAL, Components
from jaxsurr.fields.latent import Latent, Smoother, smoother_held_out
from jaxsurr.fields.model import Field
from jaxsurr.space.space import Space

_SHARED = 12  # principal components from which the shared kernel is estimated
_CHUNK = 2**21  # numbers in the outputs that are weighed at a time
_SIMPLEX = np.array([(a, b, 10 - a - b) for a in range(11) for b in range(11 - a)]) / 10
_TEMPER = 0.25  # of the held-out errors' log likelihood, since they are not independent
_SELECTION_COST = 12.0  # over n: what choosing by the held-out errors has taken off their squares
_EXTREMES = 1.2  # on the largest held-out errors, which the fitted parameters have softened most
_LEAST_FACTOR = 0.6  # on the components' own variances, which see more than held-out errors can


class _View(NamedTuple):
    """One kind of components, as linear maps of an output's values (n,) at the runs."""

    fit: Components
    regression: Array  # (r, n): to its loadings
    rest: Array  # (n, n): to the held-out errors in what the components leave out
    errors: Array  # (n, n): to all its held-out errors


def _regression(scores: Array) -> Array:
    """The least-squares solver (r, n) for scores (n, r), which gives zero for those that add nothing."""
    xp, gram = namespace(scores), matmul(scores.T, scores)
    ridge = 100 * eps(gram) * len(scores) * np.eye(len(gram), dtype=gram.dtype)
    return xp.linalg.solve(gram + ridge, scores.T)


def _trust(leading: Components, gram: Array, smoother: Array, others: Array) -> Array:
    """The factor on the held-out `smoother`, against the `others`' mean, that best predicts the rest."""
    xp = namespace(gram, smoother)
    remover = np.eye(len(gram), dtype=gram.dtype) - matmul(leading.scores, _regression(leading.scores))
    moved, missed = matmul(smoother - others, remover), remover - matmul(others, remover)
    slack = 1e4 * eps(gram) * xp.trace(gram) + np.finfo(gram.dtype).tiny ** 0.25
    product = matmul(moved, gram)
    return xp.clip(((product * missed).sum() + slack) / ((product * moved).sum() + slack), 0, 1)


def _view(fit: Components, mask: Array, smoother: Array) -> _View:
    """With the `smoother` (n, n) for what the components leave out."""
    xp, regression = namespace(fit.scores, smoother), _regression(fit.scores)
    left = xp.diag(mask) - (hat := matmul(fit.scores, regression))
    rest = left - matmul(smoother, left)
    added = fit.predicted - matmul(smoother, fit.scores)
    # Each run has also shaped the loadings, which the held-out error must not gain by.
    influence = (added * regression.T).sum(1) / xp.maximum(1 - xp.diag(hat), 0.1)
    own = matmul(fit.scores - fit.predicted, regression)
    return _View(fit, regression, rest, own + rest + influence[:, None] * left)


def _weights(errors: Array, rows: Array) -> Array:
    """The posterior mean (3, k) of the weights of three predictions, from their errors (3, n, k)."""
    xp, simplex = namespace(errors), _SIMPLEX.astype(errors.dtype)
    products = xp.stack([(a * b).sum(0) for a in errors for b in errors])
    squares = matmul((simplex[:, :, None] * simplex[:, None]).reshape(-1, 9), products)
    floor = 100 * eps(errors) * products[::4].min(0, keepdims=True) + eps(errors) ** 2
    scores = -_TEMPER * rows * xp.log(xp.maximum(squares, 0) + floor)
    likelihood = xp.exp(scores - scores.max(0, keepdims=True))
    return matmul(simplex.T, likelihood) / likelihood.sum(0, keepdims=True)


def _outputs(
    y: Array, mask: Array, views: list[_View], shared: tuple[Array, Array], trust: Array
) -> tuple[Array, ...]:
    """For standardised outputs y (n, k): loadings, variances, direct factors, errors and their variances."""
    xp, rows, (smoother, smoother_variance) = namespace(y, shared), mask.sum(), shared
    errors = xp.stack([matmul(view.errors, y) for view in views] + [y - matmul(smoother, y)])
    weights = _weights(errors, rows)
    errors, direct = (weights[:, None] * errors).sum(0), weights[2] + trust * (1 - weights[2])
    own = [matmul(view.regression, y) for view in views]
    loadings = xp.concatenate([direct[None] * y, *(weights[v][None] * each for v, each in enumerate(own))])

    # The variance has the shape of the components' own, and the size that the held-out errors call for.
    shares = (weights[:2] + 1e-9) / (weights[:2] + 1e-9).sum(0, keepdims=True)
    rest = sum(shares[v] * (matmul(view.rest, y) ** 2).sum(0) for v, view in enumerate(views))
    rest = rest / (smoother_variance * mask).sum()
    variances = xp.concatenate([*(shares[v][None] * each**2 for v, each in enumerate(own)), rest[None]])
    sources = xp.concatenate([*(view.fit.variance for view in views), smoother_variance[:, None]], 1)
    expected = matmul(sources, variances) + eps(y) ** 2
    needed = (errors**2 / expected).sum(0) / rows * (1 + _SELECTION_COST / rows) * few_runs_inflation(rows)
    factor = xp.maximum(needed, _LEAST_FACTOR)[None]
    typical = ((factor * expected * mask[:, None]).sum(0) / rows) ** 0.5
    return loadings, factor * variances, direct, errors / (factor * expected) ** 0.5, typical


def _shared_kernel(runs: Runs, y: Array, tol: Array | None) -> tuple[Smoother, Array, Array]:
    """The smoother that suits some responses (n, p), and its held-out weights and variances."""
    shared = kriging.fit(runs.x, y, noise=None, mask=runs.mask, tol=tol, dtype=y.dtype).posterior  # type: ignore[arg-type]
    smoother, *held = smoother_held_out(
        jax.tree.map(lambda leaf: leaf[0], on_host(shared.outputs)).put_into(shared.common)
    )
    return smoother, *on_host(held)  # type: ignore[return-value]


@jit(once=True)
def _distinct(column: Runs) -> Array:
    """The mask (n,) without the rows that only repeat another, which would pass for perfect predictions."""
    return clean_runs(column, Status.clean(column.y.dtype), False)[0].mask


def _distinct_runs(given: Runs, y: Array) -> Runs:
    """The runs with only the `_distinct` rows in use, as judged by one mixture of the outputs y (n, k)."""
    weights = np.cos(np.arange(y.shape[1], dtype=y.dtype) ** 2)
    signature = namespace(given, y).where(given.mask > 0, matmul(y, weights), 0)
    mask = on_host(_distinct(Runs(given.sites, signature, 0 * given.mask, given.mask)))
    return given.replace(x=given.sites, mask=mask)


def _standardised(y: Array, mask: Array) -> tuple[Array, Array, Array]:
    """Outputs (n, k) of mean zero and variance one over the rows in use; their means and deviations."""
    xp, rows, used = namespace(y, mask), mask.sum(), mask[:, None] > 0
    first = y[mask.argmax()]  # whose removal leaves a constant output at exactly zero
    y = xp.where(used, y - first[None], 0)
    y -= (mean := y.sum(0) / rows)[None] * used
    peak = xp.maximum(y.max(0), -y.min(0))
    y /= (peak + (peak == 0))[None]
    spread = (xp.einsum("nk,nk->k", y, y) / rows + (peak == 0)) ** 0.5
    y /= spread[None]
    return y, first + mean, peak * spread


@staged("schema")
def _fit(given: Runs, y: Array, tol: Array | None, schema: Schema) -> Field:
    given, y = on_host((given, y))
    xp = np if is_eager(given, y) else jax.numpy
    runs = jax.tree.map(xp.asarray, _distinct_runs(given, y := xp.asarray(y)))
    mask, rows, count = runs.mask, runs.mask.sum(), y.shape[1]
    y, mean, std = _standardised(y, mask)
    few = count <= FEW_OUTPUTS
    scale = xp.where(std > 0, std, 1) if few else common_scale(std)
    scaled = y * (std / scale)[None]

    gram = matmul(scaled, scaled.T)
    directions = principal_directions(gram, min(MOST_PRINCIPAL, count, len(y) - 1))
    with progress.part(0.1):
        smoother, weights, variance = _shared_kernel(runs, y if few else directions[0][:, :_SHARED], tol)
    with progress.part(0.5):
        leading = components.principal(runs, schema, scaled, gram, directions, weights, tol)
    with progress.part(0.4):
        kinds = leading, components.pivots(runs, schema, scaled, leading, tol)
    others = (xp.outer(mask, mask) - xp.diag(mask)) / xp.maximum(rows - 1, 1)
    trust = _trust(leading, gram, weights, others)
    del scaled

    views = [_view(kind, mask, trust * weights + (1 - trust) * others) for kind in kinds]
    floor = (1 - trust**2) * (variance * mask).sum() / rows
    variance = trust**2 * variance + floor
    size = max(_CHUNK // len(y), 1) if xp is np else count
    chunks = [
        _outputs(y[:, j : j + size], mask, views, (weights, variance), trust) for j in range(0, count, size)
    ]
    # Each array of y's size goes as soon as it has served.
    parts = list(zip(*chunks, strict=True))
    del y, chunks
    typical, errors = (xp.concatenate(parts.pop(), -1) for _ in range(2))
    largest = xp.maximum(errors.max(1), -errors.min(1)) * mask * (_EXTREMES + _SELECTION_COST / rows)
    modes = jax.device_put(error_modes(errors))
    del errors
    direct, variances, loadings = (xp.concatenate(parts.pop(), -1) for _ in range(3))
    loadings *= std[None]
    models = components.joined([model for kind in kinds for model in kind.models], schema)
    status = models.status.flag(~xp.isfinite(std.sum()), Code.BAD_VALUES) if xp is not np else models.status
    field: Any = (
        *(schema, status, given, modes, typical * std, scale),
        Latent(models, smoother, trust, floor),
        status.or_nan(mean),
        *(loadings, variances * std[None] ** 2, direct),
        xp.concatenate([kind.analysis for kind in kinds], 1) / scale[:, None],
        largest,
    )
    return jax.device_put(Field(*field))


def fit_runs(
    runs: Runs, schema: Schema, tol: Array | None, shown: bool = True, y: Array | None = None
) -> Field:
    """The field of checked runs; or that of other responses `y` at them, with no `lower` as yet."""
    runs, y = padded((runs, y))
    inner = schema.anonymous()._replace(
        noise=schema.noise, space=schema.space and schema.space.changed(allowed=None)
    )
    with fitting(schema, shown):
        return raise_or_attach_schema(_fit(runs, runs.y if y is None else y, tol, inner), schema)


def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    tol: float | None = None,
    progress: bool = True,
    space: Space | None = None,
    dtype: DTypeLike | None = None,
) -> Field:
    """A surrogate of a curve, a map or any array of outputs, with nothing to choose.

    It fits `js.fit` to a few components, whose number it finds by held-out error, and one shared kernel to
    what they leave out. Its errors are correlated across the outputs, so its draws look like fields.

    Args:
        x: inputs, as for `js.fit`.
        y: responses (n, k), or (n, ...) with any further axes. The outputs may have different units.
        mask: (n,), False in rows to leave out, whatever they hold.
        tol: as for `js.kriging.fit`.
        progress: show a progress bar, if the fit takes more than a few seconds.
        space: as for `js.fit`.
        dtype: `jnp.float32`, for devices without float64.

    Returns:
        A model for `js.predict`, whose results have the shape of y's rows. It has `.components`,
        `.importance` and `.status`.

    Examples:
        >>> model = js.fields.fit(x, np.sin(np.outer(y, np.linspace(1, 2, 50))))
        >>> curves = js.predict(model, x_new).mean
    """
    runs, schema = checks.field_runs(x, y, mask, dtype, space)
    return fit_runs(runs, schema, checks.number("tol", tol, schema.dtype, zero=True), progress)
