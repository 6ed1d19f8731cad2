"""What a model can offer, as small protocols. Each use asks only for those that it needs.

Their methods take checked points x (m, d) and give arrays with a last axis for the k outputs, even if k is
one. Arrays over the runs may hold masked rows beyond `schema.rows`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxsurr import _checks as checks
from jaxsurr._jax.batching import in_chunks
from jaxsurr._jax.compile import jit
from jaxsurr._jax.pointwise import over_points
from jaxsurr._jax.pytree import PyTree, Record, is_concrete, label, on_host, static
from jaxsurr._jax.stages import staged
from jaxsurr._model import text
from jaxsurr._model.dataset import Runs
from jaxsurr._model.importance import total_effects
from jaxsurr._model.padding import unpadded
from jaxsurr._model.schema import Schema
from jaxsurr._model.status import Status
from jaxsurr.space.box import Box
from jaxsurr.space.encoding import Encoding
from jaxsurr.space.space import Space


class Moments(NamedTuple):
    """The noise-free response at m points.

    Examples:
        >>> moments = js.models.Moments(mean=np.zeros((3, 1)), var=np.ones((3, 1)))
    """

    mean: Array  # (m, k); a process of one output gives (m,)
    var: Array  # its mean squared error, of the same shape
    parts: PyTree = None  # whatever the model's `cross_covariance` needs to relate these points to others


class Folds(Record):
    """A label from 0 to count − 1 for each row.

    Examples:
        >>> folds = js.models.Folds(np.arange(15) % 3, count=3, largest=5)
    """

    labels: Any  # (n,), whole numbers
    count: int = static()
    largest: int = static()  # the most rows in one fold


class Expansion(NamedTuple):
    """Each output as a sum of p products of polynomials that are orthonormal over the inputs.

    Examples:
        >>> model = js.linear.fit(x, y)
        >>> degrees, coefficients, _ = model.expansion(model.extent)
    """

    degrees: Any  # (p, d)
    coefficients: Array  # (k, p)
    covariance_root: Array  # (k, q, p): S, such that the coefficients have the covariance SᵀS


def batched_property(function: Callable[[Any], Array]) -> Any:
    """A property of a model, which for models stacked by `vmap` gains their leading axes."""

    @wraps(function)
    def read(model: "Fitted") -> Array:
        return jax.vmap(read)(model) if model.is_stacked else function(model)

    return property(read)


class Fitted(Record, ABC):
    """Anything fitted to runs."""

    schema: Schema = label(Schema.anonymous)
    status: Status

    @property
    @abstractmethod
    def extent(self) -> Box:
        """The smallest box that holds the runs in use."""

    def summary(self) -> str:
        """The model in a few lines of text."""
        return text.heading(type(self).__name__, self.schema, self.schema.rows)

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each input: a DataFrame's, or x[0], x[1] and so on."""
        return self.schema.labels

    @property
    def space(self) -> Space | None:
        """The `js.Space` that the fit was given or inferred; None for plain numbers."""
        return self.schema.space

    @property
    def is_stacked(self) -> bool:
        """Whether this record holds many models, as it comes out of `vmap`."""
        return np.ndim(self.status.code) > 0

    def described_by(self, schema: Schema) -> Self:
        """This model with the row count and the names of another schema."""
        return self.replace(schema=schema._replace(noise=self.schema.noise))

    def __repr__(self) -> str:
        readable = is_concrete(self) and all(
            isinstance(leaf, Array | np.ndarray) for leaf in jax.tree.leaves(self)
        )
        if not readable or self.is_stacked:
            return f"{type(self).__name__}({self.schema.rows} runs; traced or batched)"
        if np.asarray(self.status.code) > 1:
            return f"{type(self).__name__}, failed: {self.status.message}"
        return self.summary()


class Model(Fitted):
    """A regression model: all that predictions, draws, Sobol indices and propagation need.

    Examples:
        >>> mean, variance, _ = js.kriging.fit(x, y).moments(x_new)
    """

    takes_points = False  # whether its methods take a space's encoded points, as opposed to their features

    @abstractmethod
    def moments(self, x: Array) -> Moments:
        """The predicted response (m, k) and its mean squared error (m, k)."""

    @abstractmethod
    def cross_covariance(self, a: Moments, b: Moments) -> Array:
        """The covariance (m, m′, k) of the errors at two sets of points, from their `moments`."""

    def mean(self, x: Array) -> Array:
        """The predicted response (m, k). Override it if that is cheaper than `moments`."""
        return self.moments(x).mean

    def means(self, x: Array, mesh: Mesh | None = None) -> Array:
        """`mean` at any number of points, in bounded memory."""
        return over_points(_mean, self, x, self.width, mesh)

    def pruned(self) -> "Model":
        """A model of the same `mean`, without the parts that these values make idle."""
        return self

    def noise_variance(self, x: Array, moments: Moments) -> Array:
        """What the noise of one new observation adds (m, k) to the variance in the `moments` of x."""
        return jnp.zeros_like(moments.var)

    @property
    def dof(self) -> Array | None:
        """The degrees of freedom of Student's t for intervals, or None for the normal distribution."""
        return None

    @property
    def width(self) -> int:
        """About how many numbers a prediction holds in memory for each point."""
        return 1000

    @property
    def slow_to_compile(self) -> bool:
        """Whether its uses should share the program of its `moments`, and not wait for faster ones."""
        return False

    def variance(self, x: Array, moments: Moments, noisy: bool) -> Array:
        """The variance (m, k) in the `moments` of x; with `noisy`, that of a new observation."""
        return moments.var + self.noise_variance(x, moments) if noisy else moments.var

    def mean_and_variance(self, x: Array, noisy: bool) -> tuple[Array, Array]:
        """The predicted response and its `variance`."""
        moments = self.moments(x)
        return moments.mean, self.variance(x, moments, noisy)

    def covariance(self, x: Array, moments: Moments, noisy: bool) -> Array:
        """The matrices (m, m, k) whose diagonals are `variance`."""
        return _with_diagonal(self.cross_covariance(moments, moments), self.variance(x, moments, noisy))

    def mse_reduction(self, x: Array, reference: Moments) -> Array:
        """How far (m, k) one more run at each point would lower the mean MSE over the `reference` points."""
        moments = self.moments(x)
        return _mse_reduction(self.cross_covariance(moments, reference), self.variance(x, moments, True))


