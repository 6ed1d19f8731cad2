"""What every regression model offers. `predict`, `loo` and the other uses are written against this."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurr import inputs, shares
from jaxsurr.box import Box
from jaxsurr.compiling import jit
from jaxsurr.mapping import in_chunks
from jaxsurr.numerics import is_concrete
from jaxsurr.process import Probe
from jaxsurr.records import Record, static
from jaxsurr.runs import Runs
from jaxsurr.status import Status

_PAIRS = 1024  # of runs, from which importance is estimated


class Folds(Record):
    """A label from 0 to count − 1 for each row."""

    labels: Any
    count: int = static()
    largest: int = static()  # the most rows in one fold


class Expansion(NamedTuple):
    """A response as a sum of products of Legendre polynomials."""

    degrees: Any  # (p, d)
    mean: Array  # (p,): the coefficients
    spread: Array  # (q, p): their covariance is its Gram matrix


def reading(function: Callable[[Any], Array]) -> Any:
    """A property of a model, which for models stacked by `vmap` gains their leading axes."""

    @wraps(function)
    def read(model: Any) -> Array:
        return jax.vmap(read)(model) if model.is_batch else function(model)

    return property(read)


class Fitted(Record):
    """Anything fitted to runs."""

    layout: inputs.Layout = static()
    status: Status

    def summary(self) -> str:
        """The model in a few lines of text."""
        raise NotImplementedError

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each input: a DataFrame's, or x[0], x[1] and so on."""
        return self.layout.labels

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
        readable = is_concrete(self) and all(
            isinstance(leaf, Array | np.ndarray) for leaf in jax.tree.leaves(self)
        )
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

    def variance_at(self, x: Array, probe: Probe, noisy: bool) -> Array:
        """The variance in `probe`, which is that of x; with `noisy`, that of a new observation."""
        return probe.var + self.noise_at(x, probe) if noisy else probe.var

    def moments_at(self, x: Array, noisy: bool) -> tuple[Array, Array]:
        """The predicted response and its `variance_at`."""
        probe = self.probe(x)
        return probe.mean, self.variance_at(x, probe, noisy)

    def covariance_at(self, x: Array, probe: Probe, noisy: bool) -> Array:
        """The matrix (m, m) or (m, m, k) whose diagonal is `variance_at`."""
        matrix, rows = self.between(probe, probe), np.arange(len(x))
        return ((matrix + matrix.swapaxes(0, 1)) / 2).at[rows, rows].set(self.variance_at(x, probe, noisy))

    def mse_reduction(self, x: Array, reference: Probe) -> Array:
        """How far one more run at each point would lower the mean of the MSE over the `reference` points."""
        probe = self.probe(x)
        return jnp.mean(self.between(probe, reference) ** 2, 1) / self.variance_at(x, probe, True)

    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        """`moments_at` each run, from the runs outside its fold; with None, from all the other runs."""
        raise NotImplementedError

    def extended(self, runs: Runs, at: Array, capacity: int) -> Self:
        """This model in `capacity` rows, with `runs` in the rows from `at` on and the same covariance."""
        raise TypeError(f"a {type(self).__name__} model has no update; fit it again on all the runs")

    def updated(self, runs: Runs) -> Self:
        """This model with further runs, which have been checked."""
        rows = self.layout.rows + len(runs.x)
        inputs.check_exact_size(rows)
        capacity = max(inputs.capacity(rows) if is_concrete(self, runs) else rows, len(self.runs.x))
        grown = _extended(self.compiled_form(), runs, self.layout.rows, capacity)
        return finish(grown, self.layout._replace(rows=rows))

    def expansion(self, box: Box) -> Expansion | None:
        """The model in the Legendre polynomials of a box, if it is a polynomial."""
        return None

    @property
    def needs_noise(self) -> bool:
        """Whether new runs must come with their noise variances, as the fitted ones did."""
        return False

    @property
    def extent(self) -> Box:
        """The smallest box that holds the runs in use."""
        return Box.around(self.runs.x[self.used_rows])

    @reading
    def x(self) -> Array:
        """The training inputs (n, d)."""
        return inputs.unpadded(self.runs.x, self.layout.rows)

    @reading
    def y(self) -> Array:
        """The training responses."""
        return inputs.unpadded(self.runs.y, self.layout.rows)

    @reading
    def noise(self) -> Array:
        """The noise variance of an observation, averaged over the runs: one number, or (k,)."""
        return _noise(self.compiled_form())

    @reading
    def importance(self) -> Array:
        """The share of the prediction's variance that involves each input: (d,), or (d, k)."""
        return _importance(self.compiled_form())

    @property
    def used_rows(self) -> Array:
        """An index for each row of `runs`: its own, or for a masked row that of a run in use."""
        mask = self.runs.mask
        return jnp.where(mask > 0, jnp.arange(len(mask)), jnp.argmax(mask))


@jit()
def _noise(model: Model) -> Array:
    noise = in_chunks(lambda x: model.noise_at(x, model.probe(x)), model.runs.x[model.used_rows], 256)
    return jnp.average(noise, 0, model.runs.mask)


@jit()
def _importance(model: Model) -> Array:
    """Total-effect indices of the predicted mean, over the values in the runs."""
    runs = model.runs
    used = jnp.nonzero(runs.mask, size=len(runs.mask))[0]
    draws = np.random.default_rng(0).random((2, _PAIRS)).astype(runs.x.dtype)
    first, second = runs.x[used[(draws * runs.mask.sum()).astype(int)]]
    return shares.first_and_total(shares.swapped_values(model.mean_at, first, second))[1]


@jit("capacity")
def _extended(model: Model, runs: Runs, at: Array, capacity: int) -> Model:
    return model.extended(runs, at, capacity)


def regression(model: Any) -> Model:
    """The `compiled_form` of a user's `model` argument, checked."""
    if not isinstance(model, Model):
        remedy = "For a classifier, use js.classification.predict_proba; of a loop's result, pass its .model."
        raise TypeError(f"expected a fitted regression model; got a {type(model).__name__}. {remedy}")
    return model.compiled_form()


def region(model: Model, bounds: Any) -> Box:
    """A user's `bounds` argument, checked; by default the box of the runs."""
    return inputs.bounds(bounds, model.layout, lambda: model.extent)


def outputs_first(values: Any, axes: int = 1) -> Array:
    """An array with so many axes before that of its outputs, if it has one, as (k, ...)."""
    return jnp.moveaxis(values.reshape(*values.shape[:axes], -1), -1, 0)


def outputs_last(values: Any, layout: inputs.Layout) -> Any:
    """The inverse of `outputs_first`, for each array in a pytree."""
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -1) if layout.outputs else leaf[0], values)


def anonymous(layout: inputs.Layout) -> inputs.Layout:
    """A layout that all data with the same columns share."""
    return inputs.Layout(0, layout.inputs, layout.dtype, None, layout.outputs and ("",) * len(layout.outputs))


def finish(model: Any, layout: inputs.Layout) -> Any:
    """A model fresh from compiled code, with its layout; or its failure as an error, if that can be read."""
    model.status.raise_if_failed()
    return model.replace(layout=layout)
