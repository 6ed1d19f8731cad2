"""Studies that choose a simulator's runs, and keep every run that it finishes."""

from jaxsurr.loops.adaptive import explore, minimize
from jaxsurr.loops.history import History, read_checkpoint
from jaxsurr.loops.refinement import refine
from jaxsurr.loops.study import Study

__all__ = ["History", "Study", "explore", "minimize", "read_checkpoint", "refine"]
