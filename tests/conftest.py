import json
import os
from pathlib import Path

# The suite runs in two processes, whose BLAS threads would otherwise spin against each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import jax  # noqa: E402
import numpy as np  # noqa: E402
import pytest  # noqa: E402

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("JAXSURR_DATA"):
        pytest.skip("set JAXSURR_DATA to the folder of outside data")
    return Path(os.environ["JAXSURR_DATA"])


@pytest.fixture(scope="session")
def table(data_folder):
    return lambda stem: np.loadtxt(data_folder / f"{stem}.csv", delimiter=",", skiprows=1)


@pytest.fixture(scope="session")
def reference(data_folder):
    """A function from a section of reference.json to its cases, each merged with its data."""
    whole = json.loads((data_folder / "reference.json").read_text())

    def cases(section):
        if "cases" not in whole[section]:
            return whole[section]
        merged = [whole["data"][case["data"]] | case for case in whole[section]["cases"]]
        return [{k: np.array(v) if isinstance(v, list) else v for k, v in case.items()} for case in merged]

    return cases


@pytest.fixture
def compilations():
    """A list that gains an entry each time XLA compiles anything."""
    seen = []

    def listen(event, duration, **_):
        if event == "/jax/core/compile/backend_compile_duration":
            seen.append(duration)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)
