"""Polynomial and Fourier bases: products over the inputs of one-input functions."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from jaxsurr._jax.numerics import dot
from jaxsurr._jax.pytree import static
from jaxsurr.bases.base import Basis
from jaxsurr.bases.indices import Indices, indices
from jaxsurr.space.box import Box
from jaxsurr.space.points import as_points

# A row (a, b, c) for each k, such that Pₖ₊₁ = (a·u + b)·Pₖ − c·Pₖ₋₁ and P₀ = 1.
Recurrence = tuple[tuple[float, float, float], ...]


def _recur(recurrence: Recurrence, times_u: Callable[[Array], Array], first: Array) -> Array:
    """P₀, P₁, … along a new last axis, in whatever form `first` has and `times_u` multiplies by u."""

    def step(carry: tuple[Array, Array], row: Array) -> tuple[tuple[Array, Array], Array]:
        before, current = carry
        return (current, row[0] * times_u(current) + row[1] * current - row[2] * before), current

    rows = jnp.array([*recurrence, (0, 0, 0)], first.dtype)
    return jnp.moveaxis(lax.scan(step, (jnp.zeros_like(first), first), rows, unroll=len(rows) <= 3)[1], 0, -1)


class Product(Basis):
    """Terms ∏ⱼ P_{iⱼ}(uⱼ) over a set of multi-indices i, where u maps the domain onto [−1, 1]."""

    domain: Box | None
    indices: Indices = static()
    family: str = static()

    @abstractmethod
    def table(self, u: Array) -> Array:
        """Every one-input function at every entry of u (n, d), along a new last axis."""

    def label(self, index: int, name: str) -> str:
        """The label of one factor."""
        return f"P{index}({name})"

    def frame(self, like: Array) -> tuple[Array, Array]:
        """The centre and half-width (d,) of the domain: u = (x − centre)/half."""
        if self.domain is None:
            raise ValueError("the basis has no domain yet: give domain=, or take it from a fitted model")
        if len(self.domain.lower) not in (1, len(like)):
            raise ValueError(
                f"domain has {len(self.domain.lower)} rows, but the data have {len(like)} inputs"
            )
        centre = (self.domain.lower + self.domain.upper) / 2
        return jnp.broadcast_to(centre, like.shape), jnp.broadcast_to(self.domain.width / 2, like.shape)

    def __call__(self, x: ArrayLike) -> Array:
        return self._terms(as_points(x))

    @partial(jax.jit, inline=True)
    def _terms(self, x: Array) -> Array:
        listed = self.indices.listed(x.shape[1])
        if not listed.any():
            return jnp.ones((len(x), len(listed)), x.dtype)
        centre, half = self.frame(x[0])
        table = self.table(((x - centre[None]) / half[None]).astype(x.dtype))
        # A term has few factors other than P₀ = 1, however many inputs there are. One gather for
        # each keeps the compiled program the same size for ten terms or ten thousand.
        inputs = np.argsort(listed == 0, axis=1, kind="stable")[:, : np.count_nonzero(listed, axis=1).max()]
        columns = inputs * table.shape[-1] + np.take_along_axis(listed, inputs, 1)
        flat = table.reshape(len(x), -1)
        terms = flat[:, columns[:, 0]]
        for column in columns.T[1:]:
            terms *= flat[:, column]
        return terms

    def size(self, inputs: int) -> int:
        return self.indices.size(inputs)

    def over(self, box: Box) -> Self:
        return self.replace(domain=box) if self.domain is None else self

    @property
    def name(self) -> str:
        if isinstance(self.indices.terms, str):
            return f"{self.family}, {self.indices.terms} degree {self.indices.degree}"
        return f"{self.family}, given terms"

    def labels(self, inputs: tuple[str, ...]) -> list[str]:
        return [
            "·".join(self.label(k, name) for k, name in zip(row, inputs, strict=True) if k) or "1"
            for row in self.indices.listed(len(inputs))
        ]


class Polynomial(Product):
    recurrence: Recurrence = static()

    def table(self, u: Array) -> Array:
        return _recur(self.recurrence, lambda value: u * value, jnp.ones_like(u))

    def conditioned(self, box: Box) -> tuple[Basis, Array | None]:
        if not self.indices.highest or not self.indices.is_closed:
            return self, None
        working = _polynomial("Legendre", self.indices, None, _legendre).over(box)
        listed = self.indices.listed(len(box.lower))
        return working, working._rewritten(self.recurrence, *self.frame(box.lower), listed, listed)

    def _rewritten(
        self, recurrence: Recurrence, centre: Array, half: Array, rows: np.ndarray, columns: np.ndarray
    ) -> Array:
        """The coefficients of this family's terms `columns` in the terms `rows` of another, in its frame."""
        # Run this recurrence on coefficient vectors in the other family, where multiplying by that
        # family's u is a tridiagonal matrix, and this one's variable is slope·u + shift.
        own_centre, own_half = self.frame(centre)
        slope, shift = (half / own_half)[:, None], ((centre - own_centre) / own_half)[:, None]
        a, b, c = np.array([*recurrence, (1, 0, 0)]).T
        times_u = np.diag(1 / a[:-1], 1) + np.diag(-b / a) + np.diag((c / a)[1:], -1)
        times_u = jnp.asarray(times_u, slope.dtype)
        first = jnp.zeros((len(slope), len(a)), slope.dtype).at[:, 0].set(1)
        each = _recur(self.recurrence, lambda value: slope * dot(value, times_u) + shift * value, first)

        def multiply(
            total: Array, one_input: tuple[Array, Array | np.ndarray, Array | np.ndarray]
        ) -> tuple[Array, None]:
            matrix, row_degrees, column_degrees = one_input
            return total * matrix[row_degrees][:, column_degrees], None

        ones = jnp.ones((len(rows), len(columns)), slope.dtype)
        return lax.scan(multiply, ones, (each, rows.T, columns.T))[0]

    def in_legendre(self, box: Box) -> tuple[np.ndarray, Array]:
        """Multi-indices (q, d) of Legendre terms on `box`, and each own term's coefficients (q, p)."""
        d, recurrence = len(box.lower), tuple(map(_legendre, range(self.indices.highest)))
        degrees, centre, half = (
            self.indices.closure(d),
            (box.lower + box.upper) / 2,
            (box.upper - box.lower) / 2,
        )
        return degrees, self._rewritten(recurrence, centre, half, degrees, self.indices.listed(d))


