"""Which inputs explain some measurements. Sampling their posterior needs the `calibration` extra."""

from jaxsurr.calibration.likelihood import Likelihood, log_likelihood
from jaxsurr.calibration.posterior import Calibration

__all__ = ["log_likelihood", "Likelihood", "Calibration"]
