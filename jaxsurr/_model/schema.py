"""The form in which a user's data came, and in which results go back."""

from typing import NamedTuple, TypeVar

import jax

from jaxsurr._model.dataset import Runs
from jaxsurr._model.noise import Noise

T = TypeVar("T")


class Schema(NamedTuple):
    """The sizes and names of a model's data.

    Inside the package, responses always have a last axis for the outputs. `squeeze` drops it from results
    for a user whose y had none.
    """

    rows: int
    inputs: int
    dtype: str
    names: tuple[str, ...] | None = None  # of the inputs, from a DataFrame
    outputs: tuple[str, ...] = ("y",)  # the name of each output
    output_axis: bool = False  # whether the user's results have a last axis for the outputs
    noise: Noise = Noise()

    @staticmethod
    def blank(runs: Runs) -> "Schema":
        """A stand-in for compiled code to fit with, until the user's own schema is attached."""
        return Schema(0, runs.x.shape[1], runs.x.dtype.name)

    @property
    def labels(self) -> tuple[str, ...]:
        """A name for each input."""
        return self.names or tuple(f"x[{j}]" for j in range(self.inputs))

    def anonymous(self) -> "Schema":
        """The part that sets the shapes of results, which all data with as many columns share."""
        return Schema(0, self.inputs, self.dtype, None, ("",) * len(self.outputs), self.output_axis)

    def squeeze(self, values: T) -> T:
        """A pytree of arrays (..., k) as the user gets it: without the last axis, unless y had one."""
        return values if self.output_axis else jax.tree.map(lambda leaf: leaf[..., 0], values)
