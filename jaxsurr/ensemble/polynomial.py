"""The member of `js.fit` that is a sparse polynomial, in x and y or in their logarithms.

A Matérn process takes what the polynomial leaves, so that it interpolates like the other members. Beside the
chosen terms stand the next two in each input, under a prior that continues the decay of the coefficients.
The runs pin those down if they can. Between a few levels, and beyond the box, they cannot, and there the
variance shows it.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurr import gls, kernels
from jaxsurr._gp.posterior import Posterior
from jaxsurr._gp.problem import Covariance, ScaledProblem
from jaxsurr._jax.compile import jit, one_at_a_time
from jaxsurr._jax.numerics import dot, eps
from jaxsurr._jax.pytree import choose, pick, static
from jaxsurr._model.dataset import Runs
from jaxsurr.bases._conditioning import Trend
from jaxsurr.bases.base import Basis
from jaxsurr.bases.families import legendre
from jaxsurr.ensemble import calibration
from jaxsurr.ensemble.members import warped_runs, y_warp_limits
from jaxsurr.ensemble.mixture import Component
from jaxsurr.ensemble.spacing import distinct_share, largest_warp, levels
from jaxsurr.ensemble.units import Units
from jaxsurr.linear import selection
from jaxsurr.linear.selection import HIGHEST, Selection
from jaxsurr.space.warp import MARGIN, unwarp_slope, warp

NAME = "sparse polynomial"

_MOST_TERMS = 120
_LOG_PENALTY = 0.3  # on the log of a sum of squares: the raw scale, which no shift changes, comes first
_BEYOND = 0.04  # of the box: about how far users predict beyond the outermost runs
_LENGTHS = np.array([0.1, 0.2, 0.4, 0.8])  # of the residual's process, in diagonals of the inputs in use
_NUGGETS = np.array([0.0, 0.03, 0.3, 3.0, 100.0])


def _legendre_table(unit: Array, x_warp: Array, margin: float) -> Array:
    """The polynomials (n, d, degree + 1) of the warped inputs that are orthonormal over [0, 1]."""
    family = legendre(HIGHEST + 2)
    norms = np.sqrt(2 * np.arange(HIGHEST + 3) + 1).astype(unit.dtype)
    return family.table(2 * warp(unit, x_warp[None], margin) - 1) * norms[None, None]


class SparseLegendre(Basis):
    """Chosen products of Legendre polynomials, on the unit cube after a warp."""

    degrees: Array  # (p, d), in floating point
    x_warp: Array  # (d,)
    margin: float = static(default=MARGIN)

    def __call__(self, x: Array) -> Array:
        return selection.products(_legendre_table(x, self.x_warp, self.margin), self.degrees)


def _logarithm(lowest: Array, span: Array, limit: Array | float) -> Array:
    """The warp that takes the logarithm of values from `lowest` on; zero if it has none, or is a line."""
    a = jnp.log1p(span / jnp.where(lowest > 0, lowest, jnp.inf))
    return jnp.where((a > 0.01) & (a <= limit), a, 0.0)


@one_at_a_time
def _best_selection(runs: Runs, x_warps: Array, y_warps: Array) -> tuple[Selection, Array]:
    """The best terms over several scales, (scales, d) of x and (scales,) of y, and their scale."""
    rows, most = runs.mask.sum(), selection.most_terms(len(runs.x), runs.x.shape[1], _MOST_TERMS)

    def on_scale(scale: tuple[Array, Array, Array]) -> tuple[Selection, Array]:
        x_warp, y_warp, is_new = scale
        y, highest = (
            warp(runs.y, y_warp, MARGIN),
            selection.highest_degrees(levels(warp(runs.x, x_warp[None], MARGIN))),
        )
        found = selection.select(
            _legendre_table(runs.x, x_warp, MARGIN), y, runs.mask, highest * is_new, most
        )
        # The errors on y's own scale, judged once by their sum of squares and once by their likelihood.
        slopes, tiny = unwarp_slope(y, y_warp, MARGIN), jnp.finfo(y.dtype).tiny
        squares = (jnp.sum((found.errors * slopes) ** 2) + tiny) / (jnp.sum(found.errors**2) + tiny)
        score = found.criterion + jnp.log(squares) / 2 + dot(runs.mask, jnp.log(slopes)) / rows
        return found, score + (x_warp.any().astype(y.dtype) + (y_warp != 0)) * (_LOG_PENALTY + 6 / rows)

    # A scale is no new one if what it takes the logarithm of is not positive.
    is_new = jnp.stack([True, x_warps[1].any(), y_warps[2] != 0, x_warps[1].any() & (y_warps[2] != 0)])
    found, scores = lax.map(on_scale, (x_warps, y_warps, is_new))
    return pick(found, jnp.argmin(scores)), jnp.argmin(scores)


def _next_terms(degrees: Array, coefficients: Array, logarithmic: Array) -> tuple[Array, Array]:
    """The next two terms (2d, d) in each input, and their prior standard deviations (2d,)."""
    squares = coefficients[:, None] ** 2
    top, d = jnp.max(degrees, 0, keepdims=True), degrees.shape[1]
    last, before, earlier = (
        jnp.sum(squares * (degrees == top - back), 0) + eps(squares) ** 2 for back in range(3)
    )
    # Odd or even coefficients may vanish by symmetry, so where there are enough they are taken in pairs.
    paired = top[0] > 2
    last_decay = jnp.sqrt(jnp.where(paired, (last + before) / (before + earlier), last / before))
    decay = calibration.coefficient_decay(top[0], last_decay, logarithmic)
    first = decay * jnp.sqrt(last + paired * decay**2 * before)
    leading = degrees[jnp.argmax(jnp.where(degrees == top, squares, -1.0), 0)]
    identity = jnp.eye(d, dtype=degrees.dtype)
    return jnp.concatenate([leading + identity, leading + 2 * identity]), jnp.concatenate(
        [first, first * decay / 2]
    )


def _residual_process(
    problem: ScaledProblem, terms: Array, unused: Array, scatter: Array, varies: Array, known_noise: bool
) -> tuple[Covariance, Array]:
    """The likeliest of a few covariances for what the terms (n, p) leave, and the factor of its R.

    `unused` (p,) marks the terms that are zero. The residual has the mean square `scatter`, and changes most
    along the inputs where `varies` (d,) is true.
    """
    dtype, freedom = scatter.dtype, problem.rows - jnp.sum(1 - unused)
    shape = jnp.where(varies, 1.0, 4.0).astype(dtype) * jnp.sqrt(jnp.maximum(varies.sum(dtype=dtype), 1))
    choices = np.array(list(itertools.product(_LENGTHS, _NUGGETS)), dtype)

    @jax.jit  # traced once, for its shapes and for the loop
    def solve(choice: Array) -> tuple[Covariance, Array, Array]:
        covariance = Covariance(
            kernels.matern(2.5, choice[0] * shape), None, choice[1] * problem.nugget_weights.max()
        )
        if known_noise:  # σ² has no closed form, so the choice of a nugget sets it instead
            least = eps(scatter) * (problem.runs.noise.max() + eps(scatter))
            covariance = covariance.replace(
                sigma2=10 * (scatter + least) / (1 + 30 * choice[1]), nugget=0 * scatter
            )
        correlation, _, y, _ = problem.arrays(covariance)
        system = gls.factorise(correlation, terms, y, unused)
        best = system.fit.sum_of_squares / jnp.maximum(freedom, 1) + eps(scatter)
        covariance = covariance if known_noise else covariance.replace(sigma2=best)
        return (
            covariance,
            system.lower,
            system.likelihood_terms.negative_log_likelihood(covariance.sigma2, freedom, True),
        )

    def turn(
        best: tuple[Covariance, Array, Array], choice: Array
    ) -> tuple[tuple[Covariance, Array, Array], None]:
        is_new = (choice[1] == 0) | problem.nugget_weights.any() | known_noise
        found = lax.cond(is_new, lambda: solve(choice), lambda: best)
        return choose(found[2] < best[2], found, best), None

    blank = jax.tree.map(jnp.ones_like, solve.eval_shape(choices[0]))
    return lax.scan(turn, (blank[0], blank[1], jnp.inf * blank[2]), jnp.asarray(choices))[0][:2]


def _scales(runs: Runs, units: Units) -> tuple[Array, Array]:
    """The warps (4, d) and (4,) for the plain scale, and for the logarithms of x, of y and of both."""
    box = units.box
    x_log = _logarithm(box.lower, box.upper - box.lower, largest_warp(runs.x))
    y_log = _logarithm(units.lowest, units.span, y_warp_limits(runs)[1])
    return jnp.stack([0 * x_log, x_log] * 2), jnp.stack([0 * y_log, 0 * y_log, y_log, y_log])


class Terms(NamedTuple):
    """The best terms, the number of their scale, and its warps."""

    found: Selection
    scale: Array
    x_warp: Array
    y_warp: Array


@jit()
def select_terms(runs: Runs, units: Units) -> Terms:
    """The terms for runs in unit coordinates."""
    x_warps, y_warps = _scales(runs, units)
    found, scale = _best_selection(*lax.stop_gradient((runs, x_warps, y_warps)))
    return Terms(found, scale, x_warps[scale], y_warps[scale])


@jit("known_noise", once=True)
def fit_polynomial(
    problem: ScaledProblem, noisy: Array, indicators: Array, selected: Terms, known_noise: bool
) -> tuple[Component, Array]:
    """The member for a problem in unit coordinates, and the sum of its squared errors to expect there."""
    found, scale, x_warp, y_warp = selected
    problem = problem.replace(nugget_weights=jnp.where(noisy, 1.0, problem.nugget_weights))
    runs, rows = problem.runs, problem.rows
    count = found.size.astype(rows.dtype)
    warped = problem.replace(runs=warped_runs(runs, y_warp))

    chosen = (jnp.arange(len(found.degrees)) < found.size).astype(rows.dtype)
    degrees = found.degrees.astype(rows.dtype) * chosen[:, None]
    points = jnp.concatenate([runs.x, 0.5 + (runs.x - 0.5) * (1 + 2 * _BEYOND)])
    terms, outside = jnp.split(
        SparseLegendre(degrees, x_warp)(points) * jnp.outer(jnp.tile(runs.mask, 2), chosen), 2
    )
    ordinary = gls.least_squares(terms, warped.y, 1 - chosen)
    scatter = ordinary.sum_of_squares / rows
    covariance, lower = _residual_process(warped, terms, 1 - chosen, scatter, degrees.any(0), known_noise)

    # A few terms fit all the exact runs of a cluster, which then do nothing to check the choice of the rest.
    distinct = distinct_share(lax.stop_gradient(warp(runs.x, x_warp[None], MARGIN)), runs.mask)
    charge = found.charge / jnp.where(problem.nugget_weights.all() | known_noise, 1.0, distinct)
    inflation = calibration.polynomial_inflation(rows, count, charge)
    further, prior_std = _next_terms(degrees, ordinary.beta, scale > 0)
    # A ridge of one on a term of this size is that prior, once the variance has been inflated.
    sizes = jnp.concatenate([chosen, prior_std / jnp.sqrt(inflation * covariance.sigma2)])
    ridge = jnp.concatenate([1 - chosen, jnp.ones_like(prior_std)])
    basis = SparseLegendre(jnp.concatenate([degrees, further]), x_warp)
    whole = warped.replace(
        trend=Trend(basis, basis, jnp.diag(sizes), jnp.diag(sizes), ridge), offset=0 * sizes
    )
    posterior = Posterior(whole, covariance, gls.System.solve(lower, whole.terms, warped.y, ridge))
    correction = jnp.exp(selection.optimism(rows, count, charge) / 2)
    member = Component(posterior, y_warp, inflation, jnp.full_like(runs.y, correction))

    # The mean leverage of new points, in the box and just outside it, where high degrees run away.
    trace = jnp.sum(ordinary.whiten(jnp.concatenate([jnp.diag(chosen), outside / jnp.sqrt(rows)])) ** 2)
    growth = jnp.exp(selection.error_growth(rows, count, trace, found.charge)) / correction**2
    squares = dot(runs.mask, (member.held_out(None)[0] - runs.y) ** 2)
    # Terms of the highest degree that an input's levels allow fit anything there, so each is a sign of more.
    saturated = jnp.sum((degrees > 0) & (degrees == levels(runs.x)[None] - 1), 0, dtype=rows.dtype)
    saturated = jnp.where(indicators, 0, saturated).max()
    return member, growth * squares + calibration.unchecked_error(runs) * (saturated / 2) ** 4
