"""Simulators that other processes can import."""

import numpy as np


def bowl(x):
    return (x[0] - 0.3) ** 2 + 2 * (x[1] - 0.6) ** 2


def crashing_bowl(x):
    if x[0] > 0.7:
        raise FloatingPointError("the solver diverged")
    return np.nan if x[1] < 0.25 else bowl(x)


def tell_from_another_process(path, trial):
    import jax

    import jaxsurr as js

    jax.config.update("jax_enable_x64", True)
    js.Study([(0, 1)] * 2, key=jax.random.key(0), path=path, initial=[[0, 0]]).tell(trial.id, bowl(trial.x))


TIMES = np.linspace(0, 4, 80)


def ringing(x):
    """A damped wave (m, 80) for points (m, 2). It starts at one, whatever they are."""
    damping, frequency = np.atleast_2d(x).T[:, :, None]
    return np.exp(-(0.2 + damping) * TIMES) * np.cos((2 + 2 * frequency) * TIMES)
