"""The space of the inputs."""

from jaxsurr.space.box import Box

__all__ = ["Box"]
