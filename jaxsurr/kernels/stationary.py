"""Correlations that depend on (a − b)/θ alone: the classical families, and a user's own."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr._jax.pytree import static
from jaxsurr.kernels import _pairwise as pairwise
from jaxsurr.kernels.base import Kernel, compiled
from jaxsurr.kernels.parameters import (
    FreeParameter,
    Parameter,
    by_input,
    checked,
    default_free,
    free_lengths,
    given_or_free,
    own_parameters,
)
from jaxsurr.space.box import Box


def scaled(theta: Array, a: Array, b: Array | None) -> tuple[Array, Array | None]:
    """Points a and b in units of the lengths θ."""
    # Measuring from a data point keeps the digits of inputs that lie far from zero.
    origin, theta = (a if b is None else b)[:1], by_input("theta", theta, a.shape[1])
    return (a - origin) / theta, None if b is None else (b - origin) / theta


class Stationary(Kernel):
    """A correlation in h = (a − b)/θ. By default, the product over the inputs of `factor`."""

    theta: Parameter
    isotropic: bool = static()

    is_correlation = True

    @abstractmethod
    def factor(self, h: Array, *shape: Array) -> Array:
        """The correlation along one input, elementwise, given the kernel's `shape` parameters."""

    @property
    def shape(self) -> tuple[Array, ...]:
        """The parameters other than θ that may have a value for each input."""
        return ()

    def prepared(self) -> Self:
        """This kernel with the work done that no point affects, before a loop over the points."""
        return self

    def correlate(self, h: Array, *shape: Array) -> Array:
        """Correlations (m, n) at the scaled differences h (d, m, n)."""
        return pairwise.product(self.factor(h, *shape))

    def matrix(self, u: Array, v: Array | None) -> Array:
        """The kernel on points that are already divided by θ."""
        return pairwise.matrix(self.correlate, self.shape, u, v)

    @compiled
    def __call__(self, a: Array, b: Array | None = None) -> Array:
        return self.prepared().matrix(*scaled(self.theta, a, b))

    def unknowns(self, box: Box, release: bool = False) -> Self:
        return self.replace(
            theta=given_or_free("theta", self.theta, free_lengths(box, self.isotropic), box, release)
        )


class Radial(Stationary):
    """A function of the Euclidean length of h alone."""

    @abstractmethod
    def profile(self, square: Array) -> Array:
        """The correlation at |h|², elementwise."""

    def matrix(self, u: Array, v: Array | None) -> Array:
        return self.profile(pairwise.squared_distances(u, u if v is None else v))

    def factor(self, h: Array, *shape: Array) -> Array:
        return self.profile(h * h)


class Gaussian(Radial):
    name = "Gaussian"

    def profile(self, square: Array) -> Array:
        return jnp.exp(-square)


class RationalQuadratic(Radial):
    alpha: Parameter

    name = "rational quadratic"

    def profile(self, square: Array) -> Array:
        return jnp.exp(-self.alpha * jnp.log1p(square / (2 * self.alpha)))

    def unknowns(self, box: Box, release: bool = False) -> Self:
        return super().unknowns(box, release).replace(**default_free({"alpha": self.alpha}, box, release))


class Cubic(Stationary):
    name = "cubic spline"

    def factor(self, h: Array, *shape: Array) -> Array:
        t = jnp.abs(h)
        return jnp.where(t < 0.5, 1 - 6 * t**2 + 6 * t**3, 2 * jnp.maximum(1 - t, 0.0) ** 3)


class PowerExponential(Stationary):
    power: Parameter
    name = "power exponential"

    @property
    def shape(self) -> tuple[Array, ...]:
        return (self.power,)

    def factor(self, h: Array, *shape: Array) -> Array:
        (power,) = shape
        # At h = 0 only the power 2 has a second derivative, and h² supplies it.
        at_zero = jnp.where(power == 2, h * h, 0.0)
        log_h = jnp.log(jnp.where(h == 0, 1.0, jnp.abs(h)))
        return jnp.exp(-jnp.where(h == 0, at_zero, jnp.exp(power * log_h)))

    def unknowns(self, box: Box, release: bool = False) -> Self:
        free = FreeParameter(
            2.0, box.lower.shape, "logit", (-3.0, 20.0), start=3.0, prior_mean=3.0, prior_std=3.0
        )
        return (
            super()
            .unknowns(box, release)
            .replace(power=given_or_free("power", self.power, free, box, release))
        )


