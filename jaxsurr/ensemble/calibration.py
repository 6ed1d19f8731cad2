"""The constants that set the widths of `js.fit`'s intervals. A model keeps those that its predictions read.

They were set by the coverage of held-out points, on Latin hypercubes of test functions and on tables of
real data.
"""

import jax.numpy as jnp
from jax import Array

from jaxsurr._jax.numerics import rounding
from jaxsurr._model.dataset import Runs

DISAGREEMENT = 2.0  # members fitted to the same runs share errors, so the variance between them counts double
QUADRATURE_NODES = 6  # of the Gauss-Hermite rule that carries a variance through the warp of y

_PARAMETER_COST = 8.0
_STUDENT = 2.5  # stands for Student's t, since σ² is estimated too
_MICROSCALE = 0.1  # scatter well below this share of y's standard deviation may be the solver's own


def variance_inflation(rows: Array, effective_runs: Array, effective_parameters: Array) -> Array:
    """The factor (n − 1)/(m − 1)·(1 + 8k/m)·(1 + 2.5/(m − 1)), for n rows, m runs and k parameters."""
    n, m, k = rows, effective_runs, effective_parameters
    return (n - 1) / (m - 1) * (1 + _PARAMETER_COST * k / m) * (1 + _STUDENT / (m - 1))


def microscale_fraction(runs: Runs, noise: Array) -> Array:
    """The part of a column's estimated noise variance that is expected to be the response's own.

    Without repeated runs, nothing tells noise from variation finer than the runs resolve, such as a mesh's.
    """
    fine = _MICROSCALE**2 * jnp.var(runs.y, where=runs.mask > 0) + rounding(runs.y) ** 2
    return 2 / 3 * fine / (fine + noise)
