"""Records as JSON and a list of arrays, and back.

The tags below and the names of each record's fields are the file format. To change either, raise
`saving.FORMAT`, and convert the older description before it is decoded.
"""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxsurr import classification, gls, gradients, multifidelity
from jaxsurr.bases import base as basis
from jaxsurr.bases import families
from jaxsurr.bases.indices import Indices
from jaxsurr.box import Box
from jaxsurr.ensemble import mixture
from jaxsurr.ensemble.members import MemberKernel
from jaxsurr.ensemble.model import Ensemble, Output, Units
from jaxsurr.inputs import Layout
from jaxsurr.kernels import composite, stationary
from jaxsurr.kriging import Kriging
from jaxsurr.linear import Linear
from jaxsurr.many import Batch
from jaxsurr.problem import Covariance, Problem
from jaxsurr.process import Probe, Process
from jaxsurr.records import Record
from jaxsurr.residual import OrdinarySystem
from jaxsurr.runs import Runs
from jaxsurr.shared import Processes
from jaxsurr.status import Status
from jaxsurr.stochastic import Stochastic
from jaxsurr.trend import Trend
from jaxsurr.vecchia.blocks import MaternBlend
from jaxsurr.vecchia.leaves import Leaves
from jaxsurr.vecchia.local import Local
from jaxsurr.vecchia.model import Vecchia

TYPES: dict[str, type] = {
    "basis.custom": basis.Custom,
    "basis.empty": basis.Empty,
    "basis.fourier": families.Fourier,
    "basis.indices": Indices,
    "basis.level": multifidelity.Terms,
    "basis.monomial": families.Monomial,
    "basis.observed": gradients.ObservedBasis,
    "basis.polynomial": families.Polynomial,
    "batch": Batch,
    "box": Box,
    "classifier": classification.Classifier,
    "classifier.latent": classification.Latent,
    "covariance": Covariance,
    "ensemble": Ensemble,
    "ensemble.component": mixture.Component,
    "ensemble.mixture": mixture.Mixture,
    "ensemble.output": Output,
    "ensemble.parts": mixture.Parts,
    "ensemble.units": Units,
    "errors": gls.Errors,
    "kernel.blend": MaternBlend,
    "kernel.cubic": stationary.Cubic,
    "kernel.custom": stationary.Custom,
    "kernel.gaussian": stationary.Gaussian,
    "kernel.matern": stationary.RadialMatern,
    "kernel.member": MemberKernel,
    "kernel.observed": gradients.ObservedKernel,
    "kernel.power_exponential": stationary.PowerExponential,
    "kernel.product_matern": stationary.ProductMatern,
    "kernel.warped": composite.Warped,
    "kernel.weighted_product": composite.WeightedProduct,
    "kriging": Kriging,
    "kriging.gradients": gradients.Enhanced,
    "layout": Layout,
    "least_squares": gls.LeastSquares,
    "linear": Linear,
    "multifidelity": multifidelity.MultiFidelity,
    "multifidelity.level": multifidelity.Level,
    "probe": Probe,
    "problem": Problem,
    "process": Process,
    "processes": Processes,
    "runs": Runs,
    "status": Status,
    "stochastic": Stochastic,
    "system": gls.System,
    "system.ordinary": OrdinarySystem,
    "trend": Trend,
    "vecchia": Vecchia,
    "vecchia.leaves": Leaves,
    "vecchia.local": Local,
}
_TAGS = {kind: tag for tag, kind in TYPES.items()}


class Encoder:
    """Turns values into JSON, and collects the arrays and the user's own code that it meets."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.custom: dict[str, Any] = {}

    def _name(self, code: Any) -> str:
        if known := [name for name, value in self.custom.items() if value == code]:
            return known[0]
        name = getattr(code, "__name__", "")
        name = name if name.isidentifier() else "function"
        name += str(len(self.custom) + 1) if name in self.custom else ""
        self.custom[name] = code
        return name

    def encode(self, value: Any) -> Any:
        """The JSON of a record, or of anything that records hold."""
        if isinstance(value, np.ndarray | jax.Array):
            self.arrays.append(np.asarray(value))
            return {"array": len(self.arrays) - 1}
        if value is None or isinstance(value, bool | int | float | str | np.number | np.bool):
            return value.item() if isinstance(value, np.generic) else value
        if isinstance(value, Record) or type(value) in _TAGS:
            fields = self.encode(vars(value) if isinstance(value, Record) else value._asdict())
            kind = type(value)
            return ({"type": _TAGS[kind]} if kind in _TAGS else {"custom": self._name(kind)}) | fields
        if isinstance(value, dict):
            return {"fields": {name: self.encode(each) for name, each in value.items()}}
        if isinstance(value, tuple):
            return [self.encode(each) for each in value]
        if callable(value):
            return {"custom": self._name(value)}
        raise TypeError(f"a model's file holds only numbers and text, so it cannot hold {value!r}")


def decode(node: Any, arrays: list[np.ndarray], custom: Mapping[str, Any]) -> Any:
    """The inverse of `Encoder.encode`."""
    if isinstance(node, list):
        return tuple(decode(each, arrays, custom) for each in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    kind = TYPES[node["type"]] if "type" in node else custom[node["custom"]] if "custom" in node else dict
    if "fields" not in node:
        return kind
    return kind(**{name: decode(each, arrays, custom) for name, each in node["fields"].items()})
