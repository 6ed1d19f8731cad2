"""Linear models: least squares, ridge and Bayesian regression."""

from jaxsurr.linear.model import Linear, band, fit, smoother

__all__ = ["fit", "band", "smoother", "Linear"]
