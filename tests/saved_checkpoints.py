"""A loop of each kind, whose checkpoints are among the fixtures."""

import json
import sys
from pathlib import Path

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


def study(path):
    """One with a space, named outputs, two solvers, and runs that are finished, failed and pending."""
    space = js.Space({"span": js.space.log(1, 9), "alloy": js.space.categorical(["Al", "Ti"])})
    outputs = {"mass": "minimize", "range": "maximize", "stress": (None, 2.0), "mesh": "record"}
    return js.Study(space, outputs, key=KEY, path=path, budget=40, costs=[0.2, 1])


if __name__ == "__main__":  # writes the fixtures of this release's format into a folder
    jax.config.update("jax_enable_x64", True)
    folder = Path(sys.argv[1])
    found = {name: answers(loop(lambda f: f, 8, folder / f"{name}.json")) for name, loop in LOOPS.items()}
    (folder / "answers.json").write_text(json.dumps(found) + "\n")
    first, second, _ = (own := study(folder / "study.json")).ask(3)
    own.tell(first.id, {"mass": 1.0, "range": 2.0, "stress": 0.5})
    own.tell(second.id, failure="the mesher crashed")
