"""The average of kriging models behind `js.fit`."""

from jaxsurr.ensemble.fitting import fit, fit_runs
from jaxsurr.ensemble.model import Ensemble

__all__ = ["Ensemble", "fit", "fit_runs"]
