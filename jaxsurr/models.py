"""What a model of your own is made of. Subclass `Model`, or the protocols whose uses you want."""

from jaxsurr._checks import training
from jaxsurr._jax.pytree import static
from jaxsurr._model.base import (
    CrossValidated,
    Expansion,
    Folds,
    HasExpansion,
    HasRuns,
    Model,
    Moments,
    Updatable,
)
from jaxsurr._model.dataset import Runs
from jaxsurr._model.schema import Schema
from jaxsurr._model.status import Status
from jaxsurr.space.box import Box

__all__ = [
    "Model",
    "HasRuns",
    "CrossValidated",
    "Updatable",
    "HasExpansion",
    "training",
    "Moments",
    "Runs",
    "Schema",
    "Status",
    "Box",
    "Folds",
    "Expansion",
    "static",
]
