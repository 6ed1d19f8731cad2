"""The average of kriging models behind `js.fit`."""

from jaxsurr.ensemble.model import Ensemble, fit

__all__ = ["Ensemble", "fit"]
