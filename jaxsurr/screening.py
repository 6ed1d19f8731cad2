"""The checks on values that run inside a compiled fit, and report through its status."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxsurr.box import Box
from jaxsurr.numerics import is_concrete
from jaxsurr.runs import Runs
from jaxsurr.status import Code, Status


def noise_form(noise: Any) -> str:
    """How a user's `noise` argument was given."""
    if noise is None:
        return "estimated"
    if np.ndim(noise) > 0:
        return "per row"
    return "zero" if is_concrete(noise) and np.asarray(noise) == 0 else "one number"


def screen(runs: Runs, status: Status, exact: bool) -> tuple[Runs, Status]:
    """Cleaned runs, and `status` with what is wrong with them.

    A row that only repeats another is masked. With `exact`, rows of zero noise must agree; otherwise
    a disagreement shows that the data are noisy, and then every repeat is evidence and stays.
    """
    runs, sound = runs.cleaned()
    status = status.flag(~sound, Code.BAD_VALUES)
    repeats = runs.repeats(Box.around(runs.x))
    disagree = repeats.conflicts.any()
    runs = runs.without(repeats.agrees & (exact | ~disagree))
    rows = runs.mask.sum()
    return runs, status.flag(exact & disagree, Code.CONFLICT, *repeats.pair).flag(rows < 2, Code.TOO_FEW_RUNS, rows)


def flag_new_inputs(status: Status, box: Box, runs: Runs) -> Status:
    """`status`, failed if `runs` vary an input that is constant in `box`."""
    woken = Box.around(runs.x).varies & ~box.varies
    return status.flag(woken.any(), Code.NEW_INPUT_VARIES, jnp.argmax(woken))
