"""How much a run at a point would be worth. Higher is better.

Each function takes any regression model and points as `js.predict` does, gives one value for each point
and output, and is differentiable in the points and the model. A `Criterion` is a goal for `js.propose`.
"""

from jaxsurr.criteria.base import Criterion, Survey
from jaxsurr.criteria.boundaries import contour
from jaxsurr.criteria.pointwise import (
    imse_reduction,
    log_expected_improvement,
    log_probability_of_feasibility,
    mse,
    probability_of_feasibility,
)

__all__ = [
    "mse",
    "imse_reduction",
    "log_expected_improvement",
    "probability_of_feasibility",
    "log_probability_of_feasibility",
    "contour",
    "Criterion",
    "Survey",
]
