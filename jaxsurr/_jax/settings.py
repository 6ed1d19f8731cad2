"""`js.setup`: the only place where the package changes a setting of JAX."""

import os

import jax
from jax.experimental.compilation_cache.compilation_cache import reset_cache
from platformdirs import user_cache_dir


def setup() -> None:
    """Turn on float64, and keep compiled code for later scripts. Call it before making any JAX array.

    The code goes to JAX's persistent cache: in the folder that you have set, as by
    `JAX_COMPILATION_CACHE_DIR`, or else in `jaxsurr` within your cache folder. Deleting it is always safe.

    Examples:
        >>> js.setup()
    """
    jax.config.update("jax_enable_x64", True)
    settings = jax.config.values
    if settings["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", os.path.join(user_cache_dir("jaxsurr", False), "jax"))
        reset_cache()  # or a process that has compiled already would go on without it
    # By default JAX keeps only what took a second to compile, and a script is many quicker programs.
    if settings["jax_persistent_cache_min_compile_time_secs"] == 1.0:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
