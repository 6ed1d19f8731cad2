"""The one place where a user's data are checked and turned into arrays.

Shapes are always checked. Values are checked when they can be read; under `jit`, `vmap` or `grad`,
bad values show in the model's status instead. All work on readable values is done in NumPy, which
has nothing to compile for each new size.
"""

from jaxsurr.inputs.batches import data_sets, is_per_set
from jaxsurr.inputs.extras import derivatives, existing_runs, labels, levels, replicates, result, weights
from jaxsurr.inputs.sizes import (
    capacity,
    check_basis_size,
    check_covariance_size,
    check_exact_size,
    padded,
    stack,
    unpadded,
)
from jaxsurr.inputs.tables import Layout, bounds, further_runs, points, training
from jaxsurr.inputs.values import (
    array,
    beta_prior,
    count,
    finite,
    is_zero,
    names,
    number,
    position,
    precision,
    probability,
    response_name,
)

__all__ = [
    "Layout",
    "array",
    "beta_prior",
    "bounds",
    "capacity",
    "check_basis_size",
    "check_covariance_size",
    "check_exact_size",
    "count",
    "data_sets",
    "derivatives",
    "existing_runs",
    "finite",
    "further_runs",
    "is_per_set",
    "is_zero",
    "labels",
    "levels",
    "names",
    "number",
    "padded",
    "points",
    "position",
    "precision",
    "probability",
    "replicates",
    "response_name",
    "result",
    "stack",
    "training",
    "unpadded",
    "weights",
]
