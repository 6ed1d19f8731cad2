"""How a fit went. Compiled code cannot raise, so every model carries this record."""

import enum

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxsurr._jax import stages
from jaxsurr._jax.pytree import Record, is_concrete, label, namespace


class Code(enum.IntEnum):
    """The values of `Status.code`. From `BAD_VALUES` on, the fit failed and predicts NaN."""

    CONVERGED = 0
    OUT_OF_EVALUATIONS = 1
    BAD_VALUES = 2
    TOO_FEW_RUNS = 3
    TOO_MANY_TERMS = 4
    CONFLICT = 5
    NEW_INPUT_VARIES = 6
    NOT_POSITIVE_DEFINITE = 7
    BAD_BASIS = 8
    TOO_ROUGH = 9


_MESSAGES = {
    Code.CONVERGED: "converged",
    Code.OUT_OF_EVALUATIONS: "stopped before converging; raise max_evaluations or tol",
    Code.BAD_VALUES: (
        "the data hold NaN, infinity or a negative variance or weight; leave failed runs out with mask="
    ),
    Code.TOO_FEW_RUNS: "a fit needs at least 2 distinct runs; got {0}",
    Code.TOO_MANY_TERMS: (
        "{1} terms for {0} runs: a fit needs more runs than trend or basis terms (as many, if sigma2 is "
        "given). Use a smaller basis, more runs, a beta_prior, or ridge in js.linear.fit"
    ),
    Code.CONFLICT: (
        "rows {0} and {1} have the same x but different y, which zero noise rules out. Estimate the noise "
        "with noise=None, give its variance, or leave one of the rows out with mask="
    ),
    Code.NEW_INPUT_VARIES: "input {0} never varied in the fitted runs but does in the new ones; fit again",
    Code.NOT_POSITIVE_DEFINITE: (
        "the covariance could not be factorised. A kernel of your own must be positive definite, and it and "
        "the trend finite at every run; otherwise raise jitter=, or estimate the noise with noise=None"
    ),
    Code.BAD_BASIS: "the basis is NaN or infinite at some run",
    Code.TOO_ROUGH: (
        "the kernel is too rough for gradients: autodiff must find its second derivative at zero. Use a "
        "Gaussian kernel, or a Matérn of smoothness 3/2 or more"
    ),
}


def describe(code: Code, *details: int) -> str:
    """What a code means, and what to try."""
    return _MESSAGES[code].format(*details)


class Status(Record):
    """The outcome of a fit. Its arrays are all floating point, so that a model passes through `grad`.

    Examples:
        >>> status = js.kriging.fit(x, y).status
        >>> status.ok, status.message
    """

    code: Array
    details: Array  # (2,): the rows or counts that the message names
    evaluations: Array  # of the objective
    jitter: Array  # added to the diagonal of the correlation matrix
    at_bound: Array  # for each estimated parameter: −1 at its lower bound, 1 at its upper, else 0
    parameters: tuple[str, ...] = label(lambda _: (), default=())  # their names

    @staticmethod
    def clean(dtype: DTypeLike) -> "Status":
        """The status of a fit that has needed no search and met no trouble."""
        zero = jnp.zeros((), dtype)
        return Status(zero, jnp.zeros(2, dtype), zero, zero, jnp.zeros(0, dtype))

    def flag(self, condition: jax.typing.ArrayLike, code: Code, *details: Array | int) -> "Status":
        """This status with `code` if `condition` holds, unless the fit has failed already."""
        raised = condition & self.ok
        pair = jnp.stack([jnp.asarray(value, self.code.dtype) for value in (*details, 0, 0)[:2]])
        return self.replace(
            code=jnp.where(raised, float(code), self.code), details=jnp.where(raised, pair, self.details)
        )

    def after(self, earlier: "Status") -> "Status":
        """This status, or the failure of a fit on which it depends."""
        code, details = (
            jnp.where(earlier.ok, getattr(self, n), getattr(earlier, n)) for n in ("code", "details")
        )
        return self.replace(code=code, details=details)

    def worst(self) -> "Status":
        """Of a batch of fits, the status of the one that went worst, with the evaluations of all."""
        return stages.row(self, self.code.argmax()).replace(evaluations=self.evaluations.sum())

    @property
    def ok(self) -> Array:
        """Whether the model can predict."""
        return self.code < float(Code.BAD_VALUES)

    @property
    def converged(self) -> Array:
        """Whether the model can predict, and its search met the tolerance or the limit of rounding."""
        return self.code == float(Code.CONVERGED)

    @property
    def message(self) -> str:
        """The outcome in words; the worst one, for a batch of fits."""
        codes = np.ravel(np.asarray(self.code))
        worst = codes.argmax()
        return describe(Code(int(codes[worst])), *np.asarray(self.details).reshape(-1, 2)[worst].astype(int))

    @property
    def active_bounds(self) -> dict[str, str]:
        """The estimated parameters that ended at a bound, each with "lower" or "upper"."""
        sides = zip(self.parameters, np.asarray(self.at_bound), strict=True)
        return {name: "lower" if side < 0 else "upper" for name, side in sides if side}

    def or_nan(self, value: Array) -> Array:
        """`value` if the fit succeeded, else NaN, derivatives included."""
        return value * namespace(self.code).where(self.ok, 1.0, np.nan).astype(value.dtype)

    def raise_if_failed(self) -> None:
        """Raise a ValueError for a failure that can be read now."""
        if is_concrete(self.code) and (np.asarray(self.code) >= Code.BAD_VALUES).any():
            raise ValueError(self.message)
