"""Surrogate models for expensive simulations, as pure JAX functions.

`fit` makes a model with nothing to choose. `fields`, `kriging`, `linear`, `chaos`, `vecchia`, `many`,
`stochastic`, `gradients`, `multifidelity` and `classification` each have a `fit` of their own. `predict`,
`loo`, `sobol_indices`, `propose`, `calibrate`, `save` and `export` take the models. `explore`, `minimize` and
`failure_probability` call a simulator, and a `Study` leaves that to you. `Space` describes the inputs.
`bases`, `kernels`, `gls` and `optimize` are the building blocks, and `models` has the protocols for a model
of your own.
"""

import importlib
from types import ModuleType

from jaxsurr import (
    bases,
    calibration,
    chaos,
    classification,
    criteria,
    designs,
    draws,
    export,
    factors,
    fields,
    gls,
    gradients,
    kernels,
    kriging,
    linear,
    many,
    models,
    multifidelity,
    objectives,
    optimize,
    space,
    stochastic,
    vecchia,
)
from jaxsurr._default import fit
from jaxsurr._jax.settings import setup
from jaxsurr._model.prediction import Prediction, predict, predict_mean
from jaxsurr._model.predictor import predictor
from jaxsurr._model.updating import update
from jaxsurr.analysis.cross_validation import kfold, loo
from jaxsurr.analysis.propagation import propagate
from jaxsurr.analysis.sensitivity import main_effects, sobol_indices
from jaxsurr.analysis.shapley import shapley_effects
from jaxsurr.calibration.posterior import calibrate
from jaxsurr.loops import History, Study, explore, minimize, read_checkpoint, refine
from jaxsurr.loops.proposal import propose
from jaxsurr.loops.reliability import failure_probability
from jaxsurr.saving import load, save
from jaxsurr.space import Space

__version__ = "0.3.0"

__all__ = [
    "History",
    "Prediction",
    "Space",
    "Study",
    "bases",
    "calibrate",
    "calibration",
    "chaos",
    "classification",
    "criteria",
    "designs",
    "draws",
    "explore",
    "export",
    "factors",
    "failure_probability",
    "fields",
    "fit",
    "gls",
    "gradients",
    "kernels",
    "kfold",
    "kriging",
    "linear",
    "load",
    "loo",
    "main_effects",
    "many",
    "minimize",
    "models",
    "multifidelity",
    "objectives",
    "optimize",
    "predict",
    "predict_mean",
    "predictor",
    "propagate",
    "propose",
    "read_checkpoint",
    "refine",
    "save",
    "setup",
    "shapley_effects",
    "sobol_indices",
    "space",
    "stochastic",
    "update",
    "vecchia",
]


def __getattr__(name: str) -> ModuleType:
    """`js.openmdao`, `js.plot` and `js.sklearn`, which load their extras only once they are used."""
    if name not in ("openmdao", "plot", "sklearn"):
        raise AttributeError(f"module 'jaxsurr' has no attribute {name!r}")
    return importlib.import_module(f"jaxsurr.{name}")
