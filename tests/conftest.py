import gc
import json
import os
from pathlib import Path

# The suite runs in two processes, whose BLAS threads would otherwise spin against each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Tracing and compiling make millions of small objects. These make them cheaper to allocate and to collect.
os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1:glibc.malloc.tcache_count=4000")
gc.set_threshold(100_000, 50, 100)
os.environ["MPLBACKEND"] = "Agg"

import jax  # noqa: E402
import numpy as np  # noqa: E402
import pytest  # noqa: E402
from jax.experimental.compilation_cache.compilation_cache import reset_cache  # noqa: E402

from jaxsurr._jax.compile import OPTIONS  # noqa: E402

# Most of the suite's time is compilation. Eager calls keep the options that users get, while the tests' own
# `jit`, whose programs run once on a few rows, is not optimised at all.
# Both cores are busy, so splitting a compilation between them would only add work.
FLAGS = OPTIONS | {"xla_backend_optimization_level": 0, "xla_cpu_parallel_codegen_split_count": 1}
os.environ.setdefault("XLA_FLAGS", " ".join(f"--{name}={value}".lower() for name, value in FLAGS.items()))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
jax.config.update("jax_traceback_in_locations_limit", 0)
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_numpy_rank_promotion", "raise")


def pytest_collection_modifyitems(items):
    """The longest files first, so that the two processes finish together."""
    first = ("test_hard_inputs", "test_transformations", "test_loops", "test_ensemble", "test_stochastic")
    items.sort(key=lambda item: first.index(item.path.stem) if item.path.stem in first else len(first))


def pytest_runtest_setup(item):
    if item.get_closest_marker("cpu_only") and jax.default_backend() != "cpu":
        pytest.skip("an accelerator works in wider blocks")


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory, worker_id):
    """One cache for this run of the suite and its children, unless several runs have been given one."""
    base = tmp_path_factory.getbasetemp()
    os.environ.setdefault(
        "JAX_COMPILATION_CACHE_DIR", str((base if worker_id == "master" else base.parent) / "compiled")
    )
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    reset_cache()


@pytest.fixture(autouse=True)
def few_programs_in_memory():
    """Drop the compiled programs before their pieces reach Linux's limit of 65,530 memory maps."""
    yield
    if (maps := Path("/proc/self/maps")).exists() and maps.read_bytes().count(b"\n") > 45_000:
        jax.clear_caches()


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
