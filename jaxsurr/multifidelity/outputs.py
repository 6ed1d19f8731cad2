"""A few outputs, each with a multi-fidelity model of its own."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxsurr import _checks as checks
from jaxsurr._checks.tables import numbered_outputs
from jaxsurr._jax import progress, stages
from jaxsurr._jax.pytree import PyTree, on_host
from jaxsurr._jax.threads import side_by_side
from jaxsurr._model import text
from jaxsurr._model.base import CrossValidated, Folds, held_out
from jaxsurr._model.dataset import Runs
from jaxsurr._model.outputs import IndependentOutputs, SingleOutput, map_outputs
from jaxsurr._model.schema import Schema
from jaxsurr._model.summary import many_output_lines
from jaxsurr.kernels.base import Kernel
from jaxsurr.multifidelity.model import fit_levels
from jaxsurr.space.space import Space

T = TypeVar("T")


class SeveralOutputs(IndependentOutputs, CrossValidated):
    """The `models` of one output each."""

    models: Any  # stacked

    slow_to_compile = True

    @staticmethod
    def of(models: Any, schema: Schema) -> "SeveralOutputs":
        x, y, noise, mask = jax.tree.leaves(on_host(models.runs))
        runs = Runs(x[0], y[..., 0].T, noise[..., 0].T, mask[0])
        return SeveralOutputs(schema, on_host(models.status).worst(), runs, models)

    @property
    def rho(self) -> Array:
        """That of each output (k,)."""
        return self.models.rho

    @property
    def weights(self) -> Array:
        """Those of each output (2, k)."""
        return self.models.weights.T

    @property
    def lower(self) -> "SeveralOutputs":
        """The model of the fidelity below."""
        below = self.models.lower
        return self.of(below, below.schema._replace(outputs=self.schema.outputs, output_axis=True))

    def for_each_output(self, function: Callable[..., T], points: int, *stacked: PyTree) -> T:
        return map_outputs(lambda own, *parts: function(SingleOutput(own), *parts), self.models, *stacked)

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        mean, variance = map_outputs(lambda own: own.held_out(folds, noisy), self.models)
        return mean[..., 0].T, variance[..., 0].T

    def summary(self) -> str:
        heading = text.heading("Multi-fidelity kriging", self.schema, self.runs.mask.sum())
        checked = [np.asarray(each) for each in (self.runs.y, *held_out(self, None, True))]
        return "\n".join([heading, *many_output_lines(self, checked, self.importance)])


def fit_outputs(
    levels: list[tuple[Any, ...]],
    kernel: Kernel,
    tol: float | None,
    space: Space | None,
    dtype: DTypeLike | None,
) -> SeveralOutputs:
    """`fit_levels` of each column of y (n, k)."""
    count = levels[0][1].shape[1]

    def column(values: Any, j: int) -> Any:
        return (
            checks.array("noise", values, checks.precision(dtype))[:, j] if np.ndim(values) == 2 else values
        )

    columns = [[(x, y[:, j], column(noise, j), mask) for x, y, noise, mask in levels] for j in range(count)]
    tasks = [partial(fit_levels, own, kernel, tol, space, dtype) for own in columns]
    with progress.task(f"Fitting {count} outputs"):
        fitted = side_by_side(tasks, max(len(y) for _, y, *_ in levels))
    schema = fitted[0].schema._replace(outputs=numbered_outputs(count), output_axis=True)
    return jax.device_put(SeveralOutputs.of(stages.stack(on_host(fitted)), schema))
