"""A loop of each kind, whose checkpoints are among the fixtures."""

import jax
import numpy as np
from helpers import X, Y

import jaxsurr as js

SQUARE, KEY = [(0, 1), (0, 1)], jax.random.key(0)
QUICK = {"progress": False, "fit": js.kriging.fit}


def response(x):
    return np.sin(5 * x[0]) + x[1] ** 2


def constrained(x):
    return (response(x), 0.3 - x[1]) if x[0] < 0.9 else np.nan


# Each takes the simulator's wrapper, the budget and the checkpoint's path.
LOOPS = {
    "explore": lambda wrap, budget, path: js.explore(
        wrap(response), SQUARE, budget, key=KEY, x=X[:3], y=Y[:3], checkpoint=path, label="wing", **QUICK
    ),
    "constrained": lambda wrap, budget, path: js.minimize(
        wrap(constrained), SQUARE, budget, key=KEY, constraints=1, batch=2, checkpoint=path, **QUICK
    ),
    "refine": lambda wrap, budget, path: js.refine(
        wrap(response), X[:5], X, 0.0, budget=budget, checkpoint=path, **QUICK
    ),
}


def answers(history):
    """What a user can get from a checkpoint, as plain data."""
    arrays = {
        name: getattr(history, name).tolist() for name in ("x", "y", "constraints", "round", "feasible")
    }
    return arrays | {"failures": list(map(list, history.failures.items())), "best_y": history.best_y}
