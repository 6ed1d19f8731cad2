"""The default priors of a covariance. Those of a kernel's parameters stand with the kernel."""

import jax.numpy as jnp
from jax import Array

from jaxsurr._gp.problem import Covariance, ScaledProblem
from jaxsurr.kernels.base import Kernel, starting_variance
from jaxsurr.kernels.parameters import FreeParameter, Parameter
from jaxsurr.space.box import Box

NO_NUGGET = -80.0  # a log nugget that stands for none


def free_nugget(kernel: Kernel, box: Box) -> FreeParameter:
    """The ratio of the noise variance to σ², for a kernel of free parameters."""
    unit = starting_variance(kernel, box)
    return FreeParameter(unit, (), "log", (-36.0, 9.0), start=-5.0, prior_mean=-5.0, prior_std=10.0)


def free_covariance(
    kernel: Kernel, box: Box, sigma2: Parameter, known_part: bool, nugget: bool
) -> Covariance:
    """A covariance of free parameters. Beside a `known_part`, σ² has no closed form, and is one of them."""
    kernel = kernel.unknowns(box)
    if sigma2 is None and known_part:
        sigma2 = FreeParameter(
            1 / starting_variance(kernel, box), (), "log", (-30.0, 30.0), start=1.0, start_offset=2.0
        )
    return Covariance(kernel, sigma2, free_nugget(kernel, box) if nugget else 0.0)


def prior_weight(problem: ScaledProblem) -> Array:
    """The power max(5d/n, 1)² of the default prior, for n runs of d inputs.

    Under five runs an input can be explained by ignoring inputs at random, with intervals far too narrow.
    """
    return jnp.maximum(5 * problem.box.unit_diagonal**2 / problem.rows, 1) ** 2
