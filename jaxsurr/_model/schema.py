"""The form in which a user's data came, and in which results go back."""

from typing import NamedTuple, TypeVar

import jax
import numpy as np
from jax import Array

from jaxsurr._jax.pytree import is_concrete
from jaxsurr._model.dataset import Runs
from jaxsurr._model.noise import Noise
from jaxsurr.space.inference import InferredSpace
from jaxsurr.space.space import Space

T = TypeVar("T")


class Schema(NamedTuple):
    """The sizes and names of a model's data.

    Inside the package, responses always have a last axis for the outputs. `squeeze` drops it from results
    for a user whose y had none.

    Examples:
        >>> names = js.models.training(x, y)[1].labels
    """

    rows: int
    inputs: int
    dtype: str
    names: tuple[str, ...] | None = None  # of the inputs, from a DataFrame
    outputs: tuple[str, ...] = ("y",)  # the name of each output
    output_axis: bool = False  # whether the user's results have a last axis for the outputs
    noise: Noise = Noise()
    space: Space | None = None  # with one, the model's own x holds its features
    shape: tuple[int, ...] | None = None  # of a field that has several axes

    @staticmethod
    def blank(runs: Runs) -> "Schema":
        """A stand-in for compiled code to fit with, until the user's own schema is attached."""
        return Schema(0, runs.x.shape[1], runs.x.dtype.name)

    @property
    def labels(self) -> tuple[str, ...]:
        """A name for each input."""
        return self.names or tuple(f"x[{j}]" for j in range(self.inputs))

    @property
    def feature_names(self) -> tuple[str, ...]:
        """A name for each column of the model's own x."""
        return self.labels if self.space is None else self.space.feature_names

    def features(self, points: Array) -> Array:
        """The model's own x (m, q) at a user's checked points (m, d)."""
        return points if self.space is None else self.space.encoding.features(points)

    def points(self, features: Array) -> Array:
        """The inverse of `features`."""
        return features if self.space is None else self.space.encoding.points(features)

    def around(self, runs: Runs) -> "Schema":
        """This schema for other runs, whose ranges are the space's if none was declared."""
        if not (isinstance(self.space, InferredSpace) and is_concrete(runs.x, runs.mask)):
            return self
        return self._replace(space=self.space.around(np.asarray(self.points(runs.sites))))

    def anonymous(self) -> "Schema":
        """The part that sets the shapes of results, which all data with as many columns share."""
        outputs = ("",) * len(self.outputs)
        return Schema(0, self.inputs, self.dtype, None, outputs, self.output_axis, shape=self.shape)

    @property
    def output_shape(self) -> tuple[int, ...]:
        """The shape of one run's response."""
        return self.shape or (len(self.outputs),) * self.output_axis

    def with_outputs(self, count: int | None) -> "Schema":
        """This schema for so many nameless outputs; with None, for one without an axis."""
        return self._replace(outputs=("",) * (count or 1), output_axis=count is not None, shape=None)

    def squeeze(self, values: T) -> T:
        """A pytree of arrays (..., k) as the user gets it: with the `output_shape` for their last axis."""
        if self.shape:
            return jax.tree.map(lambda leaf: leaf.reshape(*leaf.shape[:-1], *self.output_shape), values)
        return values if self.output_axis else jax.tree.map(lambda leaf: leaf[..., 0], values)
