"""`js.Space`: what each input of a study is, how the inputs are distributed, and which points may be run."""

import copy
import graphlib
import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from jax import Array
from numpy.typing import ArrayLike
from scipy.special import ndtri

from jaxsurr._jax.pytree import is_concrete, namespace
from jaxsurr.space.distributions import Random
from jaxsurr.space.encoding import Condition, Encoding
from jaxsurr.space.sampling import normal_to_unit
from jaxsurr.space.tables import Table, cells, chosen_columns, columns_of
from jaxsurr.space.variables import Discrete, Variable, is_category, real

_MOST_TRIALS = 2**17  # of the constraint, for each point that meets it


@dataclass(frozen=True)
class Constraint:
    """A user's `allowed`. A file holds no code, so a loaded one has none until it is supplied."""

    function: Callable[[Table], Any] | None = None

    def __call__(self, point: Table) -> bool:
        if self.function is None:
            raise ValueError(
                "this model's space has a constraint, and a file holds no code. Supply it with "
                "js.load(path, custom={'allowed': allowed}), or pass the js.Space as bounds."
            )
        return bool(self.function(point))


@contextmanager
def about(name: str, table: str = "") -> Iterator[None]:
    """A scope whose errors name an input, or a table's column."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{f'column {name!r} of {table}' if table else f'input {name!r}'}: {error}"
        ) from None


def is_declaration(value: object) -> bool:
    """Whether a value says more of an input than its range."""
    return isinstance(value, Variable) or hasattr(value, "ppf") or hasattr(value, "icdf")


def as_variable(name: str, value: Any, like: Variable | None = None) -> Variable:
    """A user's declaration, checked. A plain range keeps the kind of the input that it is `like`."""
    with about(name):
        if is_declaration(value):
            variable = value if isinstance(value, Variable) else Random.of(value)
        else:
            variable = real(value) if like is None else like.within(value)
        variable.check()
    return variable


