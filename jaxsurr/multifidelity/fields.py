"""Fields at several fidelities: each is ρ times the one below, plus a field of the discrepancy."""

from typing import Any

import jax
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxsurr import _checks as checks
from jaxsurr._jax.numerics import eps
from jaxsurr._jax.pytree import namespace, on_host
from jaxsurr._model.correlated import error_modes
from jaxsurr._model.dataset import Runs
from jaxsurr._model.schema import Schema
from jaxsurr.fields.fitting import fit_runs
from jaxsurr.fields.model import Field
from jaxsurr.space.space import Space

_PRIOR_STD = 0.1  # of each output's ρ about that of all, as a share of it


def _rho(below: Array, y: Array, mask: Array, scale: Array) -> Array:
    """The slope (k,) of y on the fidelity `below` (n, k): that of all the outputs, moved towards its own."""
    xp, rows, used = namespace(below, y, mask), mask.sum(), mask[:, None] > 0
    a, b = (xp.where(used, each, 0) / scale[None] for each in (below, y))
    a, b = (each - each.sum(0, keepdims=True) / rows * used for each in (a, b))
    squares, products = (a * a).sum(0) + eps(a) ** 2, (a * b).sum(0)
    common = products.sum() / squares.sum()
    scatter = ((b - (products / squares)[None] * a) ** 2).sum(0) / xp.maximum(rows - 2, 1)
    ridge = scatter / (_PRIOR_STD**2 * common**2 + eps(a))
    return (products + ridge * common) / (squares + ridge)


def _on_top(lower: Field, runs: Runs, schema: Schema, tol: Array | None) -> Field:
    below, own = lower.means(runs.sites), on_host(lower)
    rho = _rho(below, runs.y, runs.mask, own.scale)
    top = on_host(fit_runs(runs, schema, tol, y=runs.y - rho[None] * below))
    xp, carried = namespace(top, own), rho * own.typical_std
    errors = xp.concatenate([top.error_modes * top.typical_std[None], own.error_modes * carried[None]])
    typical = xp.hypot(top.typical_std, carried)
    modes = error_modes(errors / (typical + (typical == 0))[None])
    top = top.replace(
        status=top.status.after(own.status) if xp is not np else top.status, lower=lower, rho=rho
    )
    return jax.device_put(
        top.replace(error_modes=modes, typical_std=typical, scale=xp.maximum(top.scale, abs(rho) * own.scale))
    )


def fit_fields(
    levels: list[tuple[Any, ...]], tol: float | None, space: Space | None, dtype: DTypeLike | None
) -> Field:
    """The costliest fidelity's field, from a user's x, y, noise and mask for each."""
    model: Any = None
    for number, (x, y, _, mask) in enumerate(levels):
        if model is not None and space is None:
            x = checks.points(x, model.schema, f"x[{number}]", check=False)[0]
        runs, schema = checks.field_runs(x, y, mask, dtype, space)
        tolerance = checks.number("tol", tol, schema.dtype, zero=True)
        if model is None:
            model = fit_runs(runs, schema, tolerance)
            continue
        if schema.rows < 3:
            raise ValueError(
                f"each fidelity but the first needs 3 runs or more; got {schema.rows} in x[{number}]"
            )
        model = _on_top(model, runs, schema._replace(names=model.schema.names, space=model.space), tolerance)
    return model
