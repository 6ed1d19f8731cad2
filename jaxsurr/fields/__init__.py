"""Curves, maps and other fields as outputs."""

from jaxsurr.fields.fitting import fit
from jaxsurr.fields.model import Field
from jaxsurr.fields.uncertainty import band, covariance

__all__ = ["fit", "band", "covariance", "Field"]
