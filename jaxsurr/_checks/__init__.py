"""The one place where a user's data are checked and turned into arrays.

Shapes are always checked. Values are checked when they can be read; under `jit`, `vmap` or `grad`,
bad values show in the model's status instead. All work on readable values is done in NumPy, which
has nothing to compile for each new size.
"""

from jaxsurr._checks.alignment import same_row_order
from jaxsurr._checks.batches import data_sets, is_per_set
from jaxsurr._checks.limits import (
    check_basis_size,
    check_covariance_size,
    check_exact_size,
)
from jaxsurr._checks.observations import (
    derivatives,
    existing_runs,
    field_runs,
    labels,
    levels,
    replicates,
    weights,
)
from jaxsurr._checks.spaces import as_space, is_more_than_a_box, space_for, space_of
from jaxsurr._checks.tables import (
    bounds,
    encoded,
    further_runs,
    noise_treatment,
    points,
    training,
    whole_bounds,
)
from jaxsurr._checks.values import (
    array,
    beta_prior,
    by_name,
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
    "array",
    "as_space",
    "beta_prior",
    "bounds",
    "by_name",
    "check_basis_size",
    "check_covariance_size",
    "check_exact_size",
    "count",
    "data_sets",
    "derivatives",
    "encoded",
    "existing_runs",
    "field_runs",
    "finite",
    "further_runs",
    "is_more_than_a_box",
    "is_per_set",
    "is_zero",
    "labels",
    "levels",
    "names",
    "noise_treatment",
    "number",
    "points",
    "position",
    "precision",
    "probability",
    "replicates",
    "response_name",
    "same_row_order",
    "space_for",
    "space_of",
    "training",
    "weights",
    "whole_bounds",
]
