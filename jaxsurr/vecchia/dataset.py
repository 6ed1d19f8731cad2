"""From a user's runs to the arrays of the model for many runs. Each result has the outputs first."""

import jax
import numpy as np
from jax import Array

from jaxsurr._jax.compile import jit
from jaxsurr._jax.pytree import PyTree, is_eager, pick
from jaxsurr._model.cleaning import clean_runs
from jaxsurr._model.dataset import Runs
from jaxsurr._model.outputs import map_outputs
from jaxsurr._model.status import Status
from jaxsurr.space.box import Box
from jaxsurr.vecchia import neighbours
from jaxsurr.vecchia.leaves import Leaves
from jaxsurr.vecchia.predictor import LocalKriging


def require_values(*trees: PyTree) -> None:
    """Refuse data that `jit`, `vmap` or `grad` is tracing."""
    if not is_eager(trees):
        raise ValueError(
            "the Vecchia model finds neighbours on the host, so it cannot be fitted or updated under jit, "
            "vmap or grad. Fit it outside: its predictions work inside."
        )


@jit()
def _cleaned_columns(given: Runs, first: Array, exact: Array) -> tuple[Runs, Status, Array]:
    status = Status.clean(given.y.dtype)
    runs, statuses, repeated = map_outputs(
        lambda column, *own: clean_runs(column, status, *own), given.columns, exact, first
    )
    return runs, statuses.worst(), repeated.any(1)


def cleaned_columns(given: Runs, exact: np.ndarray | bool) -> tuple[Runs, Status, np.ndarray]:
    """`clean_runs` of each output, and whether any of its repeated runs disagree."""
    used = given.mask > 0
    unit = np.asarray(Box.around(given.x[used]).to_unit(given.x))
    quiet, which = np.unique((np.asarray(given.noise.T) == 0) & used, axis=0, return_inverse=True)
    first = np.stack([neighbours.first_at_site(unit, among) for among in quiet])[which.ravel()]
    runs, status, replicated = _cleaned_columns(given, first, np.broadcast_to(exact, len(first)))
    status.raise_if_failed()
    return jax.device_get(runs), status, np.asarray(replicated)


def with_leaves(residuals: LocalKriging) -> LocalKriging:
    """The processes of all the outputs, with the leaves of their runs."""
    tables = [np.asarray(pick(residuals, k).in_lengths(x)) for k, x in enumerate(residuals.runs.x)]
    return jax.device_put(
        residuals.replace(leaves=Leaves.of(tables, list(np.asarray(residuals.runs.mask) > 0)))
    )
