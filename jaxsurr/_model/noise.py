"""How a fit treats the noise in y."""

from typing import NamedTuple


class Noise(NamedTuple):
    """What a user's `noise` argument asked for. With nothing set, the model interpolates."""

    estimated: bool = False  # the fit looks for a noise variance
    known: bool = False  # variances were given, which need not be zero
    per_row: bool = False  # each run came with its own, as new runs then must

    @property
    def description(self) -> str:
        """A few words for a summary."""
        if self.known:
            return "per row" if self.per_row else "one number"
        return "estimated" if self.estimated else "zero"
