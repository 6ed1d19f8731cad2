"""Sparse polynomial chaos: an expansion in polynomials that are orthonormal for the inputs' distributions."""

from jaxsurr.chaos.model import Chaos, fit

__all__ = ["fit", "Chaos"]
