"""Generalised least squares on plain arrays: the objectives, the BLUP and its mean squared error.

The model is y = Fβ + z, with Cov(z) = σ²R, for R (n, n), F (n, p) and y (n,). F is None for a zero mean.
Nothing here knows about kernels or inputs, and every variance is in units of σ². Nothing is added to R, so
add `jitter(n)`, or a noise, to its diagonal. A `ridge` (p,) adds Σ (ridgeⱼ·βⱼ)² to the sum of squares: that
is a Gaussian prior on β, and it also holds a term whose column is zero at zero.

If R is not positive definite, a call raises; under `jit`, `vmap` or `grad` it gives NaN.
"""

from jaxsurr.gls.estimators import cv, ml, reml, sigma2
from jaxsurr.gls.regression import LeastSquares, least_squares
from jaxsurr.gls.system import Errors, LikelihoodTerms, System, factorise, jitter, likelihood_terms
from jaxsurr.gls.system import extend as extend
from jaxsurr.gls.system import masked as masked

__all__ = [
    "ml",
    "reml",
    "cv",
    "sigma2",
    "jitter",
    "factorise",
    "System",
    "Errors",
    "likelihood_terms",
    "LikelihoodTerms",
    "least_squares",
    "LeastSquares",
]
