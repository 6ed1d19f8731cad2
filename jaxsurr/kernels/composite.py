"""Kernels built on another kernel: weights that find additive structure, and warped inputs."""

from typing import Any, Self

from jax import Array
from numpy.typing import ArrayLike

from jaxsurr._jax.pytree import static
from jaxsurr.kernels import _pairwise as pairwise
from jaxsurr.kernels.base import Kernel, compiled
from jaxsurr.kernels.parameters import FreeParameter, Parameter, by_input, checked, given_or_free
from jaxsurr.kernels.stationary import Stationary, scaled
from jaxsurr.space.box import Box
from jaxsurr.space.warp import MARGIN, warp


class Composite(Kernel):
    """A kernel that adds parameters to a `base` kernel."""

    base: Any  # a kernel

    @property
    def is_correlation(self) -> bool:
        return self.base.is_correlation

    @property
    def theta(self) -> Parameter:
        """The base kernel's lengths."""
        return self.base.theta


def weighted(factors: Array, weight: Array) -> Array:
    """1 − w + w·k: the factors of a weighted product."""
    return 1 - weight + weight * factors


class WeightedProduct(Composite):
    weight: Parameter

    @property
    def name(self) -> str:
        return f"weighted product of {self.base.name.removeprefix('product ')}"

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {**self.base.parameters, "weight": self.weight}

    def _factors(self, inputs: int) -> tuple[pairwise.Correlate, tuple[Array, ...]]:
        """The factors as a function of the scaled differences, and their parameters."""
        base = self.base.prepared()

        def factors(h: Array, weight: Array, *shape: Array) -> Array:
            return weighted(base.factor(h, *shape), weight)

        return factors, (by_input("weight", self.weight, inputs), *base.shape)

    @compiled
    def __call__(self, a: Array, b: Array | None = None) -> Array:
        factors, parameters = self._factors(a.shape[1])
        return pairwise.matrix(
            lambda *given: pairwise.product(factors(*given)), parameters, *scaled(self.theta, a, b)
        )

    def input_factors(self, a: Array, b: Array) -> Array:
        u, v = scaled(self.theta, a, b)
        return pairwise.of_differences(*self._factors(a.shape[1]), u.T, v.T)  # type: ignore[union-attr]

    def unknowns(self, box: Box, release: bool = False) -> Self:
        free = FreeParameter(
            1.0, box.lower.shape, "logit", (-20.0, 12.0), start=0.0, prior_mean=0.0, prior_std=3.0
        )
        return self.replace(
            base=self.base.unknowns(box, release),
            weight=given_or_free("weight", self.weight, free, box, release),
        )


class Warped(Composite):
    warp: Parameter
    domain: Box | None
    margin: float = static(default=MARGIN)

    @property
    def name(self) -> str:
        return f"warped {self.base.name}"

    @property
    def weight(self) -> Parameter:
        """The base kernel's weights, if it is a weighted product."""
        return self.base.weight

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {**self.base.parameters, "warp": self.warp}

    def _moved(self, x: Array) -> Array:
        if self.domain is None:
            raise ValueError("the kernel has no domain yet: give it, or fit a model first")
        bend = by_input("warp", self.warp, x.shape[1])
        return self.domain.width[None] * warp(self.domain.to_unit(x), bend, self.margin)

    @compiled
    def __call__(self, a: Array, b: Array | None = None) -> Array:
        return self.base(self._moved(a), None if b is None else self._moved(b))

    def input_factors(self, a: Array, b: Array) -> Array | None:
        return self.base.input_factors(self._moved(a), self._moved(b))

    def unknowns(self, box: Box, release: bool = False) -> Self:
        free = FreeParameter(1.0, box.lower.shape, "identity", (-8.0, 8.0), prior_std=1.0)
        if self.domain is not None and self.domain.lower.shape not in ((1,), box.lower.shape):
            raise ValueError(
                f"domain has {len(self.domain.lower)} rows, but the data have {len(box.lower)} inputs"
            )
        return self.replace(
            base=self.base.unknowns(box, release),
            warp=given_or_free("warp", self.warp, free, box, release),
            domain=box if self.domain is None else self.domain,
        )


def weighted_product(base: Stationary, weight: ArrayLike | None = None) -> WeightedProduct:
    """The correlation ∏ⱼ (1 − wⱼ + wⱼ·kⱼ), where kⱼ is `base` along input j alone.

    Multiplied out, it is a sum over main effects and interactions of every order, each weighted by the
    product of its inputs' wⱼ. Small weights make the model additive; all ones give the plain product.

    Args:
        base: a Gaussian, Matérn, rational quadratic, power exponential, cubic or custom kernel.
        weight: in (0, 1], one number or (d,). None estimates one per input.

    Examples:
        >>> R = js.kernels.weighted_product(js.kernels.matern(2.5, 0.3), weight=0.2)(x)
    """
    if not isinstance(base, Stationary):
        raise TypeError(
            "weighted_product takes a plain kernel such as js.kernels.gaussian(); to warp it too, "
            f"write warped(weighted_product(...)). Got {base!r}"
        )
    return WeightedProduct(base, checked("weight", weight, upper=1))


def warped(base: Kernel, warp: ArrayLike | None = None, *, domain: ArrayLike | None = None) -> Warped:
    """`base` on inputs that are each stretched towards one end of their range.

    An input at the fraction u of its range moves to the fraction log(1 + (eᵃ − 1)·u)/a. A positive a
    is a logarithmic scale, for a response that changes fastest at the low end.

    Args:
        base: any kernel. Its lengths are measured on the moved inputs, which keep their units and range.
        warp: a, as one number or (d,); zero changes nothing. None estimates one per input.
        domain: the ranges, as (lower, upper) or one such row per input. With None, a fit takes the box of
            its data.

    Examples:
        >>> kernel = js.kernels.warped(js.kernels.matern(2.5))
    """
    if not isinstance(base, Kernel):
        raise TypeError(f"warped takes a kernel such as js.kernels.gaussian(); got {base!r}")
    return Warped(base, checked("warp", warp, -15, 15), None if domain is None else Box.of("domain", domain))
