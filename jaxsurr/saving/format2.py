"""Format 2 of saved models: the tag and the fields of each kind of record.

This table is the format. Once a release has written it, a field that is added, dropped or given another
meaning needs a new format and an upgrade, and a kernel or basis whose formula changes needs a new tag. So do
the numbers of `Code` and the order of multi-indices. An attribute that is only renamed stays in the file as
"name=attribute".
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxsurr import gls
from jaxsurr._gp.posterior import Posterior
from jaxsurr._gp.problem import Covariance, ScaledProblem
from jaxsurr._model.dataset import Runs
from jaxsurr._model.noise import Noise
from jaxsurr._model.schema import Schema
from jaxsurr._model.status import Status
from jaxsurr.bases import base as basis
from jaxsurr.bases import families
from jaxsurr.bases._conditioning import Trend
from jaxsurr.bases.indices import Indices
from jaxsurr.chaos.model import Chaos
from jaxsurr.chaos.polynomials import ChaosBasis, Orthonormal
from jaxsurr.classification.model import Classifier, LatentCovariance
from jaxsurr.ensemble.members import MemberKernel
from jaxsurr.ensemble.mixture import Component, Mixture
from jaxsurr.ensemble.model import Ensemble, Output
from jaxsurr.ensemble.outlier import Outlier
from jaxsurr.ensemble.polynomial import SparseLegendre
from jaxsurr.ensemble.units import Units
from jaxsurr.fields import latent
from jaxsurr.fields.model import Field
from jaxsurr.gradients import GradientEnhanced, ObservedBasis, ObservedKernel
from jaxsurr.kernels import (
    algebra,
    categories,
    composite,
    matern_family,
    nonstationary,
    periodicity,
    stationary,
)
from jaxsurr.kriging.model import Kriging
from jaxsurr.kriging.multioutput import OutputFit, SharedPosterior
from jaxsurr.kriging.residual import OrdinarySystem
from jaxsurr.linear.model import Linear
from jaxsurr.many import Batch
from jaxsurr.multifidelity.model import Level, LevelTrend, MultiFidelity
from jaxsurr.multifidelity.outputs import SeveralOutputs
from jaxsurr.space import variables
from jaxsurr.space.box import Box
from jaxsurr.space.distributions import Random
from jaxsurr.space.inference import InferredSpace
from jaxsurr.space.space import Constraint, Space
from jaxsurr.stochastic import Stochastic
from jaxsurr.vecchia.leaves import Leaves
from jaxsurr.vecchia.model import Vecchia
from jaxsurr.vecchia.predictor import LocalKriging, VarianceFactors


class Declaration(NamedTuple):
    """How one class is saved."""

    kind: type
    fields: str
    restore: Callable[[Any], Any] = lambda record: record  # computes what the file does not hold

    @property
    def attributes(self) -> dict[str, str]:
        """The attribute that each field of the file holds."""
        return {field.partition("=")[0]: field.rpartition("=")[2] for field in self.fields.split()}


_MODEL, _STATIONARY, _PRODUCT = "schema status runs", "theta isotropic", "domain indices family"
_SPACE = "inputs allowed correlation only_when"
_KRIGING = f"{_MODEL} posterior objective ignores_constant_inputs"

TAGS = {
    # Data
    "box": Declaration(Box, "lower upper"),
    "noise": Declaration(Noise, "estimated known per_row"),
    "runs": Declaration(Runs, "x y noise mask"),
    "schema": Declaration(Schema, "rows inputs dtype names outputs output_axis noise space shape"),
    "status": Declaration(Status, "code details evaluations jitter at_bound parameters"),
    # Spaces
    "space": Declaration(Space, _SPACE),
    "space.inferred": Declaration(InferredSpace, _SPACE),
    "space.constraint": Declaration(Constraint, ""),
    "space.discrete": Declaration(variables.Discrete, "labels codes ordered borrowed"),
    "space.integer": Declaration(variables.Integer, "lower upper"),
    "space.random": Declaration(Random, "family parameters"),
    "space.real": Declaration(variables.Real, "lower upper logarithmic"),
    # Bases
    "basis.chaos": Declaration(ChaosBasis, "polynomials degrees"),
    "basis.orthonormal": Declaration(Orthonormal, "from_features logarithmic centre scale a b"),
    "basis.custom": Declaration(basis.Custom, "function"),
    "basis.empty": Declaration(basis.Empty, ""),
    "basis.fourier": Declaration(families.Fourier, _PRODUCT),
    "basis.indices": Declaration(Indices, "degree terms per_degree"),
    "basis.level": Declaration(LevelTrend, "linear"),
    "basis.monomial": Declaration(families.Monomial, f"{_PRODUCT} recurrence"),
    "basis.observed": Declaration(ObservedBasis, "base"),
    "basis.polynomial": Declaration(families.Polynomial, f"{_PRODUCT} recurrence"),
    "basis.sparse_legendre": Declaration(SparseLegendre, "degrees x_warp margin"),
    "trend": Declaration(Trend, "basis working_basis to_working to_basis dropped box"),
    # Kernels
    "kernel.blend": Declaration(matern_family.MaternBlend, f"{_STATIONARY} roughness"),
    "kernel.categorical": Declaration(categories.Categorical, "theta positions rank"),
    "kernel.cubic": Declaration(stationary.Cubic, _STATIONARY),
    "kernel.custom": Declaration(stationary.Custom, f"{_STATIONARY} extra function"),
    "kernel.function": Declaration(nonstationary.Function, "extra function"),
    "kernel.general_matern": Declaration(matern_family.GeneralMatern, f"{_STATIONARY} nu radial"),
    "kernel.linear": Declaration(nonstationary.Linear, "theta origin"),
    "kernel.on_columns": Declaration(algebra.OnColumns, "base columns"),
    "kernel.periodic": Declaration(periodicity.Periodic, "period smoothness"),
    "kernel.product": Declaration(algebra.Product, "parts"),
    "kernel.rational_quadratic": Declaration(stationary.RationalQuadratic, f"{_STATIONARY} alpha"),
    "kernel.sum": Declaration(algebra.Sum, "parts scales normalised"),
    "kernel.gaussian": Declaration(stationary.Gaussian, _STATIONARY),
    "kernel.matern": Declaration(matern_family.RadialMatern, f"{_STATIONARY} order"),
    "kernel.member": Declaration(
        MemberKernel,
        "theta warp weight roughness radial_roughness projection product blend margin indicators",
    ),
    "kernel.observed": Declaration(ObservedKernel, "base"),
    "kernel.power_exponential": Declaration(stationary.PowerExponential, f"{_STATIONARY} power"),
    "kernel.product_matern": Declaration(matern_family.ProductMatern, f"{_STATIONARY} order"),
    "kernel.warped": Declaration(composite.Warped, "base warp domain margin"),
    "kernel.weighted_product": Declaration(composite.WeightedProduct, "base weight"),
    # Posteriors
    "covariance": Declaration(Covariance, "kernel sigma2 nugget"),
    "least_squares": Declaration(gls.LeastSquares, "q root beta residual sum_of_squares"),
    "posterior": Declaration(Posterior, "problem covariance system"),
    "posterior.output": Declaration(OutputFit, "y offset scale sigma2 beta residual sum_of_squares alpha"),
    "posterior.shared": Declaration(SharedPosterior, "common outputs"),
    "problem": Declaration(
        ScaledProblem, "runs box trend offset scale jitter has_prior nugget_weights known_covariance"
    ),
    "system": Declaration(gls.System, "lower fit alpha"),
    "system.ordinary": Declaration(OrdinarySystem, "lower fit alpha whitened_q beta_root"),
    # Models
    "batch": Declaration(Batch, "schema status models sizes"),
    "chaos": Declaration(Chaos, f"{_MODEL} terms used solution sigma2 known_noise correction domain"),
    "classifier": Declaration(
        Classifier,
        f"{_MODEL} covariance systems roots log_evidence sharpness classes=labels link "
        "ignores_constant_inputs",
    ),
    "classifier.latent": Declaration(LatentCovariance, "kernel sigma2"),
    "ensemble": Declaration(Ensemble, f"{_MODEL} outputs member_names"),
    "ensemble.component": Declaration(
        Component, "posterior y_warp inflation loo_correction margin quadrature_nodes"
    ),
    "ensemble.mixture": Declaration(Mixture, "members weights microscale_fraction ceiling disagreement"),
    "ensemble.output": Declaration(Output, "units mixture known_noise outlier"),
    "ensemble.outlier": Declaration(Outlier, "row error site radius"),
    "ensemble.units": Declaration(Units, "box lowest span"),
    "field": Declaration(
        Field,
        f"{_MODEL} error_modes typical_std scale latent offset loadings variances direct analysis "
        "largest_errors lower rho",
    ),
    "field.latent": Declaration(latent.Latent, "components smoother trust floor"),
    "field.smoother": Declaration(latent.Smoother, "posterior"),
    "kriging": Declaration(Kriging, _KRIGING),
    "kriging.gradients": Declaration(GradientEnhanced, f"{_KRIGING} owners"),
    "linear": Declaration(
        Linear, f"{_MODEL} weights trend offset solution sigma2 ridge residual_dof method student"
    ),
    "multifidelity": Declaration(
        MultiFidelity, f"{_MODEL} level alone weights disagreement", MultiFidelity.with_lower_at_runs
    ),
    "multifidelity.level": Declaration(Level, "lower box rho posterior inflation"),
    "multifidelity.outputs": Declaration(SeveralOutputs, f"{_MODEL} models"),
    "stochastic": Declaration(Stochastic, f"{_MODEL} response log_variance replicates"),
    "vecchia": Declaration(Vecchia, f"{_MODEL} trend anchors residuals checked"),
    "vecchia.calibration": Declaration(
        VarianceFactors, "factor widening error_range2 checked_distance2 ramp unchecked_trend"
    ),
    "vecchia.leaves": Declaration(Leaves, "rows points lower upper oversampling"),
    "vecchia.local": Declaration(
        LocalKriging,
        "covariance box runs scale anchors microscale_fraction neighbours ignores_constant_inputs pooling "
        "leaves calibration",
    ),
}
