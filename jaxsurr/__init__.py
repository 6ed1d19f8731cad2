"""Surrogate models for expensive simulations, as pure JAX functions."""

from jaxsurr import (
    bases,
    classification,
    criteria,
    designs,
    draws,
    factors,
    gls,
    gradients,
    kernels,
    kriging,
    linear,
    multifidelity,
    objectives,
    optimize,
    stochastic,
)
from jaxsurr.ensemble import fit
from jaxsurr.loops import History, explore, minimize, read_checkpoint, refine
from jaxsurr.prediction import Prediction, predict, predict_mean, update
from jaxsurr.proposal import propose
from jaxsurr.validation import kfold, loo

__all__ = [
    "History",
    "Prediction",
    "bases",
    "classification",
    "criteria",
    "designs",
    "draws",
    "explore",
    "factors",
    "fit",
    "gls",
    "gradients",
    "kernels",
    "kfold",
    "kriging",
    "linear",
    "loo",
    "minimize",
    "multifidelity",
    "objectives",
    "optimize",
    "predict",
    "predict_mean",
    "propose",
    "read_checkpoint",
    "refine",
    "stochastic",
    "update",
]
