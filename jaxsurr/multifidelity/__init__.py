"""A costly simulator's model, helped by runs of cheaper ones."""

from jaxsurr.multifidelity.fitting import fit

__all__ = ["fit"]
