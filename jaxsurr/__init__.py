"""Surrogate models for expensive simulations, as pure JAX functions."""

from jaxsurr import bases, designs, draws, factors, gls, kernels, kriging, linear, objectives, optimize
from jaxsurr.ensemble import fit
from jaxsurr.prediction import Prediction, predict, predict_mean, update
from jaxsurr.validation import kfold, loo

__all__ = [
    "Prediction",
    "bases",
    "designs",
    "draws",
    "factors",
    "fit",
    "gls",
    "kernels",
    "kfold",
    "kriging",
    "linear",
    "loo",
    "objectives",
    "optimize",
    "predict",
    "predict_mean",
    "update",
]
