"""The checks on values that run inside a compiled fit, and report through its status."""

import jax.numpy as jnp
from jax import Array

from jaxsurr._model.dataset import Runs
from jaxsurr._model.status import Code, Status
from jaxsurr.space.box import Box


def clean_runs(
    runs: Runs, status: Status, exact: Array | bool, first: Array | None = None
) -> tuple[Runs, Status, Array]:
    """A cleaned column, `status` with what is wrong with it, and the repeated rows (n,), if any disagree.

    A row that only repeats another is masked. With `exact`, rows of zero noise must agree; otherwise
    a disagreement shows that the data are noisy, and then every repeat is evidence and stays.
    `first` is as for `Runs.repeats`.
    """
    runs, sound = runs.cleaned()
    status = status.flag(~sound, Code.BAD_VALUES)
    repeats = runs.repeats(Box.around(runs.x), first)
    disagree = repeats.conflicts.any()
    runs = runs.without(repeats.agrees & (exact | ~disagree))
    rows = runs.mask.sum()
    status = status.flag(exact & disagree, Code.CONFLICT, *repeats.pair)
    return runs, status.flag(rows < 2, Code.TOO_FEW_RUNS, rows), disagree & repeats.shared


def flag_new_inputs(status: Status, box: Box, runs: Runs) -> Status:
    """`status`, failed if `runs` vary an input that is constant in `box`."""
    woken = Box.around(runs.x).varies & ~box.varies
    return status.flag(woken.any(), Code.NEW_INPUT_VARIES, jnp.argmax(woken))
