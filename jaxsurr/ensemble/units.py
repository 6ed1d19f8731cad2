"""The scales on which the members of `js.fit` work."""

from jax import Array

from jaxsurr._jax.pytree import Record
from jaxsurr._model.dataset import Runs
from jaxsurr.space.box import Box


class Units(Record):
    """The map from a user's runs to the unit cube and a y in [0, 1]."""

    box: Box
    lowest: Array
    span: Array

    def points(self, x: Array) -> Array:
        """Points (m, d) in the unit cube, with inputs that never varied ignored."""
        return self.box.to_unit(self.box.hold_constants(x))

    def runs(self, runs: Runs) -> Runs:
        """A column of runs on the unit scales."""
        return Runs(
            self.points(runs.x),
            (runs.y - self.lowest) / self.span,
            runs.noise / self.span / self.span,
            runs.mask,
        )
