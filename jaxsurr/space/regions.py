"""What a box, whose inputs are uniform, has in common with a space."""

from typing import Any

import numpy as np

from jaxsurr._jax.pytree import on_host
from jaxsurr.space.box import Box
from jaxsurr.space.sampling import sobol_sequence
from jaxsurr.space.space import Space


def input_count(region: Box | Space) -> int:
    """The number of inputs."""
    return len(region.inputs if isinstance(region, Space) else region.lower)


def quantiles_of(region: Box | Space, unit: np.ndarray) -> Any:
    """Each input's quantiles (m, d), as if no input depended on another."""
    return region.marginals(unit) if isinstance(region, Space) else on_host(region).within(unit)


def points_in(region: Box | Space, unit: np.ndarray) -> np.ndarray:
    """Encoded points (m, d) that follow the inputs' distributions, if `unit` is uniform in the unit cube."""
    return region.from_unit(unit) if isinstance(region, Space) else np.asarray(quantiles_of(region, unit))


def copula_of(region: Box | Space) -> np.ndarray:
    """The correlation matrix (d, d) of the inputs' normal scores."""
    return region.copula if isinstance(region, Space) else np.eye(input_count(region))


def spread_points(region: Box | Space, count: int) -> np.ndarray:
    """So many `points_in` a region, which are evenly spread and always the same."""
    return points_in(region, sobol_sequence(d := input_count(region), 0)((count, d)))
