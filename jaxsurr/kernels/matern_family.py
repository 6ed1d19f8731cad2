"""The Matérn correlations: in closed form for ν = 1/2 to 7/2, and as a mixture of Gaussian ones for any ν."""

import math
from collections.abc import Iterable
from functools import partial, reduce
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr._jax.numerics import eps
from jaxsurr._jax.pytree import is_concrete, static
from jaxsurr.kernels import _pairwise as pairwise
from jaxsurr.kernels import gamma_mixture
from jaxsurr.kernels.parameters import FreeParameter, Parameter, checked, given_or_free
from jaxsurr.kernels.stationary import Radial, Stationary
from jaxsurr.space.box import Box

# Matérn ν = order + ½ is a polynomial in a = √(2ν)·distance, times e⁻ᵃ. Highest power first.
_CLOSED_FORMS = ((1.0,), (1.0, 1.0), (1 / 3, 1.0, 1.0), (1 / 15, 2 / 5, 1.0, 1.0))
_FEW_FACTORS = 32  # whose product is negligible once the exponential of their sum underflows


def _polynomial(coefficients: Iterable[float], a: Array) -> Array:
    return reduce(lambda total, coefficient: total * a + coefficient, coefficients, jnp.zeros_like(a))


def matern_profile(a: Array, order: int) -> Array:
    """The Matérn correlation of smoothness order + ½ at the scaled distance a."""
    return _polynomial(_CLOSED_FORMS[order], a) * jnp.exp(-a)


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _matern_product(a: Array, order: int) -> Array:
    """The product of `matern_profile` over the first axis, with one exponential for all the factors."""
    total, polynomials = sum(a[1:], a[0]), math.prod(_polynomial(_CLOSED_FORMS[order], a))
    # The polynomials can overflow only where the exponential has underflowed.
    return jnp.where(total < -math.log(jnp.finfo(a.dtype).tiny), polynomials * jnp.exp(-total), 0 * total)


@_matern_product.defjvp
def _matern_product_jvp(order: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (a,), (da,), form = primals, tangents, _CLOSED_FORMS[order]
    value, slope = pairwise.kept(_matern_product(a, order)), np.polysub(np.polyder(form), form).tolist()
    return value, jnp.sum(value[None] * _polynomial(slope, a) / _polynomial(form, a) * da, 0)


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

    def correlate(self, h: Array, *shape: Array) -> Array:
        if len(h) > _FEW_FACTORS:
            return super().correlate(h)
        return _matern_product((2 * self.order + 1) ** 0.5 * jnp.abs(h), self.order)


class GeneralMatern(Stationary):
    nu: Parameter
    radial: bool = static()
    tables: Any = None  # from `gamma_mixture.tables`, once it is `prepared`

    @property
    def name(self) -> str:
        return "Matérn" if self.radial else "product Matérn"

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {"theta": self.theta, "nu": self.nu}

    def prepared(self) -> Self:
        return self.replace(tables=gamma_mixture.tables(self.nu))

    def _profile(self, square: Array) -> Array:
        return gamma_mixture.correlation(2 * self.nu * square, self.nu, self.tables)

    def factor(self, h: Array, *shape: Array) -> Array:
        return self._profile(h * h)

    def matrix(self, u: Array, v: Array | None) -> Array:
        if self.radial:
            return self._profile(pairwise.squared_distances(u, u if v is None else v))
        return super().matrix(u, v)

    def unknowns(self, box: Box, release: bool = False) -> Self:
        limits = math.log(0.25 / 2.5), math.log(gamma_mixture.LARGEST_NU / 2.5) - 1e-6
        free = FreeParameter(2.5, (), "log", limits, prior_std=1.0)
        return super().unknowns(box, release).replace(nu=given_or_free("nu", self.nu, free, box, release))


def matern(
    nu: ArrayLike | None = 2.5,
    theta: ArrayLike | None = None,
    form: Literal["radial", "product"] = "radial",
    *,
    isotropic: bool = False,
) -> Stationary:
    """The Matérn correlation 2¹⁻ᵛ/Γ(ν)·aᵛ·Kᵥ(a) in a = √(2ν)·|h/θ|; for ν = 5/2 it is (1 + a + a²/3)·e⁻ᵃ.

    Args:
        nu: the smoothness, above zero and at most 50, beyond which use `gaussian`. None estimates it. The
            kernel is differentiable in it. The numbers 0.5, 1.5, 2.5 and 3.5 take faster, closed forms.
        theta, isotropic: as for `gaussian`.
        form: "radial" takes the Euclidean length of h/θ; "product" multiplies one factor per input.

    Examples:
        >>> R = js.kernels.matern(1.5, theta=0.3)(x)
    """
    if form not in ("radial", "product"):
        raise ValueError(f"form must be 'radial' or 'product'; got {form!r}")
    lengths, smoothness = (
        checked("theta", theta),
        checked("nu", nu, upper=gamma_mixture.LARGEST_NU, per_input=False),
    )
    if is_concrete(smoothness) and smoothness in (0.5, 1.5, 2.5, 3.5):
        return (RadialMatern if form == "radial" else ProductMatern)(lengths, isotropic, int(smoothness))
    return GeneralMatern(lengths, isotropic, smoothness, form == "radial")
