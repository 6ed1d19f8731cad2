"""The average of kriging models behind `js.fit`."""

from jaxsurr.ensemble.model import Ensemble, fit, fit_runs

__all__ = ["Ensemble", "fit", "fit_runs"]
