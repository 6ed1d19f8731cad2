"""From a user's runs to the arrays of the model for many runs. Each result has the outputs first."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxsurr import inputs
from jaxsurr.box import Box
from jaxsurr.compiling import jit
from jaxsurr.mapping import each
from jaxsurr.model import Model, outputs_first
from jaxsurr.numerics import is_concrete, pick
from jaxsurr.prediction import predict_mean
from jaxsurr.runs import Runs
from jaxsurr.screening import screen
from jaxsurr.status import Status
from jaxsurr.vecchia import ordering
from jaxsurr.vecchia.leaves import Leaves
from jaxsurr.vecchia.local import Local

Advance = Callable[[float], Any]  # is told each share of some work as it is done

_PIECE = 2**13  # rows between two reports of progress


def require_values(*trees: Any) -> None:
    """Refuse data that `jit`, `vmap` or `grad` is tracing."""
    if not is_concrete(trees, jax.device_put(0)):
        raise ValueError(
            "the Vecchia model finds neighbours on the host, so it cannot be fitted or updated under jit, "
            "vmap or grad. Fit it outside: its predictions work inside."
        )


@jit()
def _screened(given: Runs, first: Array, exact: Array) -> tuple[Runs, Status, Array]:
    def of_output(column: tuple[Array, ...]) -> tuple[Runs, Status, Array]:
        y, noise, first, exact = column
        return screen(given.replace(y=y, noise=noise), Status.clean(y.dtype), exact, first)

    runs, statuses, repeated = each(
        of_output, (outputs_first(given.y), outputs_first(given.noise), first, exact)
    )
    return runs, statuses.worst(), repeated.any(1)


def screened(given: Runs, exact: Any) -> tuple[Runs, Status, np.ndarray]:
    """`screening.screen` of each output, and whether any of its repeated runs disagree."""
    used = given.mask > 0
    unit = np.asarray(Box.around(given.x[used]).to_unit(given.x))
    quiet, which = np.unique(
        (np.asarray(outputs_first(given.noise)) == 0) & used, axis=0, return_inverse=True
    )
    first = np.stack([ordering.first_at_site(unit, among) for among in quiet])[which.ravel()]
    runs, status, replicated = _screened(given, first, np.broadcast_to(exact, len(first)))
    status.raise_if_failed()
    return jax.device_get(runs), status, np.asarray(replicated)


def trend_at(trend: Model, x: np.ndarray, mesh: Mesh | None, advance: Advance) -> np.ndarray:
    """The trend (k, n) at x (n, d)."""
    count = -(-len(x) // _PIECE)
    values = []
    for piece in np.resize(x, (count, inputs.capacity(-(-len(x) // count)), x.shape[1])):
        values.append(np.asarray(predict_mean(trend, piece, mesh=mesh)).reshape(len(piece), -1))
        advance(1 / count)
    return np.concatenate(values)[: len(x)].T


def indexed(locals: Local) -> Local:
    """The processes of all the outputs, with the leaves of their runs."""
    tables = [np.asarray(pick(locals, k).in_lengths(x)) for k, x in enumerate(locals.runs.x)]
    return jax.device_put(locals.replace(leaves=Leaves.of(tables, list(np.asarray(locals.runs.mask) > 0))))