class Monomial(Polynomial):
    def frame(self, like: Array) -> tuple[Array, Array]:
        return jnp.zeros_like(like), jnp.ones_like(like)

    def over(self, box: Box) -> Self:
        return self

    def label(self, index: int, name: str) -> str:
        return name if index == 1 else f"{name}^{index}"


class Fourier(Product):
    def table(self, u: Array) -> Array:
        index = np.arange(self.indices.highest + 1)[None, None]
        angle = u[..., None] * (np.pi * ((index + 1) // 2)).astype(u.dtype)
        return jnp.where((index % 2 == 1) | (index == 0), jnp.cos(angle), jnp.sin(angle))

    def label(self, index: int, name: str) -> str:
        return f"{'cos' if index % 2 else 'sin'}{(index + 1) // 2}({name})"


def _domain(domain: ArrayLike | None) -> Box | None:
    return None if domain is None else Box.of("domain", domain)


def _polynomial(
    family: str, chosen: Indices, domain: ArrayLike | None, row: Callable[[int], tuple[float, float, float]]
) -> Polynomial:
    return Polynomial(_domain(domain), chosen, family, tuple(map(row, range(chosen.highest))))


def _gegenbauer(k: int, alpha: float) -> tuple[float, float, float]:
    return 2 * (k + alpha) / (k + 1), 0.0, (k + 2 * alpha - 1) / (k + 1)


def _legendre(k: int) -> tuple[float, float, float]:
    return _gegenbauer(k, 0.5)


def monomial(degree: int | None = None, *, terms: str | ArrayLike = "total") -> Monomial:
    """Powers of the inputs in their own units, in the order 1, x₁, x₂, x₁², x₁x₂, x₂², …

    Args:
        degree: the highest degree.
        terms: "total" limits the sum of the exponents to `degree`, and "tensor" limits each of them.
            Or leave `degree` out and list the multi-indices (p, d), in the order that you want.

    Examples:
        >>> model = js.kriging.fit(x, y, trend=js.bases.monomial(1))
    """
    chosen = indices(degree, terms)
    return Monomial(None, chosen, "monomial", ((1.0, 0.0, 0.0),) * chosen.highest)


def legendre(
    degree: int | None = None, *, terms: str | ArrayLike = "total", domain: ArrayLike | None = None
) -> Polynomial:
    """Legendre polynomials Pₖ(u).

    Args:
        degree, terms: as for `monomial`.
        domain: the interval that maps to u in [−1, 1]: (lower, upper), or one such row per input.
            With None, a fit takes the box of its data.

    Examples:
        >>> model = js.linear.fit(x, y, js.bases.legendre(3))
        >>> F = js.bases.legendre(terms=[(0, 0), (2, 1)], domain=(0, 1))(x)
    """
    return _polynomial("Legendre", indices(degree, terms), domain, _legendre)


def chebyshev(
    degree: int | None = None, *, terms: str | ArrayLike = "total", domain: ArrayLike | None = None
) -> Polynomial:
    """Chebyshev polynomials of the first kind, Tₖ(u) = cos(k·arccos u). Arguments as for `legendre`.

    Examples:
        >>> F = js.bases.chebyshev(3, domain=(0, 1))(x)
    """
    return _polynomial("Chebyshev", indices(degree, terms), domain, lambda k: (2.0 if k else 1.0, 0.0, 1.0))


def hermite(
    degree: int | None = None, *, terms: str | ArrayLike = "total", domain: ArrayLike | None = None
) -> Polynomial:
    """Hermite polynomials Heₖ(u), orthogonal under the standard normal density.

    Arguments as for `legendre`. For a normal input, give the domain (mean − sd, mean + sd).

    Examples:
        >>> model = js.linear.fit(x, y, js.bases.hermite(2))
    """
    return _polynomial("Hermite", indices(degree, terms), domain, lambda k: (1.0, 0.0, float(k)))


def gegenbauer(
    degree: int | None = None,
    alpha: float = 1.0,
    *,
    terms: str | ArrayLike = "total",
    domain: ArrayLike | None = None,
) -> Polynomial:
    """Gegenbauer polynomials Cₖ(u), orthogonal under (1 − u²)^(α − ½). Arguments as for `legendre`.

    Examples:
        >>> F = js.bases.gegenbauer(3, alpha=1.5, domain=(0, 1))(x)
    """
    if not alpha > -0.5 or alpha == 0:
        raise ValueError(f"alpha must be above -0.5 and not 0 (that limit is chebyshev); got {alpha}")
    return _polynomial(
        f"Gegenbauer({alpha:g})", indices(degree, terms), domain, lambda k: _gegenbauer(k, alpha)
    )


def jacobi(
    degree: int | None = None,
    alpha: float = 0.0,
    beta: float = 0.0,
    *,
    terms: str | ArrayLike = "total",
    domain: ArrayLike | None = None,
) -> Polynomial:
    """Jacobi polynomials Pₖ(u), orthogonal under (1 − u)^α (1 + u)^β. Arguments as for `legendre`.

    Examples:
        >>> F = js.bases.jacobi(3, alpha=1.0, beta=2.0, domain=(0, 1))(x)
    """
    if not (alpha > -1 and beta > -1):
        raise ValueError(f"alpha and beta must be above -1; got {alpha} and {beta}")

    def row(k: int) -> tuple[float, float, float]:
        s = 2 * k + alpha + beta
        if k == 0:
            return (s + 2) / 2, (alpha - beta) / 2, 0.0
        scale = 2 * (k + 1) * (k + alpha + beta + 1) * s
        a, b, c = (
            (s + 1) * (s + 2) * s,
            (s + 1) * (alpha**2 - beta**2),
            2 * (k + alpha) * (k + beta) * (s + 2),
        )
        return a / scale, b / scale, c / scale

    return _polynomial(f"Jacobi({alpha:g}, {beta:g})", indices(degree, terms), domain, row)


def fourier(
    degree: int | None = None, *, terms: str | ArrayLike = "total", domain: ArrayLike | None = None
) -> Fourier:
    """The functions 1, cos πu, sin πu, cos 2πu, … up to the frequency `degree`: the domain is one period.

    Arguments as for `legendre`. In a list of multi-indices, 2k − 1 is cos kπu and 2k is sin kπu.

    Examples:
        >>> F = js.bases.fourier(1, domain=(0, 1))(x)
    """
    return Fourier(_domain(domain), indices(degree, terms, 2), "Fourier")
