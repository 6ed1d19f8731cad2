"""The periodic correlation, and the periodogram from which a search for its period starts."""

import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from jaxsurr._jax.batching import in_chunks, map_rows
from jaxsurr._jax.numerics import dot
from jaxsurr.kernels import _pairwise as pairwise
from jaxsurr.kernels.base import Kernel, compiled
from jaxsurr.kernels.parameters import FreeParameter, Parameter, by_input, checked, given_or_free, is_free
from jaxsurr.space.box import Box

_PER_CYCLE = 8  # frequencies that are tried, for each further cycle over an input's range
_MOST_CYCLES = 1000
_PEAKS = 6
_NO_PERIOD = 4.0  # in ranges of the input: so long a period that nothing repeats


def _likely_periods(unit: Array, y: Array, mask: Array) -> Array:
    """Periods (c,) at the highest peaks of Lomb's periodogram of y (n, k), along values (n,) in [0, 1]."""
    cycles = (
        np.arange(_PER_CYCLE // 2, _PER_CYCLE * min(max(len(unit) // 2, 2), _MOST_CYCLES) + 1) / _PER_CYCLE
    )
    cycles = cycles.astype(unit.dtype)

    def explained(count: Array) -> Array:
        """The sum of squares that a sinusoid of so many cycles takes out of y."""
        angle = 2 * jnp.pi * count * unit
        waves = jnp.stack([jnp.cos(angle), jnp.sin(angle)])
        waves = (waves - jnp.mean(waves, 1, keepdims=True, where=mask[None] > 0)) * mask[None]
        (cc, cs), (_, ss) = dot(waves, waves.T) + 1e-4 * jnp.eye(2, dtype=unit.dtype)
        c, s = dot(waves, y)
        return jnp.sum(ss * c * c - 2 * cs * c * s + cc * s * s) / (cc * ss - cs * cs)

    # Beyond half a cycle for each distinct value, the peaks of a regular grid are aliases.
    distinct = 1 + jnp.sum(jnp.diff(jnp.sort(unit)) > 1e-6)
    power = jnp.where(2 * cycles <= distinct, in_chunks(jax.vmap(explained), cycles, 128), 0.0)
    is_peak = (power > jnp.roll(power, 1)) & (power >= jnp.roll(power, -1))
    periods = 1 / jnp.asarray(cycles)[lax.top_k(jnp.where(is_peak, power, 0.0), _PEAKS)[1]]
    # The strongest wave may be a harmonic of the period, and a few cycles may have been taken for a drift.
    multiples, long = np.array([2, 3], unit.dtype), np.append(1 / np.arange(1, 3, 0.125), _NO_PERIOD)
    return jnp.concatenate([periods, periods[0] * multiples, long.astype(unit.dtype)])


class Periodic(Kernel):
    period: Parameter
    smoothness: Parameter

    name = "periodic"
    is_correlation = True

    @property
    def estimates_lengths(self) -> bool:
        return self.period is None

    @compiled
    def __call__(self, a: Array, b: Array | None = None) -> Array:
        period, smoothness = (by_input(name, value, a.shape[1]) for name, value in self.parameters.items())
        origin = (a if b is None else b)[:1]

        def on_circles(x: Array) -> Array:
            """Points whose squared distance is Σ 4·sin²(π(aⱼ − bⱼ)/pⱼ)/ℓⱼ²."""
            angle = 2 * jnp.pi * (x - origin) / period
            return jnp.concatenate([jnp.cos(angle) / smoothness, jnp.sin(angle) / smoothness], 1)

        return jnp.exp(-pairwise.squared_distances(on_circles(a), on_circles(a if b is None else b)) / 2)

    def unknowns(self, box: Box, release: bool = False) -> Self:
        shape = box.lower.shape
        period = FreeParameter(
            box.width,
            shape,
            "log",
            (-9.0, 4.0),
            start=math.log(_NO_PERIOD),
            prior_mean=-1.0,
            prior_std=2.0,
            candidates=box.width[None],
        )
        smoothness = FreeParameter(
            box.unit_diagonal, shape, "log", (-5.0, 7.0), start_offset=1.0, prior_std=1.5
        )
        return self.replace(
            period=given_or_free("period", self.period, period, box, release),
            smoothness=given_or_free("smoothness", self.smoothness, smoothness, box, release),
        )

    def lengths(self, box: Box) -> Array:
        # For a small difference h, the correlation is exp(−(h/length)²).
        return jnp.broadcast_to(self.period * self.smoothness / (2**0.5 * jnp.pi), box.lower.shape)

    def with_candidates(self, x: Array, y: Array, mask: Array) -> Self:
        if not is_free(self.period):
            return self
        box = Box.around(x)
        periods = map_rows(lambda unit: _likely_periods(unit, y, mask), box.to_unit(x).T)
        return self.replace(period=self.period.replace(candidates=periods.T * box.width[None]))


def periodic(period: ArrayLike | None = None, smoothness: ArrayLike | None = None) -> Periodic:
    """The correlation exp(−2·Σ sin²(π(aⱼ − bⱼ)/pⱼ)/ℓⱼ²), for a response that repeats.

    Multiply it by a Matérn for a pattern that changes slowly, and add one for a drift.

    Args:
        period: p, in the units of x: one number or (d,). None estimates one per input, starting from the
            peaks of the periodogram, with up to half as many cycles as the input has distinct values.
        smoothness: ℓ, one number or (d,). Above about 2 the response is a sinusoid, and the smaller ℓ is,
            the more harmonics it has. None estimates one per input.

    Examples:
        >>> R = js.kernels.periodic(period=0.5, smoothness=1.0)(x)
    """
    return Periodic(checked("period", period), checked("smoothness", smoothness))