class Custom(Stationary):
    extra: dict[str, Parameter]
    function: Callable[..., Array] = static()

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "custom")

    @property
    def parameters(self) -> dict[str, Any]:
        return {"theta": self.theta, **self.extra}

    def correlate(self, h: Array, *shape: Array) -> Array:
        function = partial(self.function, **self.extra)
        at_zero = function(jnp.zeros(len(h), h.dtype))
        if jnp.shape(at_zero) != ():
            raise ValueError(f"a kernel's function must return one number; got shape {jnp.shape(at_zero)}")
        return jax.vmap(function, 1)(h.reshape(len(h), -1)).reshape(h.shape[1:]) / at_zero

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
        return super().unknowns(box, release).replace(extra=default_free(self.extra, box, release))


def gaussian(theta: ArrayLike | None = None, *, isotropic: bool = False) -> Gaussian:
    """The Gaussian correlation exp(−Σ (hⱼ/θⱼ)²), for responses that are smooth throughout.

    Args:
        theta: lengths in the units of x, one number or (d,). None estimates one per input.
        isotropic: estimate one length for all inputs instead.

    Examples:
        >>> model = js.kriging.fit(x, y, js.kernels.gaussian())
    """
    return Gaussian(checked("theta", theta), isotropic)


def rational_quadratic(
    theta: ArrayLike | None = None, alpha: ArrayLike | None = None, *, isotropic: bool = False
) -> RationalQuadratic:
    """The correlation (1 + Σ (hⱼ/θⱼ)²/2α)^−α: a mixture of Gaussian ones, for a response with many scales.

    Args:
        theta, isotropic: as for `gaussian`.
        alpha: above zero; the larger, the more alike the scales. None estimates it.

    Examples:
        >>> R = js.kernels.rational_quadratic(0.3, alpha=2.0)(x)
    """
    return RationalQuadratic(checked("theta", theta), isotropic, checked("alpha", alpha, per_input=False))


def power_exponential(
    theta: ArrayLike | None = None, power: ArrayLike | None = None, *, isotropic: bool = False
) -> PowerExponential:
    """The correlation exp(−Σ |hⱼ/θⱼ|^pⱼ).

    Args:
        theta, isotropic: as for `gaussian`.
        power: exponents in (0, 2], one number or (d,). None estimates one per input.

    Examples:
        >>> R = js.kernels.power_exponential(0.3, power=1.9)(x)
    """
    return PowerExponential(checked("theta", theta), isotropic, checked("power", power, upper=2))


def cubic(theta: ArrayLike | None = None, *, isotropic: bool = False) -> Cubic:
    """A product of cubic splines in t = |hⱼ|/θⱼ: 1 − 6t² + 6t³ up to ½, 2(1 − t)³ up to 1, then zero.

    Examples:
        >>> R = js.kernels.cubic(0.5)(x)
    """
    return Cubic(checked("theta", theta), isotropic)


def custom(
    function: Callable[..., Array],
    theta: ArrayLike | None = None,
    *,
    isotropic: bool = False,
    **extra: ArrayLike | None,
) -> Custom:
    """A stationary correlation of your own. For any other kernel, see `function`.

    Args:
        function: a positive definite JAX function `(h, **extra)` of the scaled difference
            h = (a − b)/θ, shape (d,). It is divided by its value at zero. Define it once: each new
            function object compiles again.
        theta, isotropic: as for `gaussian`.
        extra: further parameters of `function`. One that is None is estimated, as a positive number.

    Examples:
        >>> R = js.kernels.custom(lambda h: 1 / (1 + (h**2).sum()), theta=0.3)(x)
    """
    return Custom(checked("theta", theta), isotropic, own_parameters(extra), function)