class Wrapper(Model):
    """A model that is made from another, its field `base`, and by default takes these properties from it."""

    @property
    def _base(self) -> Model:
        return self.base  # type: ignore[attr-defined]

    @property
    def extent(self) -> Box:
        return self._base.extent

    @property
    def dof(self) -> Array | None:
        return self._base.dof

    @property
    def width(self) -> int:
        return self._base.width

    @property
    def slow_to_compile(self) -> bool:
        return self._base.slow_to_compile


class HasRuns(Model):
    """A model that keeps its runs, as proposals, plots and `.importance` need.

    Examples:
        >>> sites = js.kriging.fit(x, y).sites
    """

    runs: Runs  # as the user passed them, with repeated rows and padding

    @property
    def width(self) -> int:
        return len(self.runs.x)

    @property
    def sites(self) -> Array:
        """The inputs (n, d) of `runs`, with a run in use in place of each masked row."""
        return self.runs.sites

    @property
    def extent(self) -> Box:
        return Box.around(self.sites)

    def mean_noise(self) -> Array:
        """The noise variance (k,) of an observation, averaged over the runs."""
        noise = in_chunks(lambda x: self.noise_variance(x, self.moments(x)), self.sites, 256)
        return jnp.average(noise, 0, self.runs.mask)

    @batched_property
    def x(self) -> Array:
        """The training inputs (n, d), which with a `space` are its encoded points."""
        return unpadded(self.schema.points(self.runs.x), self.schema.rows)

    @batched_property
    def y(self) -> Array:
        """The training responses: (n,), or (n, k)."""
        return unpadded(self.schema.squeeze(self.runs.y), self.schema.rows)

    @batched_property
    def noise(self) -> Array:
        """The noise variance, averaged over the runs: one number, or (k,). Zero if the model interpolates."""
        return _noise(self)

    @batched_property
    def importance(self) -> Array:
        """The share of the prediction's variance that involves each input: (d,), or (d, k)."""
        checks.precision(self.schema.dtype)
        return jax.device_put(self.schema.squeeze(_importance(self, self.space and self.space.encoding)))


class CrossValidated(HasRuns):
    """A model that predicts its own runs from the others, for `js.loo` and `js.kfold`.

    Examples:
        >>> mean, variance = js.kriging.fit(x, y).held_out(None, False)
    """

    @abstractmethod
    def held_out(self, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
        """`mean_and_variance` (n, k) at each run, from the runs outside its fold; with None, all others.

        `noisy` may be traced, so multiply the noise by it.
        """


class Updatable(HasRuns):
    """A model that takes in further runs with its parameters held, for `js.update`.

    Examples:
        >>> can_update = isinstance(js.kriging.fit(x, y), js.models.Updatable)
    """

    takes_missing_cells = False  # whether a row may lack some of its outputs

    @abstractmethod
    def updated(self, runs: Runs) -> Self:
        """This model with further runs, which have been checked."""


class HasExpansion(Model):
    """A model that may be a polynomial, whose Sobol indices are then exact.

    Examples:
        >>> model = js.linear.fit(x, y)
        >>> expansion = model.expansion(model.extent)
    """

    @abstractmethod
    def expansion(self, box: Box) -> Expansion | None:
        """The model in the orthonormal Legendre polynomials of a box, or None if it is no polynomial."""


def _mean(model: Model, x: Array) -> Array:
    return model.mean(x)


@jit()
def _mse_reduction(covariance: Array, variance: Array) -> Array:
    return jnp.mean(covariance**2, 1) / variance


@jit(once=True)
def _with_diagonal(matrix: Array, diagonal: Array) -> Array:
    on_diagonal = jnp.eye(len(matrix), dtype=bool)[:, :, None]
    return jnp.where(on_diagonal, diagonal[None], (matrix + matrix.swapaxes(0, 1)) / 2)


@jit(once=True)
def _noise(model: HasRuns) -> Array:
    return model.schema.squeeze(model.mean_noise())


@staged()
def _importance(model: HasRuns, encoding: Encoding | None) -> Array:
    runs = on_host(model.runs)
    if encoding is None:
        return total_effects(model.means, runs)
    return total_effects(lambda x: model.means(encoding.features(x)), runs.replace(x=encoding.points(runs.x)))


@jit(once=True)
def held_out(model: CrossValidated, folds: Folds | None, noisy: bool) -> tuple[Array, Array]:
    """`model.held_out`, compiled, with NaN in the masked rows."""
    checks.precision(model.schema.dtype)
    return jax.tree.map(
        lambda values: jnp.where(model.runs.observed > 0, values, jnp.nan), model.held_out(folds, noisy)
    )