class Space:
    """The inputs of a study, by name. It goes wherever `bounds` does, and into a fit as `space=`.

    Args:
        inputs: for each name, a range (lower, upper); `js.space.log`, `integer`, `levels` or `categorical`;
            or a frozen continuous distribution from `scipy.stats`.
        allowed: a known constraint, which no design or proposal breaks. It takes one point, as a dict from
            names to values, and returns whether that point may be run.
        correlation: that of the Gaussian copula, for pairs of inputs, as `{("load", "wind"): 0.6}`. Or its
            matrix, over all the inputs or over those with distributions.
        only_when: the levels of another input at which one matters, as `{"gap": {"flap": ["slotted"]}}`.
            Elsewhere it may be missing from a table, and is held at its middle value.

    Raises:
        ValueError: for a declaration that makes no sense, with the input's name.

    Examples:
        >>> space = js.Space({"span": (8, 12), "alloy": js.space.categorical(["Al", "Ti"])})
        >>> table = js.designs.latin_hypercube(space, 10, key=key)
    """

    def __init__(
        self,
        inputs: Mapping[str, Any],
        allowed: Callable[[Table], Any] | None = None,
        *,
        correlation: Any = None,
        only_when: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        if not (isinstance(inputs, Mapping) and inputs and all(isinstance(name, str) for name in inputs)):
            raise ValueError(f"a Space takes a dict from the inputs' names to their ranges; got {inputs!r}")
        if not (allowed is None or callable(allowed)):
            raise TypeError(f"allowed must be a function of one point, as a dict; got {allowed!r}")
        self.inputs = {name: self._declared(name, value) for name, value in inputs.items()}
        self.allowed = allowed if allowed is None or isinstance(allowed, Constraint) else Constraint(allowed)
        self.correlation = self._checked_correlation(correlation)
        self.only_when = {name: self._checked_parents(name, each) for name, each in (only_when or {}).items()}
        self.encoding  # noqa: B018  # which refuses a circle of conditions
        if self.allowed is not None and self.allowed.function is not None:
            self.sample(1, np.random.default_rng(0).random)

    _declared = staticmethod(as_variable)

    def _known(self, name: str, where: str) -> Variable:
        if name not in self.inputs:
            raise ValueError(f"{where} names {name!r}, but the inputs are {list(self.inputs)}")
        return self.inputs[name]

    def _by_pair(self, given: Any) -> dict[Any, Any]:
        if given is None or isinstance(given, Mapping | tuple):
            return dict(given or ())
        random = [name for name, each in self.inputs.items() if isinstance(each, Random)]
        names = (
            list(given.columns)
            if hasattr(given, "columns")
            else self.names
            if len(given) == len(self.names)
            else random
        )
        matrix = np.array(given, float).reshape(len(names), len(names))
        if not (np.allclose(matrix, matrix.T) and np.allclose(np.diag(matrix), 1)):
            raise ValueError
        return {(names[i], names[j]): matrix[i, j] for i, j in itertools.combinations(range(len(names)), 2)}

    def _checked_correlation(self, given: Any) -> tuple[tuple[tuple[str, str], float], ...]:
        try:
            pairs = tuple(((a, b), float(value)) for (a, b), value in self._by_pair(given).items() if value)
        except (TypeError, ValueError):
            raise ValueError(
                f"correlation must be a matrix, or a dict such as {{('a', 'b'): 0.6}}; got {given!r}"
            ) from None
        for pair, value in pairs:
            if any(is_category(self._known(name, "correlation")) for name in pair) or pair[0] == pair[1]:
                raise ValueError(f"a correlation needs two inputs, neither of them a category; got {pair}")
            if not abs(value) < 1 or dict(pairs).get(pair[::-1], value) != value:
                raise ValueError(
                    f"the correlation of {pair} must be one number between −1 and 1; got {value}"
                )
        if np.linalg.eigvalsh(self._copula(pairs))[0] <= 0:
            raise ValueError(
                f"the correlations {dict(pairs)} cannot hold together: they are not positive definite"
            )
        return pairs

    def _copula(self, pairs: tuple[tuple[tuple[str, str], float], ...]) -> np.ndarray:
        matrix = np.eye(len(self.inputs))
        for pair, value in pairs:
            i, j = map(self.names.index, pair)
            matrix[i, j] = matrix[j, i] = value
        return matrix

    def _checked_parents(self, name: str, parents: Any) -> dict[str, tuple[Any, ...]]:
        self._known(name, "only_when")
        with about(name):
            if not isinstance(parents, Mapping):
                raise ValueError(
                    f"only_when must give a dict such as {{'flap': ['slotted']}}; got {parents!r}"
                )
            for parent, values in parents.items():
                if self._known(parent, "only_when").continuous or not np.size(values):
                    raise ValueError(
                        f"it can depend only on some levels of a discrete input, unlike {parent!r}"
                    )
                with about(parent):
                    self.inputs[parent].encode(cells(values))
        return {parent: tuple(np.ravel(values).tolist()) for parent, values in parents.items()}

    def _key(self) -> tuple[Any, ...]:
        conditions = tuple((name, *parents.items()) for name, parents in self.only_when.items())
        return tuple(self.inputs.items()), self.allowed, self.correlation, conditions

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and isinstance(other, Space) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        further = {
            "allowed": self.allowed,
            "correlation": dict(self.correlation),
            "only_when": self.only_when,
        }
        return (
            f"Space({self.inputs}{''.join(f', {name}={value}' for name, value in further.items() if value)})"
        )

    def changed(self, **attributes: Any) -> Self:
        # A copy with attributes that have been checked.
        other = copy.copy(self)
        vars(other).update(attributes)
        return other

    @property
    def names(self) -> tuple[str, ...]:
        """The inputs' names, in the order of an encoded point."""
        return tuple(self.inputs)

    @property
    def feature_names(self) -> tuple[str, ...]:
        """Those of what a model works on: "log viscosity", "alloy=Al", "alloy=Ti" and so on."""
        return tuple(
            feature
            for name, each in self.inputs.items()
            for feature in (
                [f"{name}={label}" for label in each.labels]
                if isinstance(each, Discrete) and not each.ordered
                else ["log " * each.logarithmic + name]
            )
        )

    @property
    def encoding(self) -> Encoding:
        # The traceable map from encoded points to features.
        return _encoding(self.changed(allowed=None))

    def encode(self, table: Any, name: str = "the table") -> Array:
        """Encoded points (n, d), which pass through `jit`, `vmap` and `grad`; or for one point, (d,).

        A number stands for itself, and text for its place among the input's levels. `table` may also be an
        array with the inputs in order.
        """
        columns = columns_of(table)
        if columns is None:
            rows = table if hasattr(table, "shape") or not is_concrete(table) else np.array(table, object)
            rows, d = namespace(rows).asarray(rows), len(self.inputs)
            rows = (
                rows[..., None]
                if d == 1 and rows.ndim < 2
                else rows.reshape(0, d)
                if rows.shape == (0,)
                else rows
            )
            if rows.shape[-1:] != (d,) or rows.ndim > 2:
                raise ValueError(
                    f"{name} has shape {rows.shape}, but must have the {d} inputs {list(self.inputs)}"
                )
            columns = {key: rows[..., j] for j, key in enumerate(self.inputs)}
        optional = dict.fromkeys(self.only_when, np.nan)
        encoded = []
        for key, column in chosen_columns(name, optional | columns, self.names).items():
            with about(key, name):
                encoded.append(self.inputs[key].encode(cells(column)) if is_concrete(column) else column)
        xp, shapes = namespace(encoded), {np.shape(column) for column in encoded} - {()}
        if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
            raise ValueError(f"the columns of {name} must have one length; got the shapes {sorted(shapes)}")
        points = xp.stack(xp.broadcast_arrays(*encoded), -1)
        return self.encoding.settled(points.reshape(-1, len(encoded))).reshape(points.shape)

    def decode(self, points: ArrayLike) -> Table:
        """Encoded points (n, d) as a dict of columns; or one point (d,) as a dict of values."""
        rows = np.array(points, float)
        table = {name: each.decode(rows[..., j]) for j, (name, each) in enumerate(self.inputs.items())}
        return table if rows.ndim > 1 else {name: np.asarray(value).item() for name, value in table.items()}

    def marginals(self, unit: ArrayLike) -> np.ndarray:
        # Each input's quantiles (n, d), as if no input depended on another.
        columns = zip(self.inputs.values(), np.asarray(unit, float).T, strict=True)
        return np.stack([each.from_unit(column) for each, column in columns], 1)

    @property
    def copula(self) -> np.ndarray:
        # The correlation matrix (d, d) of the inputs' normal scores.
        return self._copula(self.correlation)

    def normal_scores(self, independent: np.ndarray) -> np.ndarray:
        # Standard normal rows (n, d), given that correlation.
        return independent @ np.linalg.cholesky(self.copula).T

    def from_unit(self, unit: ArrayLike) -> np.ndarray:
        """Encoded points (n, d) that follow the inputs' distributions, if `unit` is uniform in the unit cube.

        They may break the constraint.
        """
        unit = np.asarray(unit, float)
        if self.correlation:
            scores = self.normal_scores(ndtri(np.clip(unit, 1e-15, 1 - 1e-15)))
            unit = np.where(np.count_nonzero(self.copula, 0) > 1, normal_to_unit(scores), unit)
        return np.asarray(self.encoding.settled(self.marginals(unit)))  # type: ignore[arg-type]

    def snap(self, points: ArrayLike) -> np.ndarray:
        """Encoded points (n, d) moved to each input's nearest value. They may break the constraint."""
        columns = zip(self.inputs.values(), np.asarray(points, float).T, strict=True)
        snapped: Any = np.stack([each.snap(column) for each, column in columns], 1)
        return np.asarray(self.encoding.settled(snapped))

    def allows(self, points: ArrayLike) -> np.ndarray:
        """Whether each encoded point (n, d) meets the constraint."""
        if self.allowed is None:
            return np.ones(np.shape(points)[0], bool)
        rows = zip(*(column.tolist() for column in self.decode(points).values()), strict=True)
        try:
            return np.array([self.allowed(dict(zip(self.inputs, row, strict=True))) for row in rows], bool)
        except KeyError as error:
            raise ValueError(f"allowed asks for {error}, but the inputs are {list(self.inputs)}") from error

    def sample(self, count: int, draw: Callable[[tuple[int, int]], np.ndarray]) -> np.ndarray:
        # The first encoded points that meet the constraint, from a source of unit points of any shape.
        kept, tried = np.zeros((0, len(self.inputs))), 0
        for size in itertools.chain([count], itertools.repeat(max(count, 2048))):
            points = self.from_unit(draw((size, len(self.inputs))))
            kept, tried = np.r_[kept, points[self.allows(points)]], tried + size
            if len(kept) >= count or tried > _MOST_TRIALS * (1 + 4 * len(kept)):
                break
        if len(kept) < count:
            raise ValueError(
                f"only {len(kept)} of {tried:,} points meet the constraint on {list(self.inputs)}. "
                "Check it, or narrow the ranges. An equality is never met: compute one input from the others."
            )
        return kept[:count]


@lru_cache(32)
def _encoding(space: Space) -> Encoding:
    try:
        order = list(graphlib.TopologicalSorter(space.only_when).static_order())
    except graphlib.CycleError as error:
        raise ValueError(f"only_when goes round in a circle: {error.args[1]}") from None
    inputs, place = space.inputs, space.names.index
    links = [(child, parent) for child in order for parent in space.only_when.get(child, ())]
    conditions: Any = (
        (
            inputs[parent].encode(cells(space.only_when[child][parent])),
            inputs[child].from_unit(np.array([0.5]))[0],
        )
        for child, parent in links
    )
    codes: Any = (
        np.array(each.codes) if isinstance(each, Discrete) and not each.ordered else None
        for each in inputs.values()
    )
    return Encoding(
        tuple(codes),
        tuple(itertools.starmap(Condition, conditions)),
        tuple(each.logarithmic for each in inputs.values()),
        tuple((place(child), place(parent)) for child, parent in links),
    )
