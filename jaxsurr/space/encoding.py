"""From encoded points, with a number for each input, to the features that a model works on."""

from typing import NamedTuple

import numpy as np
from jax import Array

from jaxsurr._jax.pytree import Record, namespace, on_host, static
from jaxsurr.space.box import Box


class Condition(NamedTuple):
    """That an input matters only where its parent takes some values."""

    values: Array  # the parent's
    default: Array  # the input's value everywhere else


def _matches(values: Array, codes: Array) -> Array:
    """Whether each of the values (m,) is each of the codes (L,), but for rounding."""
    return (
        abs(values[:, None] - codes[None])
        <= 1e-6 * abs(codes[None]) + 1e-9 * abs(codes).max(initial=0) + 1e-12
    )


class Encoding(Record):
    """A category's features are an indicator for each level, and a log scale's is the logarithm."""

    codes: tuple[Array | None, ...]  # of each input that is a category
    conditions: tuple[Condition, ...]
    logarithmic: tuple[bool, ...] = static()
    links: tuple[tuple[int, int], ...] = static()  # the input and the parent of each condition, parents first

    @property
    def owners(self) -> np.ndarray:
        """The input (q,) that each feature belongs to."""
        return np.repeat(
            np.arange(len(self.codes)), [1 if each is None else len(each) for each in self.codes]
        )

    @property
    def groups(self) -> np.ndarray | None:
        """Whether each feature is an indicator of each category (q, categories); None if there is none."""
        categories = [j for j, codes in enumerate(self.codes) if codes is not None]
        return self.owners[:, None] == np.array(categories)[None] if categories else None

    def settled(self, points: Array) -> Array:
        """Points (m, d) with each input at its default wherever it does not matter."""
        xp, (own, points) = namespace(self, points), on_host((self, points))
        matters: dict[int, Array] = {}
        for (child, parent), (values, default) in zip(self.links, own.conditions, strict=True):
            met = _matches(points[:, parent], values).any(1) & matters.get(parent, True)
            matters[child] = met & matters.get(child, True)
            idle = ~met[:, None] & (np.arange(points.shape[1]) == child)[None]
            points = xp.where(idle, xp.asarray(default, points.dtype), points)
        return points

    def features(self, points: Array) -> Array:
        """The features (m, q) of points (m, d). They are NaN at a value that is no code of its category."""
        xp, points, blocks = namespace(self, points), self.settled(points), []
        for j, codes in enumerate(on_host(self.codes)):
            if codes is None:
                with np.errstate(all="ignore"):  # in rows that are masked
                    blocks.append(
                        xp.log(points[:, j : j + 1]) if self.logarithmic[j] else points[:, j : j + 1]
                    )
            else:
                chosen = _matches(points[:, j], codes)
                blocks.append(xp.where(chosen.any(1, keepdims=True), chosen, np.nan).astype(points.dtype))
        return xp.concatenate(blocks, 1)

    def points(self, features: Array) -> Array:
        """The inverse of `features`."""
        xp, features, columns = namespace(self, features), on_host(features), []
        for j, codes in enumerate(self.codes):
            own = features[:, self.owners == j]
            if codes is None:
                columns.append(xp.exp(own[:, 0]) if self.logarithmic[j] else own[:, 0])
            else:
                columns.append(xp.asarray(codes, own.dtype)[own.argmax(1)])
        return xp.stack(columns, 1)

    def extent(self, features: Box) -> Box:
        """The smallest box around the points whose features have this extent."""
        xp, box = namespace(self, features), on_host(features)
        ends = list(self.points(xp.stack([box.lower, box.upper])).T)
        for j, codes in enumerate(self.codes):
            if codes is not None:
                met = xp.where(box.upper[self.owners == j] > 0, xp.asarray(codes, box.upper.dtype), np.nan)
                ends[j] = xp.stack([xp.nanmin(met), xp.nanmax(met)])
        return Box(*xp.stack(ends, 1))
