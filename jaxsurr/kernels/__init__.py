"""Correlation functions. A parameter that is given is held; one left as None is estimated by a fit."""

from jaxsurr.kernels.base import Kernel
from jaxsurr.kernels.composite import warped, weighted_product
from jaxsurr.kernels.stationary import cubic, custom, gaussian, matern, power_exponential

__all__ = [
    "Kernel",
    "cubic",
    "custom",
    "gaussian",
    "matern",
    "power_exponential",
    "warped",
    "weighted_product",
]
