"""Polynomials that are orthonormal for any distribution, by Stieltjes' procedure on a quadrature rule."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.special import ndtr

from jaxsurr._jax.numerics import dot, eps
from jaxsurr._jax.pytree import Record
from jaxsurr.bases.base import Basis
from jaxsurr.linear import selection
from jaxsurr.linear.selection import HIGHEST
from jaxsurr.space.points import as_points
from jaxsurr.space.space import Space, about
from jaxsurr.space.variables import Discrete, Integer, Variable, is_category

# The trapezoidal rule in an input's normal score converges faster than any power of its step.
_SCORES = np.linspace(-8, 8, 321)
_WEIGHTS = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()
_TAIL = 0.02  # of a polynomial's mean square: the most that may come from the rule's outermost nodes


class Quadrature(NamedTuple):
    """A rule for each input. An input is a number: its feature, or a category's place among its levels."""

    nodes: Array  # (d, g)
    weights: Array
    from_features: Array  # (q, d)

    @staticmethod
    def uniform(lower: Array, upper: Array) -> "Quadrature":
        unit, weights = (each.astype(lower.dtype)[None] for each in (ndtr(_SCORES), _WEIGHTS))
        nodes = lower[:, None] * (1 - unit) + upper[:, None] * unit
        return Quadrature(
            nodes, jnp.broadcast_to(weights, nodes.shape), jnp.eye(len(lower), dtype=lower.dtype)
        )

    @staticmethod
    def of(space: Space) -> "Quadrature":
        if dependent := [name for pair, _ in space.correlation for name in pair] + list(space.only_when):
            raise ValueError(
                f"polynomial chaos needs independent inputs, unlike {sorted(set(dependent))}. "
                "Use js.fit, with js.propagate and js.shapley_effects."
            )
        rules = []
        for name, each in space.inputs.items():
            with about(name):
                rules.append(_rule(each))
        owners = space.encoding.owners
        place = np.arange(len(owners)) - np.searchsorted(owners, owners)
        weight = np.where([is_category(each) for each in space.inputs.values()], place[:, None], 1.0)
        return Quadrature(*np.swapaxes(rules, 0, 1), weight * (owners[:, None] == np.arange(len(rules))))  # type: ignore[call-arg]


def _rule(variable: Variable) -> tuple[np.ndarray, np.ndarray]:
    size, (lower, upper) = len(_SCORES), variable.ends
    if isinstance(variable, Discrete) and len(variable.codes) <= size:
        values = np.array(variable.codes) if variable.ordered else np.arange(len(variable.codes))
    elif isinstance(variable, Integer) and upper - lower < size:
        values = np.arange(lower, upper + 1)
    else:
        values = variable.from_unit(ndtr(_SCORES))
        if not is_category(variable):
            return np.log(values) if variable.logarithmic else values, _WEIGHTS
    if is_category(variable) and len(values) > HIGHEST + 1:
        raise ValueError(f"polynomial chaos takes categories of up to {HIGHEST + 1} levels. Use js.fit.")
    return np.resize(values, size) * 1.0, (np.arange(size) < len(values)) / len(values)


class Orthonormal(Record):
    """Each input's polynomials in t = (x − centre)/scale, or in the same of log x.

    They follow bⱼ₊₁·Pⱼ₊₁ = (t − aⱼ)·Pⱼ − bⱼ·Pⱼ₋₁, from P₀ = 1.
    """

    from_features: Array
    logarithmic: Array  # (d,), one or zero
    centre: Array
    scale: Array
    a: Array  # (degree, d)
    b: Array  # (degree, d): b₁ onwards

    @staticmethod
    def of(rule: Quadrature, logarithmic: Array) -> tuple["Orthonormal", Array]:
        """Those of a rule, and the highest degree (d,) that it supports."""
        t, weights = _logarithms(rule.nodes.T, logarithmic), rule.weights.T
        centre = jnp.sum(weights * t, 0)
        scale = jnp.sqrt(jnp.sum(weights * (t - centre[None]) ** 2, 0))
        varies = scale > 8 * eps(t) * jnp.abs(centre)
        scale = jnp.where(varies, scale, 1.0)
        t, outermost = (t - centre[None]) / scale[None], (np.abs(_SCORES) > 7.5)[:, None] & (weights < 1e-9)

        def turn(state: Any, _: None) -> tuple[Any, tuple[Array, ...]]:
            before, last, b, sound = state
            a = jnp.sum(weights * t * last**2, 0)
            following = (t - a[None]) * last - b[None] * before
            b = jnp.sqrt(jnp.sum(weights * following**2, 0))
            sound &= (b > eps(b) ** 0.3) & (
                jnp.sum(weights * following**2, 0, where=outermost) < _TAIL * b**2
            )
            a, b = jnp.where(sound, a, 0.0), jnp.where(sound, b, 1.0)
            return (last, following / b[None] * sound[None], b, sound), (a, b, sound)

        a, b, sound = lax.scan(turn, (0 * t, jnp.ones_like(t), 0 * scale, varies), length=HIGHEST)[1]
        return Orthonormal(rule.from_features, logarithmic, centre, scale, a, b), sound.sum(0)

    def table(self, features: Array) -> Array:
        """The polynomials (n, d, degree + 1) at a model's own x (n, q)."""
        t = (
            _logarithms(dot(features, self.from_features), self.logarithmic) - self.centre[None]
        ) / self.scale[None]

        def turn(state: Any, step: tuple[Array, Array]) -> tuple[Any, Array]:
            (before, last, earlier_b), (a, b) = state, step
            following = ((t - a[None]) * last - earlier_b[None] * before) / b[None]
            return (last, following, b), following

        ones = jnp.ones_like(t)
        higher = lax.scan(turn, (0 * t, ones, 0 * self.scale), (self.a, self.b))[1]
        return jnp.moveaxis(jnp.concatenate([ones[None], higher]), 0, -1)


def _logarithms(x: Array, chosen: Array) -> Array:
    """x (n, d) with the logarithm of some columns. Below zero, where no input lies, it stays finite."""
    positive = jnp.maximum(jnp.where(chosen[None] > 0, x, 1.0), jnp.finfo(x.dtype).eps ** 4)
    return jnp.where(chosen[None] > 0, jnp.log(positive), x)


class ChaosBasis(Basis):
    """Chosen products of orthonormal polynomials."""

    polynomials: Orthonormal
    degrees: Array  # (p, d), in floating point

    name = "orthonormal polynomials"

    def __call__(self, x: Array) -> Array:
        return selection.products(self.polynomials.table(as_points(x)), self.degrees)

    def size(self, inputs: int) -> int:
        if inputs != (own := len(self.polynomials.from_features)):
            raise ValueError(f"this basis has {own} inputs, but the data have {inputs}")
        return len(self.degrees)
