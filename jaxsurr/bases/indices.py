"""Sets of multi-indices: which products of one-input functions a basis holds."""

import itertools
import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

MAX_TERMS = 10_000

Terms = Literal["total", "tensor"] | tuple[tuple[int, ...], ...]


class Indices(NamedTuple):
    """A rule for multi-indices in any number of inputs, or a given list of them.

    `per_degree` counts the one-input functions of each degree above zero: one for polynomials, two
    for a cosine and a sine.
    """

    degree: int
    terms: Terms
    per_degree: int = 1

    @property
    def highest(self) -> int:
        """The largest index in any one input."""
        return self.degree * self.per_degree if isinstance(self.terms, str) else int(np.max(self.terms))

    def size(self, inputs: int) -> int:
        """The number of multi-indices, counted without listing them, and refused above MAX_TERMS."""
        if self.terms == "total":
            size = sum(
                math.comb(inputs, k) * math.comb(self.degree, k) * self.per_degree**k
                for k in range(min(inputs, self.degree) + 1)
            )
        elif self.terms == "tensor":
            size = (self.highest + 1) ** inputs
        elif len(self.terms[0]) == inputs:
            size = len(self.terms)
        else:
            raise ValueError(f"terms has shape {np.shape(self.terms)}, but the data have {inputs} inputs")
        if size > MAX_TERMS:
            raise ValueError(
                f"this basis has {size:,} terms in {inputs} inputs, above the limit of {MAX_TERMS:,}. "
                "Lower the degree, list the multi-indices that you need in terms=, or use js.fit."
            )
        return size

    def listed(self, inputs: int) -> np.ndarray:
        """The multi-indices (p, d): by total degree, then with earlier inputs first."""
        self.size(inputs)
        if not isinstance(self.terms, str):
            return np.array(self.terms)
        if self.terms == "tensor":
            degrees = np.array(list(np.ndindex((self.degree + 1,) * inputs)))
            degrees = degrees[np.lexsort((*-degrees.T[::-1], degrees.sum(1)))]
        else:
            degrees = np.array(
                [
                    np.bincount(np.array(chosen, int), minlength=inputs)
                    for total in range(self.degree + 1)
                    for chosen in itertools.combinations_with_replacement(range(inputs), total)
                ]
            )
        if self.per_degree == 1:
            return degrees
        of_degree = [[0], *np.arange(1, self.highest + 1).reshape(-1, self.per_degree)]
        return np.array([row for each in degrees for row in itertools.product(*(of_degree[k] for k in each))])

    def closure(self, inputs: int) -> np.ndarray:
        """The multi-indices (q, d) with all those below them: what a shift of the inputs brings in."""
        if self.is_closed:
            return self.listed(inputs)
        return np.array(sorted({lower for row in self.listed(inputs) for lower in np.ndindex(*row + 1)}))

    @property
    def is_closed(self) -> bool:
        """Whether every lower term comes with each term, so that shifting the inputs keeps the span."""
        if isinstance(self.terms, str):
            return True
        held = set(self.terms)
        return all((*row[:j], k - 1, *row[j + 1 :]) in held for row in held for j, k in enumerate(row) if k)


def _within_limit(chosen: Indices) -> Indices:
    if chosen.highest >= MAX_TERMS:
        raise ValueError(
            f"the basis has {chosen.highest + 1:,} functions of one input, above the limit of {MAX_TERMS:,}"
        )
    return chosen


def indices(degree: int | None, terms: str | ArrayLike, per_degree: int = 1) -> Indices:
    """A user's `degree` and `terms`, checked."""
    if isinstance(terms, str):
        if terms not in ("total", "tensor"):
            raise ValueError(f"terms must be 'total', 'tensor' or multi-indices (p, d); got {terms!r}")
        if not isinstance(degree, int | np.integer) or degree < 0:
            raise ValueError(f"degree must be a whole number, zero or more; got {degree!r}")
        return _within_limit(Indices(int(degree), "total" if terms == "total" else "tensor", per_degree))
    array = np.asarray(terms)
    if degree is not None:
        raise ValueError("give a degree or a list of multi-indices, not both")
    if array.ndim not in (1, 2) or not array.size or array.dtype.kind not in "iu" or array.min() < 0:
        raise ValueError(f"terms must be multi-indices (p, d) of whole numbers, zero or more; got {terms!r}")
    array = array.reshape(len(array), -1)
    return _within_limit(Indices(int(array.sum(1).max()), tuple(map(tuple, array.tolist())), per_degree))
