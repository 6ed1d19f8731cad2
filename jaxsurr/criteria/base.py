"""What the search for a proposal knows of a goal, and the two goals that need nothing more."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self

from jax import Array

from jaxsurr._jax.compile import jit
from jaxsurr._jax.pytree import PyTree, Record, on_host, static
from jaxsurr._model.base import Model
from jaxsurr._model.compiled import Compiled


class Survey(NamedTuple):
    """How a study stands: at its n runs, made or pending, and at points that stand for the whole region.

    Examples:
        >>> def lowest(survey: js.criteria.Survey):
        ...     return survey.values[survey.inside & (survey.mask > 0)].min(0)
    """

    sites: Array  # (n, d)
    values: Array  # (n, k): the outputs at the runs, as predicted if they are noisy or pending
    mask: Array  # (n,): zero in rows that are only padding
    inside: Array  # (n,): whether each run lies in the region of the search, and did not fail
    spread: Array  # (256, d): points where runs are likely to succeed


class Criterion(Record, ABC):
    """A goal for `js.propose`. Its fields are arrays, so other values compile nothing new.

    Set `logarithmic` if the score is a logarithm, and `broad` if its peaks are so wide that a search without
    derivatives serves. `least_margin` is the number of standard deviations by which success must be
    predicted, once some runs have failed.

    Examples:
        >>> class Widest(js.criteria.Criterion):
        ...     broad = True
        ...     def score(self, model, x):
        ...         return model.moments(x).var[:, 0]
        >>> points = js.propose(js.kriging.fit(x, y), bounds, key=key, goal=Widest())
    """

    logarithmic = False
    broad = False
    least_margin = 0.25

    @property
    def costly(self) -> bool:
        """Whether to compile the score again for a descent's few points, and not pad them to a block."""
        return False

    def prepared(self, model: Model, survey: Survey) -> tuple[Self, Array | None]:
        """This goal with what it needs of the survey; and any rows of runs to search near, best first."""
        return self, None

    @abstractmethod
    def score(self, model: Model, x: Array) -> Array:
        """The worth (m,) of a run at each of the points (m, d), given those that are pending."""


class IntegratedError(Criterion):
    """The share of the MSE over the region that a run would remove, averaged over the outputs."""

    reference: PyTree = None  # the `Moments` of points that stand for the region

    broad = True
    least_margin = 1.0

    def prepared(self, model: Model, survey: Survey) -> tuple[Self, None]:
        return self.replace(reference=model.moments(survey.spread)), None

    def score(self, model: Model, x: Array) -> Array:
        reduction, variance = on_host((model.mse_reduction(x, self.reference), self.reference.var))
        return (reduction / variance.mean(0, keepdims=True)).mean(1)


class OwnFunction(Criterion):
    """A user's function of a model and points."""

    function: Callable[[Model, Array], Array] = static()

    def score(self, model: Model, x: Array) -> Array:
        return _own_score(self.function, model.base if isinstance(model, Compiled) else model, x)


@jit("function")
def _own_score(function: Callable[[Model, Array], Array], model: Model, x: Array) -> Array:
    return function(model, x).reshape(len(x))
