"""Kernels built on another kernel: weights that find additive structure, and warped inputs."""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jaxsurr.box import Box
from jaxsurr.kernels import pairs
from jaxsurr.kernels.base import Kernel, Stationary, checked, per_input, scaled
from jaxsurr.numerics import exprel
from jaxsurr.parameters import Unknown

_MARGIN = 0.1  # how far beyond the box, in widths, the warp keeps its own curve


class Composite(Kernel):
    """A kernel that adds parameters to a `base` kernel."""

    base: Any

    @property
    def theta(self) -> Any:
        """The base kernel's lengths."""
        return self.base.theta


class WeightedProduct(Composite):
    weight: Any

    @property
    def name(self) -> str:
        return f"weighted product of {self.base.name.removeprefix('product ')}"

    @property
    def parameters(self) -> dict[str, Any]:
        return {**self.base.parameters, "weight": self.weight}

    def __call__(self, a: Array, b: Array | None = None) -> Array:
        def correlate(h: Array, weight: Array, *shape: Array) -> Array:
            return pairs.product(1 - weight + weight * self.base.factor(h, *shape))

        u, v = scaled(self, a, b)
        parameters = (self.weight, *self.base.shape)
        return pairs.among(correlate, parameters, u) if v is None else pairs.between(correlate, parameters, u, v)

    def unknowns(self, box: Box, release: bool = False) -> Self:
        unknown = Unknown(1.0, box.lower.shape, "logit", (-20.0, 12.0), start=0.0, centre=0.0, spread=3.0)
        return self.replace(
            base=self.base.unknowns(box, release), weight=per_input("weight", self.weight, unknown, box, release)
        )


def bend(u: Array, warp: Array) -> Array:
    """(e^{au} − 1)/(e^a − 1) for a = `warp`, which maps [0, 1] onto itself, continued safely outside.

    Past a margin it follows its tangent, plus a term whose slope tends to one. Far points so neither
    overflow on the steep side nor pile up on the flat side.
    """
    inside = jnp.clip(u, -_MARGIN, 1 + _MARGIN)
    beyond = u - inside
    curve = inside * exprel(warp * inside) + jnp.exp(warp * inside) * beyond
    return curve / exprel(warp) + beyond**3 / (1 + beyond**2)


class Warped(Composite):
    warp: Any
    domain: Box | None

    @property
    def name(self) -> str:
        return f"warped {self.base.name}"

    @property
    def weight(self) -> Any:
        """The base kernel's weights, if it is a weighted product."""
        return self.base.weight

    @property
    def parameters(self) -> dict[str, Any]:
        return {**self.base.parameters, "warp": self.warp}

    def __call__(self, a: Array, b: Array | None = None) -> Array:
        domain = self.domain
        if self.warp is None or domain is None:
            raise ValueError("the kernel has no warp or domain yet: give both, or fit a model first")

        def move(x: Array) -> Array:
            return domain.width[None] * bend(domain.to_unit(jnp.asarray(x)), jnp.reshape(self.warp, (1, -1)))

        return self.base(move(a), None if b is None else move(b))

    def unknowns(self, box: Box, release: bool = False) -> Self:
        unknown = Unknown(1.0, box.lower.shape, "identity", (-8.0, 8.0), spread=1.0)
        if self.domain is not None and self.domain.lower.shape not in ((1,), box.lower.shape):
            raise ValueError(f"domain has {len(self.domain.lower)} rows, but the data have {len(box.lower)} inputs")
        return self.replace(
            base=self.base.unknowns(box, release),
            warp=per_input("warp", self.warp, unknown, box, release),
            domain=box if self.domain is None else self.domain,
        )


def weighted_product(base: Stationary, weight: Any = None) -> WeightedProduct:
    """The correlation ∏ⱼ (1 − wⱼ + wⱼ·kⱼ), where kⱼ is `base` along input j alone.

    Multiplied out, it is a sum over main effects and interactions of every order, each weighted by the
    product of its inputs' wⱼ. Small weights make the model additive; all ones give the plain product.

    Args:
        base: a Gaussian, Matérn, power exponential, cubic or custom kernel.
        weight: in (0, 1], one number or (d,). None estimates one per input.
    """
    if not isinstance(base, Stationary):
        raise TypeError(
            "weighted_product takes a plain kernel such as js.kernels.gaussian(); to warp it too, "
            f"write warped(weighted_product(...)). Got {base!r}"
        )
    return WeightedProduct(base, checked("weight", weight, upper=1))


def warped(base: Kernel, warp: Any = None, *, domain: Any = None) -> Warped:
    """`base` on inputs that are each stretched towards one end of their range.

    An input at the fraction u of its range moves to the fraction (e^{au} − 1)/(e^a − 1). A negative a
    suits a response that changes fastest at the low end.

    Args:
        base: any kernel. Its lengths are measured on the moved inputs, which keep their units and range.
        warp: a, as one number or (d,); zero changes nothing. None estimates one per input.
        domain: the ranges, as (lower, upper) or one such row per input. With None, a fit takes the box of
            its data.
    """
    if not isinstance(base, Kernel):
        raise TypeError(f"warped takes a kernel such as js.kernels.gaussian(); got {base!r}")
    return Warped(base, checked("warp", warp, -30, 30), None if domain is None else Box.of("domain", domain))
