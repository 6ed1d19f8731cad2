"""Kernels. A parameter that is given is held; one left as None is estimated by a fit.

`kernel(x)` is the matrix among points (n, d), and `kernel(a, b)` that between two sets. `k1 * k2` is their
product. `k1 + k2` is their sum, whose `.weights` a fit estimates; `0.3 * k1 + 0.7 * k2` holds them.
"""

from jaxsurr.kernels.algebra import on_columns
from jaxsurr.kernels.base import Kernel
from jaxsurr.kernels.categories import categorical
from jaxsurr.kernels.composite import warped, weighted_product
from jaxsurr.kernels.matern_family import matern
from jaxsurr.kernels.nonstationary import function, linear
from jaxsurr.kernels.parameters import FreeParameter
from jaxsurr.kernels.periodicity import periodic
from jaxsurr.kernels.stationary import cubic, custom, gaussian, power_exponential, rational_quadratic

__all__ = [
    "gaussian",
    "matern",
    "power_exponential",
    "rational_quadratic",
    "cubic",
    "periodic",
    "linear",
    "categorical",
    "weighted_product",
    "warped",
    "on_columns",
    "custom",
    "function",
    "Kernel",
    "FreeParameter",
]
