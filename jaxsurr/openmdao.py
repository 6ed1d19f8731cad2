"""Models in OpenMDAO, with exact derivatives. This module needs the `openmdao` extra."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import openmdao.api as om

from jaxsurr._checks.tables import numbered_outputs
from jaxsurr._default import fit as default_fit
from jaxsurr._model.base import Model
from jaxsurr._model.boundary import trial_points
from jaxsurr._model.prediction import predict
from jaxsurr._model.predictor import predictor
from jaxsurr.space.tables import cells
from jaxsurr.space.variables import Discrete

__all__ = ["Surrogate", "Component"]


class Surrogate(om.SurrogateModel):
    """A surrogate for `MetaModelUnStructuredComp`, which trains it. The fitted model is then `.model`.

    Args:
        fit: a function (x, y) that returns a model, in place of `js.fit`.
        eval_rmse: also give the standard deviation, which the component keeps as its "rmse" metadata.

    Examples:
        >>> import openmdao.api as om
        >>> component = om.MetaModelUnStructuredComp(default_surrogate=js.openmdao.Surrogate())
    """

    def __init__(self, fit: Callable[..., Model] = default_fit, eval_rmse: bool = False) -> None:
        super().__init__()
        self.fit, self.eval_rmse = fit, eval_rmse

    def train(self, x: np.ndarray, y: np.ndarray) -> None:
        self.model = self.fit(x, y[:, 0] if y.shape[1:] == (1,) else y)
        self._predictor = predictor(self.model)
        super().train(x, y)

    def predict(self, x: np.ndarray) -> Any:
        super().predict(x)
        mean = np.atleast_1d(self._predictor(np.ravel(x)))
        return (mean, np.ravel(predict(self.model, np.reshape(x, (1, -1))).std)) if self.eval_rmse else mean

    def linearize(self, x: np.ndarray) -> np.ndarray:
        return np.array(self._predictor.gradient(np.ravel(x))).reshape(-1, np.size(x))


def _variable_name(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_")


class Component(om.ExplicitComponent):
    """A fitted or loaded model as a component, with a variable for each input and each output.

    Characters that OpenMDAO does not take become underscores, so "x[0]" is "x_0". A category is a discrete
    input. Outputs without names are one array, "y".

    Examples:
        >>> import openmdao.api as om
        >>> om.Group().add_subsystem("wing", js.openmdao.Component(js.fit(x, y)))
    """

    def __init__(self, model: Model, **options: Any) -> None:
        super().__init__(**options)
        self.model, self._predictor, schema = model, predictor(model), model.schema
        self._names = [_variable_name(name) for name in schema.labels]
        kinds = list(schema.space.inputs.values()) if schema.space else [None] * schema.inputs
        self._levels = {
            name: kind
            for name, kind in zip(self._names, kinds, strict=True)
            if isinstance(kind, Discrete) and (not kind.ordered or kind.labels != kind.codes)
        }
        self._one_array = schema.outputs == numbered_outputs(len(schema.outputs))
        self._results = ["y"] if self._one_array else [_variable_name(name) for name in schema.outputs]

    def setup(self) -> None:
        for name, value in zip(self._names, trial_points(self.model)[0], strict=True):
            if name in self._levels:
                self.add_discrete_input(name, self._levels[name].labels[0])
            else:
                self.add_input(name, float(value))
        for name in self._results:
            self.add_output(name, shape=self.model.schema.output_shape if self._one_array else 1)
        self.declare_partials("*", "*")

    def _point(self, inputs: Any, discrete: Any) -> np.ndarray:
        return np.concatenate(
            [
                self._levels[name].encode(cells([discrete[name]])) if name in self._levels else inputs[name]
                for name in self._names
            ]
        )

    def compute(
        self, inputs: Any, outputs: Any, discrete_inputs: Any = None, discrete_outputs: Any = None
    ) -> None:
        values = np.reshape(self._predictor(self._point(inputs, discrete_inputs)), (len(self._results), -1))
        for name, own in zip(self._results, np.asarray(values), strict=True):
            outputs[name] = own.reshape(outputs[name].shape)

    def compute_partials(self, inputs: Any, partials: Any, discrete_inputs: Any = None) -> None:
        slopes = np.asarray(self._predictor.gradient(self._point(inputs, discrete_inputs)))
        for result, own in zip(
            self._results, slopes.reshape(len(self._results), -1, len(self._names)), strict=True
        ):
            for name, column in zip(self._names, own.T, strict=True):
                if name not in self._levels:
                    partials[result, name] = column
