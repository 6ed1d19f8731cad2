"""Gradient-enhanced kriging: exact conditioning on responses and their derivatives.

An observation is a row (x, v) of 2d numbers: the response at x if v is zero, else its derivative along v.
Kernels and bases extend to such rows by automatic differentiation, and the rest is ordinary kriging.
"""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurr import bases, gls, inputs, kernels
from jaxsurr.bases.base import Basis, as_basis
from jaxsurr.box import Box
from jaxsurr.compiling import jit
from jaxsurr.estimation import Method, condition, sealed
from jaxsurr.estimators import Estimator
from jaxsurr.kernels.base import Kernel
from jaxsurr.kriging import Kriging
from jaxsurr.model import Folds, Model, anonymous, finish
from jaxsurr.numerics import eps, in_type, is_concrete
from jaxsurr.parameters import Search
from jaxsurr.problem import Problem, pose
from jaxsurr.runs import Runs
from jaxsurr.screening import noise_form, screen
from jaxsurr.status import Code, Status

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
        other = a if b is None else b
        matrix = _observe(lambda x: _observe(lambda z: self.base(x, z).T, other).T, a)
        if b is not None:
            return matrix
        # A derivative's variance can be far above one, so it needs a jitter of its own size.
        return matrix * (1 + gls.jitter(jnp.asarray(len(a), a.dtype)) * jnp.eye(len(a), dtype=a.dtype))

    def unknowns(self, box: Box, release: bool = False) -> Self:
        return self.replace(base=self.base.unknowns(_inputs_of(box), release))


class ObservedBasis(Basis):
    base: Basis

    def __call__(self, x: Array) -> Array:
        return _observe(self.base, x)

    def over(self, box: Box) -> Self:
        return self.replace(base=self.base.over(_inputs_of(box)))

    def conditioned(self, box: Box) -> tuple[Basis, Array | None]:
        twin, back = self.base.conditioned(_inputs_of(box))
        return ObservedBasis(twin), back


class Enhanced(Kriging):
    """A kriging model of responses and gradients. Its process has the runs first, then the derivatives."""

    owners: Array  # the run of each derivative, in floating point so that the model passes through `grad`

    title = "Gradient-enhanced kriging"
    extended = Model.extended  # type: ignore[assignment]

    @property
    def kernel(self) -> Any:
        return super().kernel.base

    @property
    def trend(self) -> Basis:
        return super().trend.base  # type: ignore[attr-defined]

    def _seen(self, x: Array) -> Array:
        return jnp.concatenate([x, jnp.zeros_like(x)], 1)

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        rows = len(self.given.x)
        labels = folds.labels if folds else jnp.arange(rows)
        together = Folds(jnp.concatenate([labels, labels[self.owners.astype(int)]]), rows, len(self.owners))
        mean, variance = super().held_out(together, noisy)
        return mean[:rows], variance[:rows]


def _too_rough(method: Method, problem: Problem) -> Array:
    """Whether the kernel's curvature at zero, by autodiff, is not the limit of its differences."""
    search = Search(method.kernel.unknowns(problem.box))
    kernel = search.fill(search.vector("start").astype(problem.scale.dtype)) if search.names else search.tree
    x = problem.runs.x[:1, : len(problem.box.lower) // 2]
    steps = jnp.diag(jnp.broadcast_to(kernel.base.theta, x.shape[1:])) * eps(x) ** 0.25
    slopes = jnp.concatenate([jnp.broadcast_to(x, steps.shape), steps], 1)
    curvature = jnp.diag(kernel(slopes, slopes))
    return ~jnp.all(jnp.abs(2 * (1 - kernel.base(x + steps, x)[:, 0]) - curvature) < 0.1 * curvature)


@jit("layout")
def _fit(
    given: Runs, entries: Array, slopes: Runs, method: Method, basis: Basis, layout: inputs.Layout
) -> Enhanced:
    """`slopes` holds the derivatives whose places in the flattened table (n, d) are `entries`."""
    method, basis = in_type((method, basis), given.y)
    runs, status, _ = screen(given, Status.clean(given.y.dtype), method.noise_form != "estimated")
    owner, axis = jnp.divmod(entries, layout.inputs)
    # Derivatives are taken per box width, which gives them the units of y.
    width = jax.lax.stop_gradient(Box.around(runs.x).width)
    slopes, sound = Runs(
        jnp.concatenate([runs.x[owner], jnp.diag(width)[axis]], 1),
        slopes.y * width[axis],
        slopes.noise * width[axis] ** 2,
        slopes.mask * runs.mask[owner],
    ).cleaned()
    slopes = jax.tree.map(jnp.nan_to_num, slopes)  # if none is in use, there was no sound one to copy
    runs = runs.replace(x=jnp.pad(runs.x, ((0, 0), (0, layout.inputs))))
    problem = pose(jax.tree.map(lambda *rows: jnp.concatenate(rows), runs, slopes), ObservedBasis(basis))
    problem = problem.replace(scatter=jnp.concatenate([jnp.ones_like(runs.y), jnp.zeros_like(slopes.y)]))

    method = method.replace(kernel=ObservedKernel(method.kernel))
    status = status.flag(~sound, Code.BAD_VALUES).flag(_too_rough(method, problem), Code.TOO_ROUGH)
    process, status = sealed(*condition(problem, method, status))
    return Enhanced(
        layout,
        status,
        process,
        given,
        method.objective,
        method.noise_form,
        pins=False,
        owners=owner.astype(width.dtype),
    )


def fit(
    x: Any,
    y: Any,
    gradients: Any,
    kernel: Kernel = _FLEXIBLE,
    trend: Basis | Callable[[Array], Any] | None = _CONSTANT,
    objective: Estimator = "posterior",
    noise: Any = 0.0,
    sigma2: Any = None,
    tol: float | None = None,
    *,
    gradient_noise: Any = 0.0,
    gradient_mask: Any = None,
    mask: Any = None,
    dtype: Any = None,
) -> Enhanced:
    """Fit a kriging model to responses and their gradients, as from an adjoint solver or `jax.grad`.

    Args:
        gradients: ∂y/∂x (n, d) at each run. A DataFrame's columns are matched to those of x by name.
        kernel: one with a second derivative at zero, which Matérn 1/2 and powers below 2 lack. The
            default finds additive structure and logarithmic scales; a plain Matérn is several times faster.
        gradient_noise: the variance of the error in the gradients: one number, (n,) or (n, d).
        gradient_mask: (n,) or (n, d), False where there is no gradient, whatever `gradients` holds.

    The other arguments and the result are those of `js.kriging.fit`. The limit on rows counts the runs and
    each derivative. `js.loo` leaves a run out with its gradient.
    """
    runs, layout = inputs.training(x, y, noise, mask, dtype)
    slopes = inputs.derivatives(gradients, gradient_noise, gradient_mask, runs, layout)
    entries = np.flatnonzero(slopes.mask) if is_concrete(slopes.mask) else np.arange(len(slopes.mask))
    inputs.check_exact_size(layout.rows + len(entries))
    if not len(entries):
        raise ValueError("gradient_mask leaves no gradients; use js.kriging.fit")
    form = noise_form(noise)
    method = Method.of(layout.dtype, kernel, form, objective, sigma2, tol)
    method = method.replace(known_noise=method.known_noise or not inputs.is_zero(gradient_noise))
    chosen = inputs.padded((entries, jax.tree.map(lambda leaf: leaf[entries], slopes)))
    model = _fit(inputs.padded(runs), *chosen, method, as_basis(trend), anonymous(layout))
    return finish(model, layout)
