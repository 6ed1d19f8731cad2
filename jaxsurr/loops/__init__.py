"""Loops that call a simulator, and keep every run that it finishes."""

from jaxsurr.loops.adaptive import explore, minimize
from jaxsurr.loops.history import History
from jaxsurr.loops.refinement import refine
from jaxsurr.loops.study import read_checkpoint

__all__ = ["History", "explore", "minimize", "read_checkpoint", "refine"]
