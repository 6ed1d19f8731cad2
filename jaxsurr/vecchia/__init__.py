"""Kriging for many runs, by the scaled Vecchia approximation (Katzfuss, Guinness and Lawrence, 2022)."""

from jaxsurr.vecchia.fitting import fit
from jaxsurr.vecchia.model import Vecchia

__all__ = ["fit", "Vecchia"]
