"""What the output does when the inputs vary as in a sample of the user's."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr import designs
from jaxsurr._jax import quantiles
from jaxsurr._jax.pytree import Record, is_concrete, label
from jaxsurr._model import text
from jaxsurr._model.base import Model
from jaxsurr._model.boundary import as_region, as_regression_model
from jaxsurr._model.prediction import Prediction, predict
from jaxsurr._model.schema import Schema
from jaxsurr.space.space import Space

_SAMPLES, _MOST_VALUES = 2**15, 2**25


def _quantile(values: Array, share: ArrayLike) -> Array:
    shares = checks.array("share", share, values.dtype.name)
    if is_concrete(shares) and not np.all((shares >= 0) & (shares <= 1)):
        raise ValueError(f"a quantile's share must lie from 0 to 1; got {share!r}")
    return jnp.quantile(values, shares, 0)


class OutputDistribution(Record):
    """The output over a sample of inputs. Each figure is one number, or (k,) for several outputs."""

    prediction: Prediction  # at each point of the sample
    schema: Schema = label(Schema.anonymous)

    @property
    def mean(self) -> Array:
        """The mean of the output."""
        return self.prediction.mean.mean(0)

    @property
    def model_var(self) -> Array:
        """The part of `var` that is the model's own uncertainty, and with `noisy` the noise."""
        return self.prediction.var.mean(0)

    @property
    def var(self) -> Array:
        """The variance of the output: that of the predictions over the sample, and `model_var`."""
        return self.prediction.mean.var(0) + self.model_var

    @property
    def std(self) -> Array:
        """The square root of `var`."""
        return jnp.sqrt(self.var)

    def _above(self, values: Array, threshold: ArrayLike) -> Array:
        return values - jnp.broadcast_to(jnp.asarray(threshold, values.dtype), values.shape[1:])[None]

    def exceedance(self, threshold: ArrayLike) -> Array:
        """The probability that the output is above a threshold, allowing for the model's uncertainty."""
        prediction = self.prediction
        z = self._above(prediction.mean, threshold) / prediction.std
        return quantiles.below(z, prediction.dof).mean(0)

    def exceedance_range(self, threshold: ArrayLike, level: float = 0.95) -> tuple[Array, Array]:
        """The shares of the sample whose intervals lie wholly, and partly, above a threshold.

        Further runs can narrow this range. It leaves out the error of the sample itself.
        """
        lower, upper = (self._above(limit, threshold) > 0 for limit in self.prediction.interval(level))
        return lower.mean(0, self.mean.dtype), upper.mean(0, self.mean.dtype)

    def shortfall(self, threshold: ArrayLike) -> Array:
        """The probability that the output is below a threshold, as `exceedance`."""
        return self._mirrored.exceedance(-jnp.asarray(threshold))

    def shortfall_range(self, threshold: ArrayLike, level: float = 0.95) -> tuple[Array, Array]:
        """As `exceedance_range`, for the lower tail."""
        return self._mirrored.exceedance_range(-jnp.asarray(threshold), level)

    @property
    def _mirrored(self) -> "OutputDistribution":
        return self.replace(prediction=self.prediction.replace(mean=-self.prediction.mean))

    def quantile(self, share: ArrayLike) -> Array:
        """The predicted response that this share of the sample lies below. Several give a first axis."""
        return _quantile(self.prediction.mean, share)

    def quantile_range(self, share: ArrayLike, level: float = 0.95) -> tuple[Array, Array]:
        """The same quantile of the intervals' lower limits, and of their upper ones."""
        lower, upper = (_quantile(limit, share) for limit in self.prediction.interval(level))
        return lower, upper

    def __repr__(self) -> str:
        if not is_concrete(self):
            return super().__repr__()
        fields: dict[str, ArrayLike] = {
            "mean": self.mean,
            "standard deviation": self.std,
            "of the model": np.sqrt(self.model_var),
        }
        lines = text.fields({name: text.numbers(value) for name, value in fields.items()})
        return "\n".join([f"The output over {len(self.prediction.mean):,} points", *lines])


def propagate(
    model: Model, sample: ArrayLike | Space | None = None, noisy: bool = False, *, key: Array | None = None
) -> OutputDistribution:
    """The distribution of the output, for inputs that are distributed as the rows of `sample` (m, d).

    The inputs may depend on one another. A `js.Space` stands for 32,768 Sobol points from its distributions,
    or fewer for a large field, which `key` scrambles; the default is the model's own. `noisy` adds the noise
    of an observation, as for `js.predict`.

    Returns:
        `.mean`, `.var` and `.std`; and `.quantile(share)`, `.exceedance(threshold)` and
        `.shortfall(threshold)`, each with its `_range`.

    Examples:
        >>> output = js.propagate(js.fit(x, y), x_new)
        >>> output.mean, output.quantile(0.99), output.exceedance(1.3)
    """
    if sample is None or checks.is_more_than_a_box(sample):
        region = as_region(as_regression_model(model), sample)
        count = min(_SAMPLES, 2 ** max((_MOST_VALUES // len(model.schema.outputs)).bit_length() - 1, 8))
        sample = designs.sobol_in(region, count, jax.random.key(0) if key is None else key)
    points: Any = sample
    prediction = predict(model, points, noisy)
    if prediction.mean.ndim == len(model.schema.output_shape) or not len(prediction.mean):
        raise ValueError(f"sample must hold points (m, {model.schema.inputs}); got shape {np.shape(points)}")
    return OutputDistribution(prediction, model.schema)
