"""Pictures of models, with the names of their columns. This module needs the `plot` extra.

Each function draws on the axes that it is given, or on a new figure, and returns them. An input or an
`output` is chosen by name or by number.
"""

from jaxsurr.plot.fields import field, field_sensitivity
from jaxsurr.plot.results import distribution, history, loo, main_effects, pareto, posterior, sensitivity
from jaxsurr.plot.sections import curve, error_map, mean_map, slices

__all__ = [
    "curve",
    "slices",
    "mean_map",
    "error_map",
    "loo",
    "sensitivity",
    "main_effects",
    "distribution",
    "history",
    "pareto",
    "field",
    "field_sensitivity",
    "posterior",
]
