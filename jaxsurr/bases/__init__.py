"""Basis functions, for least squares and for a kriging trend."""

from jaxsurr.bases.base import Basis, custom
from jaxsurr.bases.families import chebyshev, fourier, gegenbauer, hermite, jacobi, legendre, monomial

__all__ = [
    "Basis",
    "chebyshev",
    "custom",
    "fourier",
    "gegenbauer",
    "hermite",
    "jacobi",
    "legendre",
    "monomial",
]
