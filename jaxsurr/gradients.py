"""Gradient-enhanced kriging: exact conditioning on responses and derivatives (Morris and others, 1993).

An observation is a row (x, v) of 2d numbers: the response at x if v is zero, else its derivative along v.
Kernels and bases extend to such rows by automatic differentiation, and the rest is ordinary kriging.
"""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import bases, gls, kernels
from jaxsurr._gp.estimation import FitOptions, fit_posterior, nan_if_failed
from jaxsurr._gp.losses import Estimator
from jaxsurr._gp.problem import ScaledProblem, standardise
from jaxsurr._jax.compile import jit
from jaxsurr._jax.numerics import eps
from jaxsurr._jax.pytree import in_type, is_concrete, namespace
from jaxsurr._model.base import Folds
from jaxsurr._model.boundary import raise_or_attach_schema, working
from jaxsurr._model.cleaning import clean_runs
from jaxsurr._model.dataset import Runs
from jaxsurr._model.padding import padded
from jaxsurr._model.schema import Schema
from jaxsurr._model.status import Code, Status
from jaxsurr.bases.base import Basis, BasisLike, as_basis
from jaxsurr.kernels import _pairwise as pairwise
from jaxsurr.kernels.base import Kernel
from jaxsurr.kernels.parameters import ParameterVector
from jaxsurr.kriging.model import UniversalKriging
from jaxsurr.kriging.multioutput import SharedPosterior
from jaxsurr.space.box import Box
from jaxsurr.space.space import Space

__all__ = ["fit"]

_FLEXIBLE = kernels.warped(kernels.weighted_product(kernels.matern(2.5)))
_CONSTANT = bases.monomial(0)


def _observe(function: Callable[[Array], Array], rows: Array) -> Array:
    """What each of `rows` (m, 2d) observes of a function that maps points (m, d), one by one, to (m, ...)."""
    x, direction = jnp.split(rows, 2, 1)
    value, derivative = jax.jvp(function, (x,), (direction,))
    return jnp.where((direction == 0).all(1, keepdims=True), value, derivative)


