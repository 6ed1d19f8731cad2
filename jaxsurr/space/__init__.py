"""The inputs of a study. Give `js.Space` a range, one of these, or a SciPy distribution for each."""

from jaxsurr.space.space import Space
from jaxsurr.space.variables import categorical, integer, levels, log

__all__ = ["Space", "log", "integer", "levels", "categorical"]
