"""The constants behind the weights and intervals of `js.fit`. A model keeps those that its predictions read.

benchmarks/calibration.py scores `DISAGREEMENT` and the parameters' cost over many kinds of design. The others
were set by hand, on factorial designs and on very few runs.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurr._jax.numerics import eps, rounding
from jaxsurr._model.dataset import Runs
from jaxsurr.linear.selection import optimism

DISAGREEMENT = 2.0  # on the variance between the members
QUADRATURE_NODES = 6  # of the Gauss-Hermite rule that carries a variance through the warp of y

_PARAMETER_COST = 6.0
_FEW = 11.0  # runs, which a smooth curve passes through whatever lies between them
_DECAY, _LOG_DECAY = 0.75, 1.2  # of a polynomial's coefficients, over that seen so far; by its scale
_MICROSCALE = 0.1  # scatter well below this share of y's standard deviation may be the solver's own


def few_runs_inflation(runs: Array) -> Array:
    """The factor 1 + (11/n)³, at most four, for what may lie unseen between very few runs."""
    return 1 + jnp.minimum(_FEW / runs, 1.45) ** 3


def student_inflation(freedom: Array) -> Array:
    """The factor that stands for Student's t, where σ² is estimated with so many degrees of freedom."""
    return 1 + 2.5 / jnp.maximum(freedom, 1)


def variance_inflation(rows: Array, effective_runs: Array, effective_parameters: Array) -> Array:
    """The factor on a member's variance, for n rows, m effective runs and k effective parameters."""
    n, m, k = rows, effective_runs, effective_parameters
    return (
        (n - 1) / (m - 1) * (1 + _PARAMETER_COST * k / m) * student_inflation(m - 1) * few_runs_inflation(m)
    )


def empirical_inflation(squares: Array, mask: Array) -> Array:
    """The factor with which 95% intervals would hold 95% of some squared standardised errors (n,)."""
    ordered = jnp.sort(jnp.where(mask > 0, jnp.nan_to_num(squares), jnp.inf))
    return ordered[(0.95 * (mask.sum() - 1)).astype(int)] / 1.96**2


def microscale_fraction(runs: Runs, noise: Array) -> Array:
    """The part of a column's estimated noise variance that is expected to be the response's own.

    Without repeated runs, nothing tells noise from variation finer than the runs resolve, such as a mesh's.
    """
    fine = _MICROSCALE**2 * jnp.var(runs.y, where=runs.mask > 0) + rounding(runs.y) ** 2
    return 2 / 3 * fine / (fine + noise)


def coefficient_decay(degree: Array, last_decay: Array, logarithmic: Array) -> Array:
    """The ratio to expect of a polynomial's next coefficient to its last, given that of the last two.

    On the raw scale it is smaller, since many responses are polynomials there.
    """
    return jnp.where(
        degree > 1, jnp.minimum(jnp.where(logarithmic, _LOG_DECAY, _DECAY) * last_decay, 0.5), 0.15 * degree
    )


def polynomial_inflation(rows: Array, terms: Array, charge: Array) -> Array:
    """The factor on the variance of a polynomial whose terms were chosen at this `charge`."""
    return 1.5 * jnp.exp(optimism(rows, terms, charge)) * student_inflation(rows - terms)


def temperature(rows: Array, noisy_levels: Array) -> Array:
    """The difference between two members' scores that makes their weights differ by a factor of e.

    In noisy data with categories, a member can lead by fitting the scatter of levels that have few runs.
    """
    return 1.5 * jnp.sqrt(rows) * jnp.where(noisy_levels, 3, 1).astype(rows.dtype)


def polynomial_weight(rows: Array, ratio: Array) -> Array:
    """The polynomial's weight, from the ratio of its estimated squared error to that of the other members.

    A small weight is none: it gains little, and a polynomial that is behind may be far off in a corner.
    """
    return jnp.maximum(jax.nn.sigmoid(-0.5 * jnp.sqrt(rows) * jnp.log(ratio)) - 0.1, 0) / 0.9


def unchecked_error(runs: Runs) -> Array:
    """The sum of squared errors that leave-one-out may miss between a few levels."""
    return 1e-5 * runs.mask.sum() * jnp.var(runs.y, where=runs.mask > 0)


def variance_ceiling(runs: Runs, coarse: Array) -> Array:
    """The largest MSE that is credible within the box: y's own variance, if some input has few levels.

    Long lengths in the other inputs can drive σ² to a million times that. Between the levels, where the
    runs do not cancel it, the MSE would follow.
    """
    variance = jnp.var(runs.y, where=runs.mask > 0) + eps(runs.y)
    return jnp.where(coarse & (runs.mask.sum() >= 8), variance, 1 / eps(runs.y))
