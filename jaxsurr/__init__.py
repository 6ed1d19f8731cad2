"""Surrogate models for expensive simulations, as pure JAX functions."""

from jaxsurr import (
    bases,
    criteria,
    designs,
    draws,
    factors,
    gls,
    kernels,
    kriging,
    linear,
    objectives,
    optimize,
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
    "criteria",
    "designs",
    "draws",
    "explore",
    "factors",
    "fit",
    "gls",
    "kernels",
    "kfold",
    "kriging",
    "linear",
    "loo",
    "minimize",
    "objectives",
    "optimize",
    "predict",
    "predict_mean",
    "propose",
    "read_checkpoint",
    "refine",
    "update",
]
