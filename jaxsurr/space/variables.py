"""The kinds of input. In an encoded point each is one number: its value, or for text, its level's place."""

import difflib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

MOST_LEVELS = 1000


class Variable(ABC):
    """One input. By default it is a real number."""

    continuous = True
    logarithmic = False  # whether models and searches work on its logarithm

    @property
    @abstractmethod
    def ends(self) -> tuple[float, float]:
        """The range in which runs are proposed."""

    @abstractmethod
    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        """Its quantiles."""

    def check(self) -> None:
        """Refuse a declaration that makes no sense."""
        if not (np.isfinite(self.ends).all() and self.ends[0] < self.ends[1]):
            raise ValueError(f"its range must be finite, with lower < upper; got {self.ends}")

    def snap(self, values: np.ndarray) -> np.ndarray:
        """The nearest values that a run may take."""
        return np.clip(values, *self.ends)

    def encode(self, cells: np.ndarray) -> np.ndarray:
        """The numbers for a user's `cells`, with NaN where one is missing."""
        if cells.dtype == object:
            text = next(cell for cell in cells.flat if isinstance(cell, str))
            raise ValueError(f"it must hold numbers, but has the text {text!r}")
        if self.logarithmic and (cells <= 0).any():
            raise ValueError(f"it has a log scale, so it must be above zero; got {cells[cells <= 0].flat[0]}")
        return cells.astype(float)

    def decode(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `encode`."""
        return values

    def within(self, ends: Any) -> "Variable":
        """An input of the same kind, between other ends."""
        return Real(*_pair(ends), self.logarithmic)


def _pair(ends: Any) -> tuple[float, float]:
    pair = np.asarray(ends)
    if pair.shape != (2,) or pair.dtype.kind not in "iuf":
        raise ValueError(
            f"expected (lower, upper), a SciPy distribution, or an input from js.space; got {ends!r}. For a "
            "list of values, use js.space.levels or js.space.categorical."
        )
    return float(pair[0]), float(pair[1])


@dataclass(frozen=True, repr=False)
class Real(Variable):
    lower: float
    upper: float
    logarithmic: bool = False

    @property
    def ends(self) -> tuple[float, float]:
        return self.lower, self.upper

    def __repr__(self) -> str:
        return f"{'log' * self.logarithmic}({self.lower:g}, {self.upper:g})"

    def check(self) -> None:
        super().check()
        if self.logarithmic and self.lower <= 0:
            raise ValueError(f"a log scale must lie above zero; got {self.ends}")

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        if self.logarithmic:
            return self.snap(self.lower ** (1 - unit) * self.upper**unit)
        return self.snap((1 - unit) * self.lower + unit * self.upper)


@dataclass(frozen=True, repr=False)
class Integer(Variable):
    lower: float
    upper: float

    continuous = False

    @property
    def ends(self) -> tuple[float, float]:
        return self.lower, self.upper

    def __repr__(self) -> str:
        return f"integer({self.lower:.0f}, {self.upper:.0f})"

    def check(self) -> None:
        if not (all(float(end).is_integer() for end in self.ends) and self.lower <= self.upper):
            raise ValueError(f"its ends must be whole numbers, with lower ≤ upper; got {self.ends}")

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        return self.snap(self.lower + np.floor(unit * (self.upper - self.lower + 1)))

    def snap(self, values: np.ndarray) -> np.ndarray:
        return np.clip(np.round(values), *self.ends)

    def decode(self, values: np.ndarray) -> np.ndarray:
        return (
            values.astype(int) if np.all(values == np.round(values)) and np.isfinite(values).all() else values
        )

    def within(self, ends: Any) -> Variable:
        lower, upper = _pair(ends)
        return Integer(np.ceil(lower), np.floor(upper))


@dataclass(frozen=True, repr=False)
class Discrete(Variable):
    """A list of levels. A model sees `ordered` ones as a number, and a category as an indicator for each."""

    labels: tuple[Any, ...]
    codes: tuple[float, ...]  # the number for each label
    ordered: bool
    borrowed: int = 0  # of the last labels: those that a model knows, and that no run is proposed at

    continuous = False

    @staticmethod
    def of(labels: Iterable[Any], ordered: bool) -> "Discrete":
        listed = [each.item() if isinstance(each, np.generic) else each for each in labels]
        if not all(isinstance(each, int | float) for each in listed):
            return Discrete(tuple(listed), tuple(map(float, range(len(listed)))), ordered)
        listed = sorted(listed) if ordered else listed
        return Discrete(tuple(listed), tuple(map(float, listed)), ordered)

    @property
    def ends(self) -> tuple[float, float]:
        return min(self.codes), max(self.codes)

    def __repr__(self) -> str:
        return f"{'levels' if self.ordered else 'categorical'}({list(self.labels)})"

    def check(self) -> None:
        labels = self.labels
        if not 0 < len(labels) <= MOST_LEVELS:
            raise ValueError(f"it must have from 1 to {MOST_LEVELS:,} levels; got {len(labels):,}")
        if not (
            all(isinstance(each, str) for each in labels)
            or labels == self.codes
            and np.isfinite(labels).all()
        ):
            kinds = {type(each).__name__: each for each in labels}
            raise ValueError(f"its levels must be all text or all finite numbers; got {list(kinds.values())}")
        if len(set(labels)) < len(labels):
            raise ValueError(f"the level {max(labels, key=labels.count)!r} is listed more than once")

    def places(self, values: np.ndarray) -> np.ndarray:
        """The place of the level that is nearest to each encoded value."""
        order = np.argsort(self.codes)
        codes = np.array(self.codes)[order]
        return order[np.searchsorted((codes[1:] + codes[:-1]) / 2, values)]

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        return np.array(self.codes)[np.minimum(unit * len(self.codes), len(self.codes) - 1).astype(int)]

    def snap(self, values: np.ndarray) -> np.ndarray:
        return np.array(self.codes)[self.places(values)]

    def _unknown(self, level: Any) -> ValueError:
        by_spelling = {str(label).casefold(): label for label in self.labels}
        (nearest,) = difflib.get_close_matches(str(level).casefold(), by_spelling, 1, 0)
        listed = ", ".join(map(repr, self.labels[:12])) + ", …" * (len(self.labels) > 12)
        return ValueError(
            f"it has no level {level!r}. The nearest is {by_spelling[nearest]!r}, among {listed}. To predict "
            "at a level that no run has, declare it in the fit's space=."
        )

    def encode(self, cells: np.ndarray) -> np.ndarray:
        if cells.dtype != object:
            values = cells.astype(float)
            nearest = np.where(np.isnan(values), np.nan, self.snap(values))
            if (unknown := np.abs(values - nearest) > 1e-6 * np.abs(nearest)).any():
                raise self._unknown(cells[unknown].flat[0].item())
            return nearest
        codes = dict(zip(self.labels, self.codes, strict=True)) | {None: np.nan}
        for cell in cells.flat:
            if cell not in codes:
                raise self._unknown(cell)
        return np.reshape([codes[cell] for cell in cells.flat], cells.shape)

    def decode(self, values: np.ndarray) -> np.ndarray:
        return np.array(self.labels)[self.places(values)]

    def within(self, ends: Any) -> Variable:
        """The levels in a list; or of ordered numbers, those between two ends."""
        if self.ordered and self.labels == self.codes:
            lower, upper = _pair(ends)
            kept = [lower <= code <= upper for code in self.codes]
        else:
            kept = list(np.isin(self.codes, self.encode(np.array(ends, object).ravel())))
        labels, codes = (
            tuple(each for each, keep in zip(items, kept, strict=True) if keep)
            for items in (self.labels, self.codes)
        )
        return Discrete(labels, codes, self.ordered)


def is_category(variable: Variable) -> bool:
    """Whether an input's levels have no order."""
    return isinstance(variable, Discrete) and not variable.ordered


def real(ends: Any) -> Real:
    """A real number between a user's two ends."""
    return Real(*_pair(ends))


def log(lower: float, upper: float) -> Real:
    """A positive number that ranges over decades. Designs spread it, and models see it, by its logarithm.

    Examples:
        >>> space = js.Space({"viscosity": js.space.log(1e-6, 1e-2)})
    """
    return Real(float(lower), float(upper), True)


def integer(lower: int, upper: int) -> Integer:
    """A whole number from `lower` to `upper`, both included.

    Examples:
        >>> space = js.Space({"plies": js.space.integer(2, 12)})
    """
    return Integer(float(lower), float(upper))


def levels(values: Iterable[Any]) -> Discrete:
    """One of some ordered values: numbers, such as sheet gauges; or text, from the lowest to the highest.

    Examples:
        >>> space = js.Space({"gauge": js.space.levels([0.8, 1.0, 1.6])})
    """
    return Discrete.of(values, True)


def categorical(labels: Iterable[Any]) -> Discrete:
    """One of some levels that have no order, such as materials. They may be text or numbers.

    Examples:
        >>> space = js.Space({"alloy": js.space.categorical(["Al", "Ti"])})
    """
    return Discrete.of(labels, False)