def _inputs_of(box: Box) -> Box:
    return jax.tree.map(lambda limits: limits[: len(limits) // 2], box)


class ObservedKernel(Kernel):
    base: Kernel

    def __call__(self, a: Array, b: Array | None = None) -> Array:
        if b is not None:
            return _observe(lambda x: _observe(lambda z: self.base(x, z).T, b).T, a)
        # A derivative's variance can be far above one, so it needs a jitter of its own size.
        jitter = gls.jitter(jnp.asarray(len(a), a.dtype))
        return self._among(a) * (1 + jitter * jnp.eye(len(a), dtype=a.dtype))

    def _among(self, rows: Array) -> Array:
        return self(rows, rows)

    @property
    def is_correlation(self) -> bool:
        return self.base.is_correlation

    def diagonal(self, x: Array) -> Array:
        """That of the response at each row's point."""
        return self.base.diagonal(jnp.split(x, 2, 1)[0])

    def with_candidates(self, x: Array, y: Array, mask: Array) -> Self:
        points, direction = jnp.split(x, 2, 1)
        return self.replace(base=self.base.with_candidates(points, y, mask * (direction == 0).all(1)))

    def unknowns(self, box: Box, release: bool = False) -> Self:
        return self.replace(base=self.base.unknowns(_inputs_of(box), release))


class _ByPairsOfRuns(ObservedKernel):
    """The same kernel for a search, whose rows are the runs and then their derivatives along the inputs.

    A derivative of a product over the inputs changes one factor. So the factors are differentiated once for
    each pair of runs, which takes n²d steps where the pairs of rows would take n²d³.
    """

    entries: Array  # each derivative's place in the flattened table (n, d), in floating point

    def _among(self, rows: Array) -> Array:
        x, directions = jnp.split(rows, 2, 1)
        count, d = len(rows) - len(self.entries), x.shape[1]
        sites = x[:count]
        # Where few runs have gradients, the factors would take more memory than the matrix.
        if d * count**2 > len(rows) ** 2 or self.base.input_factors(sites, sites) is None:
            return super()._among(rows)

        def with_slopes(function: Callable[[Array], Any]) -> Any:
            return jax.jvp(function, (sites,), (jnp.ones_like(sites),))

        (factors, slopes), (_, mixed) = with_slopes(
            lambda b: with_slopes(lambda a: self.base.input_factors(a, b))
        )
        owners, axes = jnp.divmod(self.entries.astype(int), d)
        owners, axes = jnp.r_[np.arange(count), owners], jnp.r_[np.full(count, d), axes]
        steps = directions.sum(1).at[:count].set(1)

        def by_rows(derivatives: Array) -> Array:
            """What each row's derivative multiplies the product by, against the run of each column."""
            ratios = jnp.pad(
                derivatives / pairwise.divisors(factors), ((0, 1), (0, 0), (0, 0)), constant_values=1
            )
            return ratios[axes, owners].T[owners]

        once, twice = by_rows(slopes), by_rows(mixed)
        ratios = jnp.where(axes[:, None] == axes[None], twice, once * once.T)
        return pairwise.product(factors)[owners].T[owners] * ratios * jnp.outer(steps, steps)


class ObservedBasis(Basis):
    base: Basis

    def __call__(self, x: Array) -> Array:
        return _observe(self.base, x)

    def over(self, box: Box) -> Self:
        return self.replace(base=self.base.over(_inputs_of(box)))

    def conditioned(self, box: Box) -> tuple[Basis, Array | None]:
        basis, back = self.base.conditioned(_inputs_of(box))
        return ObservedBasis(basis), back


class GradientEnhanced(UniversalKriging):
    """A kriging model of responses and gradients. Its posterior has the runs first, then the derivatives."""

    owners: Array  # the run of each derivative, in floating point so that the model passes through `grad`

    title = "Gradient-enhanced kriging"

    @property
    def kernel(self) -> Any:
        return super().kernel.base

    @property
    def trend(self) -> Basis:
        return super().trend.base  # type: ignore[attr-defined]

    def _kernel_inputs(self, x: Array) -> Array:
        return jnp.concatenate([x, jnp.zeros_like(x)], 1)

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        rows = len(self.runs.x)
        labels = folds.labels if folds else jnp.arange(rows)
        together = Folds(jnp.concatenate([labels, labels[self.owners.astype(int)]]), rows, len(self.owners))
        mean, variance = super().held_out(together, noisy)
        return mean[:rows], variance[:rows]


def _too_rough(options: FitOptions, problem: ScaledProblem) -> Array:
    """Whether the kernel's curvature at zero, by autodiff, is not the limit of its differences."""
    kernel = ParameterVector(options.kernel.unknowns(problem.box)).at_start(problem.scale.dtype)
    box, base = _inputs_of(problem.box), kernel.base
    x, lengths = problem.runs.x[:1, : len(box.lower)], base.lengths(box)
    steps = jnp.diag(jnp.where(jnp.isfinite(lengths), lengths, 0.0)) * eps(x) ** 0.25
    slopes = jnp.concatenate([jnp.broadcast_to(x, steps.shape), steps], 1)
    curvature = jnp.diag(kernel(slopes, slopes))
    differences = base.diagonal(x + steps) + base.diagonal(x) - 2 * base(x + steps, x)[:, 0]
    return ~jnp.all(jnp.abs(differences - curvature) <= 0.1 * curvature + 16 * eps(x) * base.diagonal(x))


@jit()
def _fit(given: Runs, entries: Array, slopes: Runs, options: FitOptions, basis: Basis) -> GradientEnhanced:
    """`slopes` holds the derivatives whose places in the flattened table (n, d) are `entries`."""
    options, basis = in_type((options, basis), given.y)
    runs, status, _ = clean_runs(given.column(0), Status.clean(given.y.dtype), not options.noise.estimated)
    owner, axis = jnp.divmod(entries, given.x.shape[1])
    # Derivatives are taken per box width, which gives them the units of y.
    width = jax.lax.stop_gradient(Box.around(runs.x).width)
    slopes, sound = Runs(
        jnp.concatenate([runs.x[owner], jnp.diag(width)[axis]], 1),
        slopes.y * width[axis],
        slopes.noise * width[axis] ** 2,
        slopes.mask * runs.mask[owner],
    ).cleaned()
    slopes = jax.tree.map(jnp.nan_to_num, slopes)  # if none is in use, there was no sound one to copy
    runs = runs.replace(x=jnp.pad(runs.x, ((0, 0), (0, given.x.shape[1]))))
    problem = standardise(
        jax.tree.map(lambda *rows: jnp.concatenate(rows), runs, slopes), ObservedBasis(basis)
    )
    problem = problem.replace(
        nugget_weights=jnp.concatenate([jnp.ones_like(runs.y), jnp.zeros_like(slopes.y)])
    )

    options = options.replace(kernel=_ByPairsOfRuns(options.kernel, entries.astype(width.dtype)))
    status = status.flag(~sound, Code.BAD_VALUES).flag(_too_rough(options, problem), Code.TOO_ROUGH)
    posterior, status = nan_if_failed(*fit_posterior(problem, options, status))
    searched: Any = posterior.covariance.kernel
    covariance = posterior.covariance.replace(kernel=ObservedKernel(searched.base))
    shared = SharedPosterior.of(posterior.replace(covariance=covariance))
    return GradientEnhanced(
        Schema.blank(given), status, given, shared, options.objective, False, owner.astype(width.dtype)
    )


def _along_features(
    gradients: ArrayLike, noise: ArrayLike, mask: ArrayLike | None, runs: Runs, schema: Schema
) -> Runs:
    """A user's gradients, as a column of the derivatives along every feature at every run."""
    if schema.space is None:
        return checks.derivatives(gradients, noise, mask, runs, schema)
    inputs, owners = schema.space.inputs, schema.space.encoding.owners
    names = tuple(name for name, each in inputs.items() if each.continuous)
    columns = np.searchsorted(owners, [schema.labels.index(name) for name in names])
    x, xp = runs.x[:, columns], namespace(runs, gradients, noise, mask)
    given = checks.derivatives(gradients, noise, mask, runs.replace(x=x), schema._replace(names=names))
    # The derivative along log x is x times that along x.
    stretch = xp.exp(xp.where(np.array([[inputs[name].logarithmic for name in names]]), x, 0)).ravel()
    source = np.full(runs.x.shape, x.size)
    source[:, columns] = np.arange(x.size).reshape(x.shape)
    parts = given.y * stretch, given.noise * stretch**2, given.mask
    y, noise, mask = (namespace(part).pad(part, (0, 1))[source.ravel()] for part in parts)
    return Runs(y[:, None][:, :0], y, noise, mask)


def fit(
    x: ArrayLike,
    y: ArrayLike,
    gradients: ArrayLike,
    kernel: Kernel = _FLEXIBLE,
    trend: BasisLike | None = _CONSTANT,
    objective: Estimator = "posterior",
    noise: ArrayLike | None = 0.0,
    sigma2: ArrayLike | None = None,
    tol: float | None = None,
    *,
    gradient_noise: ArrayLike = 0.0,
    gradient_mask: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    space: Space | None = None,
    dtype: DTypeLike | None = None,
) -> GradientEnhanced:
    """Fit a kriging model to responses and their gradients, as from an adjoint solver or `jax.grad`.

    Args:
        gradients: ∂y/∂x (n, d) at each run. A DataFrame's columns are matched to those of x by name.
            With a space, it has only the inputs that are continuous.
        kernel: one with a second derivative at zero, which Matérn 1/2 and powers below 2 lack. The
            default finds additive structure and logarithmic scales.
        gradient_noise: the variance of the error in the gradients: one number, (n,) or (n, d).
        gradient_mask: (n,) or (n, d), False where there is no gradient, whatever `gradients` holds.

    The other arguments and the result are those of `js.kriging.fit`. The limit on rows counts the runs and
    each derivative. `js.loo` leaves a run out with its gradient.

    Examples:
        >>> gradients = np.c_[5 * np.cos(5 * x[:, 0]), 2 * x[:, 1]]
        >>> model = js.gradients.fit(x, y, gradients, js.kernels.matern(2.5))
    """
    checks.same_row_order(x, gradients=gradients, gradient_noise=gradient_noise, gradient_mask=gradient_mask)
    runs, schema = checks.training(x, y, noise, mask, dtype, space=space)
    slopes = _along_features(gradients, gradient_noise, gradient_mask, runs, schema)
    entries = np.flatnonzero(slopes.mask) if is_concrete(slopes.mask) else np.arange(len(slopes.mask))
    checks.check_exact_size(schema.rows + len(entries))
    if not len(entries):
        raise ValueError("gradient_mask leaves no gradients; use js.kriging.fit")
    treatment = schema.noise._replace(known=schema.noise.known or not checks.is_zero(gradient_noise))
    options = FitOptions.of(schema._replace(noise=treatment), kernel, objective, sigma2, tol)
    chosen = padded((entries, jax.tree.map(lambda leaf: leaf[entries], slopes)))
    with working(f"Fitting {schema.rows:,} runs with gradients", schema.rows + len(entries)):
        return raise_or_attach_schema(_fit(padded(runs), *chosen, options, as_basis(trend)), schema)
