"""Support for JAX programs, which knows nothing of surrogates."""
