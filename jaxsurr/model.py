"""What every regression model offers. `predict`, `loo` and the other uses are written against this."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurr import inputs
from jaxsurr.numerics import is_concrete
from jaxsurr.process import Probe
from jaxsurr.records import Record, static
from jaxsurr.runs import Runs
from jaxsurr.status import Status


class Folds(Record):
    """A label from 0 to count − 1 for each row."""

    labels: Any
    count: int = static()


class Fitted(Record):
    """Anything fitted to runs."""

    layout: inputs.Layout = static()
    status: Status

    def summary(self) -> str:
        """The model in a few lines of text."""
        raise NotImplementedError

    @property
    def is_batch(self) -> bool:
        """Whether this record holds many models, as it comes out of `vmap`."""
        return np.ndim(self.status.code) > 0

    def compiled_form(self) -> Self:
        """This model without the row count and names, which would each cause a compilation."""
        if self.is_batch:
            raise ValueError(
                f"this is a batch of models, of shape {np.shape(self.status.code)}. Map over it, as in "
                "jax.vmap(lambda model: js.predict(model, x_new))(models)."
            )
        return self.replace(layout=anonymous(self.layout))

    def __repr__(self) -> str:
        readable = is_concrete(self) and all(isinstance(leaf, Array) for leaf in jax.tree.leaves(self))
        if not readable or self.is_batch:
            return f"{type(self).__name__}({self.layout.rows} runs; traced or batched)"
        if np.asarray(self.status.code) > 1:
            return f"{type(self).__name__}, failed: {self.status.message}"
        return self.summary()


class Model(Fitted):
    """A fitted regression model.

    The methods take checked arrays x (m, d) and give arrays (m,), or (m, k) for several outputs. Arrays
    over the runs may hold masked rows beyond `layout.rows`.
    """

    @property
    def runs(self) -> Runs:
        """The training data, with their padding."""
        raise NotImplementedError

    @property
    def width(self) -> int:
        """About how many numbers a prediction holds in memory for each point."""
        return len(self.runs.x)

    @property
    def dof(self) -> Array | None:
        """The degrees of freedom of Student's t for intervals, or None for the normal distribution."""
        return None

    def mean_at(self, x: Array) -> Array:
        """The predicted response."""
        raise NotImplementedError

    def probe(self, x: Array) -> Probe:
        """The predicted response and its mean squared error."""
        raise NotImplementedError

    def noise_at(self, x: Array, probe: Probe) -> Array:
        """What the noise of one new observation adds to the variance in `probe`, which is that of x."""
        raise NotImplementedError

    def between(self, a: Probe, b: Probe) -> Array:
        """The covariance (m, m′) or (m, m′, k) of the errors at two sets of distinct points."""
        raise NotImplementedError

    def moments_at(self, x: Array, noisy: bool) -> tuple[Array, Array]:
        """The predicted response and its mean squared error; with `noisy`, that of a new observation."""
        probe = self.probe(x)
        return probe.mean, probe.var + self.noise_at(x, probe) if noisy else probe.var

    def covariance_at(self, x: Array, noisy: bool) -> Array:
        """The matrix (m, m) or (m, m, k) whose diagonal is the variance in `moments_at`."""
        probe, rows = self.probe(x), np.arange(len(x))
        matrix = self.between(probe, probe)
        return ((matrix + matrix.swapaxes(0, 1)) / 2).at[rows, rows].set(self.moments_at(x, noisy)[1])

    def mse_reduction(self, x: Array, reference: Probe) -> Array:
        """How far one more run at each point would lower the mean of the MSE over the `reference` points."""
        probe = self.probe(x)
        return jnp.mean(self.between(probe, reference) ** 2, 1) / (probe.var + self.noise_at(x, probe))

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        """`moments_at` each run, from the runs outside its fold; with None, from all the other runs."""
        raise NotImplementedError

    def extended(self, runs: Runs, at: Array, capacity: int) -> Self:
        """This model in `capacity` rows, with `runs` in the rows from `at` on and the same covariance."""
        raise TypeError(f"a {type(self).__name__} model has no update; fit it again on all the runs")

    @property
    def needs_noise(self) -> bool:
        """Whether new runs must come with their noise variances, as the fitted ones did."""
        return False

    @property
    def x(self) -> Array:
        """The training inputs (n, d)."""
        return inputs.unpadded(self.runs.x, self.layout.rows)

    @property
    def y(self) -> Array:
        """The training responses."""
        return inputs.unpadded(self.runs.y, self.layout.rows)

    @property
    def used_rows(self) -> Array:
        """An index for each row of `runs`: its own, or for a masked row that of a run in use."""
        mask = self.runs.mask
        return jnp.where(mask > 0, jnp.arange(len(mask)), jnp.argmax(mask))


def anonymous(layout: inputs.Layout) -> inputs.Layout:
    """A layout that all data with the same columns share."""
    return layout._replace(rows=0, names=None, outputs=layout.outputs and ("",) * len(layout.outputs))


def finish(model: Any, layout: inputs.Layout) -> Any:
    """A model fresh from compiled code, with its layout; or its failure as an error, if that can be read."""
    model.status.raise_if_failed()
    return model.replace(layout=layout)
