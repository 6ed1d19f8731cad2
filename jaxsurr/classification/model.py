"""The classifier, and its fit."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import gls, kernels
from jaxsurr._gp.estimation import OptimiserOptions, estimate
from jaxsurr._gp.starts import best_candidates, with_candidates
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import at_least, eps
from jaxsurr._jax.pointwise import over_points
from jaxsurr._jax.pytree import PyTree, Record, in_type, label, static
from jaxsurr._model import text
from jaxsurr._model.base import Fitted
from jaxsurr._model.boundary import as_single, fitting, raise_or_attach_schema
from jaxsurr._model.dataset import Runs
from jaxsurr._model.padding import padded
from jaxsurr._model.prediction import Prediction, as_result
from jaxsurr._model.schema import Schema
from jaxsurr._model.status import Code, Status
from jaxsurr.classification import calibration, laplace
from jaxsurr.kernels.base import Kernel, as_kernel, has_lengths_by_input, starting_variance
from jaxsurr.kernels.parameters import FreeParameter, Parameter, ParameterVector
from jaxsurr.space.box import Box
from jaxsurr.space.space import Space

_MATERN = kernels.matern(2.5)
_LENGTHS_APART = 0.5  # the prior standard deviation of each log length about their mean


class LatentCovariance(Record):
    """The covariance σ²·kernel that all the latent processes share."""

    kernel: Kernel
    sigma2: Parameter

    def __call__(self, a: Array, b: Array | None = None) -> Array:
        return self.sigma2 * self.kernel(a, b)


class Classifier(Fitted):
    """A fitted classifier. Print it for a summary.

    Examples:
        >>> classes = js.classification.fit(x, y > 0.5).classes
    """

    runs: Runs  # y holds each run's place in `classes`
    covariance: LatentCovariance
    systems: gls.System  # stacked: one for two classes, else one for each class against the rest
    roots: Array  # √W at the runs, for each system
    log_evidence: Array  # the approximate log marginal likelihood
    sharpness: Array | None  # the power of the probabilities, before they are scaled to add up to one
    labels: tuple[Any, ...] = label()
    link: laplace.Link = static()
    ignores_constant_inputs: bool = static()

    @property
    def classes(self) -> np.ndarray:
        """The labels, in the order of the columns of `predict_proba`."""
        return np.array(self.labels, object if len(set(map(type, self.labels))) > 1 else None)

    @property
    def kernel(self) -> Any:
        """The kernel with all its parameters set."""
        return self.covariance.kernel

    @property
    def sigma2(self) -> Array:
        """The variance of a latent process."""
        return self.covariance.sigma2

    @property
    def extent(self) -> Box:
        """The smallest box that holds the runs in use."""
        return Box.around(self.runs.x)

    def summary(self) -> str:
        counts = np.bincount(np.asarray(self.runs.y, int)[:, 0], np.asarray(self.runs.mask), len(self.labels))
        fields = {
            "classes": ", ".join(
                f"{name} ({count:.0f})" for name, count in zip(self.labels, counts, strict=True)
            ),
            "kernel": f"{self.kernel.name}, sigma2 {self.sigma2:.4g}, {self.link} link",
            "log evidence": f"{self.log_evidence:.6g}, {self.status.message}",
        }
        shared, table = text.kernel_parameters(self.kernel.parameters, self.schema, self.extent.varies)
        return "\n".join(
            [text.heading("Classifier", self.schema, counts.sum()), *text.fields(fields | shared), *table]
        )


def _log_evidence(link: laplace.Link, covariance: LatentCovariance, x: Array, signs: Array) -> Array:
    matrix = covariance(x)
    return jax.vmap(partial(laplace.log_evidence, link, matrix))(
        signs, laplace.modes(link, matrix, signs)
    ).sum()


def _objective(
    link: laplace.Link, t: Array, data: tuple[tuple[Array, Array, Array], ParameterVector]
) -> Array:
    (x, signs, varies), vector = data
    varies = varies > 0
    log_prior, is_length = vector.log_prior(t), vector.entries("theta")
    if has_lengths_by_input(vector.tree.kernel, len(varies)) and len(varies) > 1:
        # Labels say little about each length, so the lengths are drawn towards their common value.
        lengths = t[is_length]
        common = jnp.mean(lengths, where=varies)
        log_prior = vector.log_prior(jnp.where(is_length, 0.0, t)) - common**2 / 8
        log_prior -= jnp.sum(jnp.where(varies, lengths - common, lengths) ** 2) / (2 * _LENGTHS_APART**2)
    return -_log_evidence(link, vector.fill(t), x, signs) - log_prior


@jit("count", "link")
def _fit(
    given: Runs, covariance: LatentCovariance, optimiser: OptimiserOptions, count: int, link: laplace.Link
) -> Classifier:
    covariance, (runs, sound) = in_type(covariance, given.y), given.column(0).cleaned()
    rows, box = runs.mask.sum(), Box.around(runs.x)
    status = Status.clean(rows.dtype).flag(~sound, Code.BAD_VALUES).flag(rows < 2, Code.TOO_FEW_RUNS, rows)
    chosen = np.arange(1 if count == 2 else 0, count, dtype=rows.dtype)
    signs = lax.stop_gradient(jnp.where(runs.y[None] == chosen[:, None], runs.mask[None], -runs.mask[None]))

    # On separable data the evidence hardly limits σ², so its prior must.
    kernel = with_candidates(covariance.kernel.unknowns(box), runs.x, signs.T, runs.mask)
    unit = 1 / starting_variance(kernel, box)
    sigma2 = FreeParameter(unit, (), "log", (-7.0, 12.0), start=2.0, prior_mean=2.0, prior_std=2.0)
    free = LatentCovariance(kernel, sigma2 if covariance.sigma2 is None else covariance.sigma2)
    objective, data = partial(_objective, link), (runs.x, signs, box.varies.astype(rows.dtype))
    vector, start = ParameterVector(free), None
    if vector.has_candidates.any():
        start = best_candidates(objective, data, vector, jnp.asarray(vector.setting("start"), rows.dtype))
    found, status = estimate(objective, data, free, optimiser, rows, status, start)
    matrix = found(runs.x)

    def condition(each: tuple[Array, Array]) -> tuple[gls.System, Array, Array]:
        sign, latent = each
        system, root = laplace.approximate(link, matrix, sign, latent)
        return system, root * runs.mask, laplace.log_evidence(link, matrix, sign, latent)

    modes, sharpness = laplace.modes(link, matrix, signs), None
    systems, roots, evidence = lax.map(condition, (signs, modes))
    if covariance.sigma2 is None:  # a given σ² asks for the textbook probabilities
        mean, variance = lax.map(lambda each: laplace.held_out(link, matrix, *each), (signs, modes))
        sharpness = calibration.sharpness(calibration.log_odds(link, mean.T, variance.T), runs)
    status = status.flag(~jnp.isfinite(evidence.sum()), Code.NOT_POSITIVE_DEFINITE)
    return Classifier(
        Schema.blank(runs),
        status,
        runs.replace(y=runs.y[:, None], noise=runs.noise[:, None]),
        found,
        systems,
        status.or_nan(roots),
        status.or_nan(evidence.sum()),
        sharpness,
        (),
        link,
        covariance.kernel.estimates_lengths,
    )


def fit(
    x: ArrayLike,
    labels: ArrayLike,
    kernel: Kernel = _MATERN,
    link: laplace.Link = "logistic",
    sigma2: ArrayLike | None = None,
    tol: float | None = None,
    *,
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    space: Space | None = None,
    dtype: DTypeLike | None = None,
) -> Classifier:
    """Fit a classifier by Laplace's approximation. A parameter that is given is held.

    The others maximise the approximate marginal likelihood, under a weak prior. With more than two
    classes, each is set against the rest, with one covariance for all.

    Args:
        x: inputs (n, d) or (n,), as an array, a list or a DataFrame.
        labels: (n,) numbers, strings or booleans.
        link: "logistic" or "probit".
        sigma2: the variance of the latent process.
        classes: the possible labels, in the order that you want; by default those seen, sorted. It is
            needed if the labels are traced by `jit` or `vmap`.
        tol, mask, space, dtype: as for `js.kriging.fit`.

    Returns:
        A model for `predict_proba`, with `.classes`, `.kernel`, `.sigma2`, `.log_evidence` and `.status`.

    Examples:
        >>> model = js.classification.fit(x, y > 0.5)
    """
    if link not in ("logistic", "probit"):
        raise ValueError(f"link must be 'logistic' or 'probit'; got {link!r}")
    checks.same_row_order(x, labels=labels)
    places, classes = checks.labels(labels, classes, mask)
    runs, schema = checks.training(x, places, None, mask, dtype, space=space)
    covariance = LatentCovariance(
        as_kernel(kernel, schema.feature_names), checks.number("sigma2", sigma2, schema.dtype)
    )
    with fitting(schema):
        model = _fit(padded(runs), covariance, OptimiserOptions.of(schema.dtype, tol), len(classes), link)
        return raise_or_attach_schema(model.replace(labels=classes), schema)


def _latent(model: Classifier, x: Array) -> tuple[Array, Array]:
    """Means and variances (m, processes)."""
    x = model.extent.hold_constants(x) if model.ignores_constant_inputs else x
    covariance, prior = model.covariance(x, model.runs.x), model.sigma2 * model.kernel.diagonal(x)

    def moments(each: tuple[gls.System, Array]) -> tuple[Array, Array]:
        system, r = each[0], covariance * each[1][None]
        variance = system.errors(r, r[:, :0]).mse(prior)
        return system.mean(r, r[:, :0]), at_least(variance, eps(x) * model.sigma2)

    mean, variance = lax.map(moments, (model.systems, model.roots))
    return mean.T, variance.T


def _probabilities(model: Classifier, x: Array) -> Array:
    logits = calibration.log_odds(model.link, *_latent(model, x))
    return jax.nn.softmax(logits if model.sharpness is None else model.sharpness * logits)


def _apply(function: Callable[[Classifier, Array], PyTree], model: Classifier, x_new: ArrayLike) -> PyTree:
    x, single = checks.points(x_new, _checked(model).schema)
    values = over_points(function, model, model.schema.features(x), len(model.runs.x))
    return as_result(values, model.schema._replace(output_axis=True), single)


def _checked(model: object) -> Classifier:
    if not isinstance(model, Classifier):
        raise TypeError(
            f"expected a model from js.classification.fit; got a {type(model).__name__}. "
            "For a regression model, use js.predict."
        )
    return as_single(model)


def predict_proba(model: Classifier, x_new: ArrayLike) -> Array:
    """The probability (m, classes) of each of `model.classes`, at points given as for `js.predict`.

    Examples:
        >>> model = js.classification.fit(x, y > 0.5)
        >>> probabilities = js.classification.predict_proba(model, x_new)
    """
    return _apply(_probabilities, model, x_new)


def predict(model: Classifier, x_new: ArrayLike) -> np.ndarray:
    """The most probable label (m,) at each point.

    Examples:
        >>> model = js.classification.fit(x, y > 0.5)
        >>> labels = js.classification.predict(model, x_new)
    """
    likeliest = np.asarray(predict_proba(model, x_new)).argmax(-1)
    return model.classes[likeliest]


def latent(model: Classifier, x_new: ArrayLike) -> Prediction:
    """The latent processes: (m, 1) for the second of two classes, else (m, classes).

    Examples:
        >>> model = js.classification.fit(x, y > 0.5)
        >>> mean = js.classification.latent(model, x_new).mean
    """
    return Prediction(*_apply(_latent, model, x_new))
