"""Universal kriging: y(x) = φ(x)ᵀβ + z(x), with z a Gaussian process (Sacks and others, 1989)."""

from jaxsurr.kriging.model import Kriging, fit

__all__ = ["fit", "Kriging"]
