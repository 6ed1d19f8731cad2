"""Surrogate models for expensive simulations, as pure JAX functions."""

from jaxsurr import bases, gls, kernels, kriging, objectives, optimize
from jaxsurr.prediction import Prediction, predict, predict_mean, update
from jaxsurr.validation import kfold, loo

__all__ = [
    "Prediction",
    "bases",
    "gls",
    "kernels",
    "kfold",
    "kriging",
    "loo",
    "objectives",
    "optimize",
    "predict",
    "predict_mean",
    "update",
]
