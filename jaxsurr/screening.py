"""The checks on values that run inside a compiled fit, and report through its status."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurr.box import Box
from jaxsurr.inputs import is_zero
from jaxsurr.runs import Runs
from jaxsurr.status import Code, Status

KNOWN_NOISE = ("one number", "per row")  # the values of `noise_form` that give a variance above zero


def noise_form(noise: Any) -> str:
    """How a user's `noise` argument was given."""
    if noise is None:
        return "estimated"
    if np.ndim(noise) > 0:
        return "per row"
    return "zero" if is_zero(noise) else "one number"


def screen(runs: Runs, status: Status, exact: Any, first: Array | None = None) -> tuple[Runs, Status, Array]:
    """Cleaned runs, `status` with what is wrong with them, and the repeated rows (n,), if any disagree.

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
