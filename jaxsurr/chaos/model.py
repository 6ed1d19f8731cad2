"""The sparse expansion, and its fit."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import gls
from jaxsurr._checks.tables import Bounds
from jaxsurr._jax.compile import jit, one_at_a_time
from jaxsurr._jax.numerics import dot, peak, rounding
from jaxsurr._jax.pytree import in_type, pick
from jaxsurr._model import text
from jaxsurr._model.base import CrossValidated, Expansion, Folds, Moments, batched_property, held_out
from jaxsurr._model.boundary import fitting, raise_or_attach_schema
from jaxsurr._model.cleaning import clean_runs
from jaxsurr._model.dataset import Runs
from jaxsurr._model.importance import variance_fractions
from jaxsurr._model.padding import padded
from jaxsurr._model.schema import Schema
from jaxsurr._model.status import Status
from jaxsurr._model.summary import error_fields
from jaxsurr.chaos.polynomials import ChaosBasis, Orthonormal, Quadrature
from jaxsurr.ensemble.calibration import student_inflation
from jaxsurr.ensemble.spacing import levels
from jaxsurr.linear import selection
from jaxsurr.linear.selection import Selection
from jaxsurr.space.box import Box
from jaxsurr.space.space import Space

_TERMS, _MOST_TERMS = 120, 250  # at the most: with a few hundred runs, and with a thousand or more
# λ over log c, for a choice among c candidates. The best of c useless ones has t² near 2·log c.
_CHANCE = 3.0


class Chaos(CrossValidated):
    """A sparse polynomial chaos expansion. Print it for a summary.

    Examples:
        >>> summary = str(js.chaos.fit(x, y))
    """

    terms: ChaosBasis  # the constant first
    used: Array  # (p,), one or zero
    solution: gls.LeastSquares
    sigma2: Array  # of what the terms leave, allowing for their having been chosen on the same runs
    known_noise: Array  # the part of that which is noise
    correction: Array  # the factor on leave-one-out errors, for that choice
    domain: Box | None  # of uniform inputs, if there is no space

    @property
    def width(self) -> int:
        return len(self.used) + selection.HIGHEST * self.terms.degrees.shape[1]

    @property
    def extent(self) -> Box:
        return super().extent if self.domain is None else self.domain

    def mean(self, x: Array) -> Array:
        return dot(self.terms(x), self.solution.beta)[:, None]

    def moments(self, x: Array) -> Moments:
        terms = self.terms(x) * self.used[None]
        root = self.solution.whiten(terms)
        variance = self.sigma2 * (1 + jnp.sum(root**2, 0)) - self.known_noise
        return Moments(dot(terms, self.solution.beta)[:, None], variance[:, None], (x, root))

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        return jnp.full_like(moments.var, self.known_noise)

    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        # What the terms leave is taken to be unrelated from point to point.
        same = (a.parts[0][:, None] == b.parts[0][None]).all(2)
        return (self.sigma2 * dot(a.parts[1].T, b.parts[1]) + same * (self.sigma2 - self.known_noise))[
            ..., None
        ]

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        solution = self.solution
        error, variance = (
            solution.held_out() if folds is None else solution.held_out_folds(folds.labels, folds.count)
        )
        variance = self.sigma2 * (1 + variance) - (1 - noisy) * self.known_noise
        return self.runs.y - self.correction * error[:, None], variance[:, None]

    def own_expansion(self) -> Expansion:
        root = jnp.sqrt(self.sigma2) * self.solution.whiten(jnp.diag(self.used))
        return Expansion(self.terms.degrees, self.solution.beta[None], root[None])

    def _chosen(self, values: Array) -> Any:
        return np.asarray(values)[np.asarray(self.used) > 0]

    @property
    def degrees(self) -> np.ndarray:
        """The degree of each term in each input (p, d). The first term is the constant."""
        return self._chosen(self.terms.degrees).astype(int)

    @property
    def coefficients(self) -> np.ndarray:
        """Those of the terms (p,)."""
        return self._chosen(self.solution.beta)

    @property
    def basis(self) -> ChaosBasis:
        """The terms, as a basis for `js.linear.fit` or a trend for `js.kriging.fit` in the same space."""
        return self.terms.replace(degrees=self._chosen(self.terms.degrees))

    @batched_property
    def output_mean(self) -> Array:
        """The mean of the expansion over the inputs' distributions."""
        return self.solution.beta[0]

    @batched_property
    def output_var(self) -> Array:
        """Its variance."""
        return jnp.sum(self.solution.beta[1:] ** 2)

    def interaction(self, inputs: Sequence[int | str]) -> Array:
        """The Sobol index of exactly these inputs together, of any order. They are names or numbers."""
        listed = [inputs] if isinstance(inputs, str | int) else inputs
        wanted = np.isin(
            np.arange(self.schema.inputs), [checks.position("inputs", each, self.names) for each in listed]
        )
        part = jnp.sum(self.solution.beta**2, where=((self.terms.degrees > 0) == wanted[None]).all(1))
        return variance_fractions(part[None], self.output_var, self.output_mean)[0]

    def summary(self) -> str:
        used, degrees, squares = np.asarray(self.runs.mask) > 0, self.degrees, self.coefficients**2
        fields, warning = error_fields(*np.array([self.runs.y, *held_out(self, None, True)])[:, used, 0])
        fields = {
            "terms": f"{len(degrees)}, of total degree up to {degrees.sum(1).max()}",
            "mean": f"{self.output_mean:.6g}",
            "standard deviation": f"{self.output_var**0.5:.6g}",
        } | fields
        logarithms = np.asarray(self.terms.polynomials.logarithmic) > 0
        names = [
            f"log {name}" if logarithm else name
            for name, logarithm in zip(self.names, logarithms, strict=True)
        ]
        rows = [
            [
                "·".join(f"P{k}({name})" for k, name in zip(degrees[j], names, strict=True) if k),
                f"{self.coefficients[j]:.4g}",
                f"{squares[j] / squares[1:].sum():.1%}",
            ]
            for j in 1 + np.argsort(-squares[1:])[:12]
        ]
        heading = text.heading("Polynomial chaos", self.schema, used.sum())
        return "\n".join(
            [
                heading,
                *warning,
                *text.fields(fields),
                "",
                *text.table([["term", "coefficient", "share of variance"], *rows]),
            ]
        )


