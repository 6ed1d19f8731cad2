"""A vortex-lattice model of the Goland wing, which stands in for the Euler solver of Lambe (2012).

The wing is flat and rectangular, with a semi-span of 20 ft and a chord of 6 ft, in incompressible flow.
Each half has 20 trailing-edge surfaces of equal span and a quarter of the chord, deflected as on the other
half. A design x holds their deflections from root to tip, then the angle of attack, all in degrees.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

SURFACES = 20
BOUNDS = np.array([(-10.0, 10.0)] * SURFACES + [(-5.0, 10.0)])
REQUIRED_LIFT = 0.5

_STRIPS, _PANELS = 2 * SURFACES, 8  # along the semi-span, and along the chord
_FADE = 10.0  # the deflection at which a surface has lost 29% of its effect, as its flow separates


def _downwash(x: np.ndarray, y: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """At (x, y), from a unit horseshoe vortex that is bound along x = 0 from `left` to `right`."""

    def corner(offset: np.ndarray) -> np.ndarray:
        return (1 + np.hypot(x, offset) / x) / offset

    return (corner(y - left) - corner(y - right)) / (4 * np.pi)


def wing(semi_span: float = 20.0, chord: float = 6.0) -> Callable[[jax.Array], jax.Array]:
    """A JAX function from a design (21,) to the coefficients of lift and of induced drag (2,)."""
    # A lattice that stops a quarter of a strip short of the tip converges much faster.
    width = semi_span / (_STRIPS + 0.25)
    edges = width * np.arange(_STRIPS + 1)
    middles = edges[:-1] + width / 2

    def with_mirror(x: np.ndarray, y: np.ndarray, strips: np.ndarray) -> np.ndarray:
        inner, outer = edges[strips], edges[strips + 1]
        return _downwash(x, y, inner, outer) + _downwash(x, y, -outer, -inner)

    # Each panel has its vortex at a quarter of its chord, and lets no flow through at three quarters.
    strip, panel = np.divmod(np.arange(_STRIPS * _PANELS), _PANELS)
    behind = (panel[:, None] - panel[None] + 0.5) * chord / _PANELS
    influence = with_mirror(behind, middles[strip, None], strip[None])
    moved_by = (strip[:, None] // 2 == np.arange(SURFACES)[None]) & (panel >= 0.75 * _PANELS)[:, None]
    per_radian = np.linalg.solve(influence, np.c_[moved_by, np.ones(len(strip))])
    per_radian = per_radian.reshape(_STRIPS, _PANELS, -1).sum(1)
    trefftz = with_mirror(np.array(1e9), middles[:, None], np.arange(_STRIPS)[None])

    @jax.jit
    def coefficients(x: jax.Array) -> jax.Array:
        deflections = x[:SURFACES] / jnp.sqrt(1 + (x[:SURFACES] / _FADE) ** 2)
        circulation = per_radian @ jnp.sin(jnp.deg2rad(jnp.append(deflections, x[SURFACES])))
        return (
            jnp.stack([2 * circulation.sum(), circulation @ trefftz @ circulation])
            * width
            / (semi_span * chord)
        )

    return coefficients


goland = wing()


def drag_and_missing_lift(x: np.ndarray) -> np.ndarray:
    """The objective and the constraint of the design problem."""
    lift, drag = np.asarray(goland(x))
    return np.array([drag, REQUIRED_LIFT - lift])


def least_drag() -> float:
    """The optimum that a gradient solver finds on the lattice itself."""
    from scipy.optimize import NonlinearConstraint, minimize

    jacobian = jax.jit(jax.jacrev(goland))
    lift = NonlinearConstraint(
        lambda x: goland(x)[0], REQUIRED_LIFT, np.inf, lambda x: np.array(jacobian(x)[:1])
    )
    found = minimize(
        lambda x: (1e4 * goland(x)[1], 1e4 * np.array(jacobian(x)[1])),
        np.append(np.zeros(SURFACES), 6.0),
        method="SLSQP",
        jac=True,
        bounds=BOUNDS,
        constraints=lift,
        tol=1e-10,
    )
    return float(found.fun) / 1e4
