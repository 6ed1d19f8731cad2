"""Which inputs explain some measurements. Sampling their posterior needs the `calibration` extra."""

from jaxsurr.calibration.cells import log_likelihood
from jaxsurr.calibration.likelihood import Likelihood
from jaxsurr.calibration.posterior import Calibration

__all__ = ["log_likelihood", "Likelihood", "Calibration"]