@one_at_a_time
def _selected(runs: Runs, rule: Quadrature) -> tuple[Selection, Orthonormal]:
    """The best terms in the inputs themselves, or in the logarithms of those that are positive."""
    x = dot(runs.x, rule.from_features)
    positive = (rule.nodes.min(1) > 0) & (x.min(0) > 0) & (rule.nodes.max(1) > 1.1 * rule.nodes.min(1))
    count = levels(Box.around(x).to_unit(x))
    # An input that has run at each of its few values has nothing between them.
    complete = rule.weights[:, -1] == 0
    highest = jnp.where(complete, count - 1, selection.highest_degrees(count))

    def on_scale(logarithmic: Array) -> tuple[Selection, Orthonormal]:
        polynomials, supported = Orthonormal.of(rule, (logarithmic & positive).astype(x.dtype))
        allowed = jnp.minimum(highest, supported) * (~logarithmic | positive.any())
        most = selection.most_terms(len(x), x.shape[1], min(max(len(x) // 4, _TERMS), _MOST_TERMS))
        return selection.select(polynomials.table(runs.x), runs.y, runs.mask, allowed, most), polynomials

    found = lax.map(on_scale, jnp.array([False, True]))
    return pick(found, jnp.argmin(found[0].criterion))


def _shrunk(
    terms: Array, y: Array, used: Array, rows: Array, charge: Array
) -> tuple[gls.LeastSquares, Array]:
    """Least squares with each coefficient shrunk by what chance could have made of it, and the terms left.

    The factor is 1 − λ/t² for a t statistic, as in the non-negative garrote (Breiman, 1995).
    """
    plain, varies = gls.least_squares(terms, y, 1 - used), np.arange(len(used)) > 0
    variances = jnp.sum(plain.whiten(jnp.eye(len(used), dtype=y.dtype)) ** 2, 0)
    scatter = plain.sum_of_squares / jnp.maximum(rows - used.sum(), 1) + rounding(y) ** 2
    chance = _CHANCE * charge / jnp.maximum(used.sum() - 1, 1) * scatter * variances
    shrunk = varies & (used > 0) & (plain.beta**2 > chance)
    ridge = jnp.sqrt(jnp.where(shrunk, chance / variances, 1) / jnp.where(shrunk, plain.beta**2 - chance, 1))
    used = jnp.asarray(shrunk | ~varies, y.dtype)
    return gls.least_squares(terms * used[None], y, ridge * varies), used


@jit()
def _fit(given: Runs, rule: Quadrature | None, domain: Box | None, noise: Array) -> Chaos:
    runs, status, _ = clean_runs(
        given.column(0), Status.clean(given.y.dtype), False, jnp.arange(len(given.x))
    )
    if rule is None:
        domain = lax.stop_gradient(Box.around(runs.x) if domain is None else in_type(domain, runs.x))
        rule = Quadrature.uniform(domain.lower, domain.upper)
    found, polynomials = _selected(
        *lax.stop_gradient((runs.replace(y=runs.y / peak(runs.y)), in_type(rule, runs.x)))
    )
    used, rows = (jnp.arange(len(found.degrees)) < found.size).astype(runs.y.dtype), runs.mask.sum()
    basis = ChaosBasis(polynomials, found.degrees.astype(used.dtype) * used[:, None])
    solution, used = _shrunk(
        basis(runs.x) * jnp.outer(runs.mask, used), runs.y * runs.mask, used, rows, found.charge
    )
    correction = jnp.exp(selection.optimism(rows, used.sum(), found.charge) / 2)
    errors, leverage = jnp.nan_to_num(jnp.stack(solution.held_out()))
    sigma2 = jnp.sum(errors**2 / (1 + leverage)) / rows * correction**2 * student_inflation(rows - used.sum())
    sigma2 = jnp.maximum(sigma2, noise) + (10 * rounding(runs.y)) ** 2
    solution = solution.replace(beta=status.or_nan(solution.beta * used))
    return Chaos(
        Schema.blank(given),
        status,
        given,
        basis,
        used,
        solution,
        status.or_nan(sigma2),
        noise,
        correction,
        domain,
    )


def fit(
    x: ArrayLike,
    y: ArrayLike,
    space: Bounds | None = None,
    *,
    noise: ArrayLike = 0.0,
    mask: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> Chaos:
    """A sparse expansion of y, whose terms and degrees are chosen by corrected leave-one-out error.

    Args:
        x, y: inputs (n, d), as for `js.fit`, and responses (n,).
        space: a `js.Space` of independent inputs, or bounds for uniform ones. By default they are uniform
            over the range of the runs.
        noise: the variance of the noise in y, if it is known. The rest of what the terms leave counts as the
            model's own error.
        mask, dtype: as for `js.fit`.

    Returns:
        A model for `js.predict` and `js.sobol_indices`, with `.output_mean`, `.output_var`, `.interaction`,
        `.degrees`, `.coefficients` and `.basis`.

    Examples:
        >>> model = js.chaos.fit(x, y)
        >>> indices = js.sobol_indices(model, key=key)
    """
    declared: Space | None = checks.as_space(space)
    runs, schema = checks.training(x, y, None, mask, dtype, exact=False, space=declared)
    domain = None
    if declared is None and space is not None:
        if schema.space is not None:
            raise ValueError("a table with text or categories needs a js.Space, not bounds")
        domain = checks.bounds(space, schema, lambda: Box.around(runs.sites))
    rule = None if schema.space is None else Quadrature.of(schema.space)
    variance = checks.number("noise", noise, schema.dtype, zero=True)
    with fitting(schema):
        model = _fit(padded(runs), rule, domain, np.zeros((), schema.dtype) if variance is None else variance)
        return raise_or_attach_schema(jax.block_until_ready(model), schema)
