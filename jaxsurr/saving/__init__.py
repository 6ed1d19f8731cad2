"""Models in files that every later release reads."""

from jaxsurr.saving.archive import load, save

__all__ = ["save", "load"]
