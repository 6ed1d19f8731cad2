"""The moments of a weighted average of q models, whose `weights` (q,) add up to one.

With Δᵢ = meanᵢ − mean, the covariance is Σ wᵢ·(Cᵢ + disagreement·ΔᵢΔᵢᵀ). A `disagreement` of one gives that
of the mixture distribution.
"""

from jax import Array

from jaxsurr._jax.numerics import dot


def mean_and_variance(
    weights: Array, means: Array, variances: Array, disagreement: Array | float = 1.0
) -> tuple[Array, Array, Array]:
    """The mean (m,), the variance (m,) and Δ (q, m), from each model's mean and variance (q, m)."""
    mean = dot(weights, means)
    deviations = means - mean[None]
    return mean, dot(weights, variances + disagreement * deviations**2), deviations


def between_models(weights: Array, deviations: Array, others: Array) -> Array:
    """Σ wᵢ·ΔᵢΔᵢᵀ (m, m′), from Δ at two sets of points."""
    return dot(deviations.T * weights[None], others)
