"""The classical correlation families, and a user's own."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr._jax.numerics import eps
from jaxsurr._jax.pytree import static
from jaxsurr.kernels import _pairwise as pairwise
from jaxsurr.kernels.base import Stationary, checked, per_input
from jaxsurr.kernels.parameters import FreeParameter, Parameter
from jaxsurr.space.box import Box

# Matérn ν = order + ½ is a polynomial in a = √(2ν)·distance, times e⁻ᵃ. Highest power first.
_MATERN = ((1.0,), (1.0, 1.0), (1 / 3, 1.0, 1.0), (1 / 15, 2 / 5, 1.0, 1.0))


def matern_profile(a: Array, order: int) -> Array:
    """The Matérn correlation of smoothness order + ½ at the scaled distance a."""
    polynomial: Any = 0.0
    for coefficient in _MATERN[order]:
        polynomial = polynomial * a + coefficient
    return polynomial * jnp.exp(-a)


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def matern_of_square(q: Array, order: int) -> Array:
    """`matern_profile` at a = √q."""
    return matern_profile(jnp.sqrt(q), order)


@matern_of_square.defjvp
def _matern_of_square_jvp(order: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # The slope in q = a² is the next rougher Matérn. No derivative passes through the square root
    # at zero, so every one that exists there is exact.
    (q,), (dq,) = primals, tangents
    value = matern_of_square(q, order)
    if order > 0:
        return value, matern_of_square(q, order - 1) / (2 - 4 * order) * dq
    # The cusp has no slope. A point can be a rounding error away from itself, so that counts as the cusp.
    apart = q > eps(q) ** 1.25
    return value, jnp.where(apart, -value / (2 * jnp.sqrt(jnp.where(apart, q, 1.0))), 0.0) * dq


class Radial(Stationary):
    """A function of the Euclidean length of h alone."""

    def profile(self, square: Array) -> Array:
        """The correlation at |h|², elementwise."""
        raise NotImplementedError

    def matrix(self, u: Array, v: Array | None) -> Array:
        return self.profile(pairwise.squared_distances(u, u if v is None else v))

    def factor(self, h: Array, *shape: Array) -> Array:
        return self.profile(h * h)


class Gaussian(Radial):
    name = "Gaussian"

    def profile(self, square: Array) -> Array:
        return jnp.exp(-square)


class RadialMatern(Radial):
    order: int = static()

    @property
    def name(self) -> str:
        return f"Matérn {2 * self.order + 1}/2"

    def profile(self, square: Array) -> Array:
        return matern_of_square((2 * self.order + 1) * square, self.order)


class MaternBlend(Radial):
    """A weighted sum of the Matérn correlations from 1/2 to 7/2, which learns how rough a response is."""

    roughness: Parameter  # (3,): the weights of 1/2, 3/2 and 5/2, relative to that of 7/2

    name = "Matérn of learned smoothness"

    @property
    def parameters(self) -> dict[str, Any]:
        return {"theta": self.theta} | {"roughness": self.roughness}

    def profile(self, square: Array) -> Array:
        rough = sum(self.roughness[order] * matern_of_square(7 * square, order) for order in range(3))
        return (rough + matern_of_square(7 * square, 3)) / (self.roughness.sum() + 1)

    def unknowns(self, box: Box, release: bool = False) -> Self:
        roughness = FreeParameter(
            jnp.array([1e-4, 1e-2, 1e-1], box.lower.dtype), (3,), "log", (-25.0, 15.0), prior_std=8.0
        )
        return super().unknowns(box, release).replace(roughness=roughness)


class ProductMatern(Stationary):
    order: int = static()

    @property
    def name(self) -> str:
        return f"product Matérn {2 * self.order + 1}/2"

    def factor(self, h: Array, *shape: Array) -> Array:
        return matern_profile((2 * self.order + 1) ** 0.5 * jnp.abs(h), self.order)


class Cubic(Stationary):
    name = "cubic spline"

    def factor(self, h: Array, *shape: Array) -> Array:
        t = jnp.abs(h)
        return jnp.where(t < 0.5, 1 - 6 * t**2 + 6 * t**3, 2 * jnp.maximum(1 - t, 0.0) ** 3)


class PowerExponential(Stationary):
    power: Any
    name = "power exponential"

    @property
    def parameters(self) -> dict[str, Any]:
        return {"theta": self.theta, "power": self.power}

    def factor(self, h: Array, *shape: Array) -> Array:
        (power,) = shape
        # At h = 0 only the power 2 has a second derivative, and h² supplies it.
        at_zero = jnp.where(power == 2, h * h, 0.0)
        log_h = jnp.log(jnp.where(h == 0, 1.0, jnp.abs(h)))
        return jnp.exp(-jnp.where(h == 0, at_zero, jnp.exp(power * log_h)))

    def unknowns(self, box: Box, release: bool = False) -> Self:
        unknown = FreeParameter(
            2.0, box.lower.shape, "logit", (-3.0, 20.0), start=3.0, prior_mean=3.0, prior_std=3.0
        )
        return (
            super()
            .unknowns(box, release)
            .replace(power=per_input("power", self.power, unknown, box, release))
        )


class Custom(Stationary):
    extra: dict[str, Any]
    function: Callable[..., Array] = static()

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "custom")

    @property
    def parameters(self) -> dict[str, Any]:
        return {"theta": self.theta, **self.extra}

    @property
    def shape(self) -> tuple[Array, ...]:
        return ()

    def correlate(self, h: Array, *shape: Array) -> Array:
        function = partial(self.function, **self.extra)
        at_zero = function(jnp.zeros(len(h), h.dtype))
        if jnp.shape(at_zero) != ():
            raise ValueError(f"a kernel's function must return one number; got shape {jnp.shape(at_zero)}")
        return jax.vmap(function, 1)(h) / at_zero

    def factor(self, h: Array, *shape: Array) -> Array:
        return self.correlate(h.reshape(1, -1)).reshape(h.shape)

    def matrix(self, u: Array, v: Array | None) -> Array:
        def correlate(h: Array) -> Array:
            # Coincident runs correlate fully whatever θ is. Saying so keeps the infinite slope of
            # a user's square root out of the gradient.
            same = jnp.all(h == 0, 0)
            return jnp.where(same, 1.0, self.correlate(jnp.where(same[None], 1.0, h)))

        return pairwise.matrix(correlate if v is None else self.correlate, (), u, v)

    def unknowns(self, box: Box, release: bool = False) -> Self:
        unknown = FreeParameter(1.0, (), "log", (-9.0, 9.0), prior_std=2.0)
        extra = {name: unknown if value is None or release else value for name, value in self.extra.items()}
        return super().unknowns(box, release).replace(extra=extra)


def gaussian(theta: ArrayLike | None = None, *, isotropic: bool = False) -> Gaussian:
    """The Gaussian correlation exp(−Σ (hⱼ/θⱼ)²), for responses that are smooth throughout.

    Args:
        theta: lengths in the units of x, one number or (d,). None estimates one per input.
        isotropic: estimate one length for all inputs instead.
    """
    return Gaussian(checked("theta", theta), isotropic)


def matern(
    nu: float = 2.5,
    theta: ArrayLike | None = None,
    form: Literal["radial", "product"] = "radial",
    *,
    isotropic: bool = False,
) -> Stationary:
    """The Matérn correlation in a = √(2ν)·|h/θ|; for ν = 5/2 it is (1 + a + a²/3)·e⁻ᵃ.

    Args:
        nu: the smoothness: 0.5, 1.5, 2.5 or 3.5.
        theta, isotropic: as for `gaussian`.
        form: "radial" takes the Euclidean length of h/θ; "product" multiplies one factor per input.
    """
    if nu not in (0.5, 1.5, 2.5, 3.5):
        raise ValueError(f"nu must be 0.5, 1.5, 2.5 or 3.5; got {nu}")
    if form not in ("radial", "product"):
        raise ValueError(f"form must be 'radial' or 'product'; got {form!r}")
    return (RadialMatern if form == "radial" else ProductMatern)(checked("theta", theta), isotropic, int(nu))


def power_exponential(
    theta: ArrayLike | None = None, power: ArrayLike | None = None, *, isotropic: bool = False
) -> PowerExponential:
    """The correlation exp(−Σ |hⱼ/θⱼ|^pⱼ).

    Args:
        theta, isotropic: as for `gaussian`.
        power: exponents in (0, 2], one number or (d,). None estimates one per input.
    """
    return PowerExponential(checked("theta", theta), isotropic, checked("power", power, upper=2))


def cubic(theta: ArrayLike | None = None, *, isotropic: bool = False) -> Cubic:
    """A product of cubic splines in t = |hⱼ|/θⱼ: 1 − 6t² + 6t³ up to ½, 2(1 − t)³ up to 1, then zero."""
    return Cubic(checked("theta", theta), isotropic)


def custom(
    function: Callable[..., Array], theta: ArrayLike | None = None, *, isotropic: bool = False, **extra: Any
) -> Custom:
    """A kernel of your own.

    Args:
        function: a positive definite JAX function `(h, **extra)` of the scaled difference
            h = (a − b)/θ, shape (d,). It is divided by its value at zero. Define it once: each new
            function object compiles again.
        theta, isotropic: as for `gaussian`.
        extra: further parameters of `function`. One that is None is estimated, as a positive number.
    """
    held = {name: None if value is None else jnp.asarray(value) * 1.0 for name, value in extra.items()}
    return Custom(checked("theta", theta), isotropic, held, function)
