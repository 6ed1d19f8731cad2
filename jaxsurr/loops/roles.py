"""What a study wants of each output of its simulator."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxsurr import _checks as checks
from jaxsurr.loops.proposal import check_objectives

_WORDS = "minimize", "maximize", "explore", "record"
_AT_MOST_ZERO = [None, 0.0]


class Roles(NamedTuple):
    """For each output, one of `_WORDS` or its limits [lower, upper]. With no list, all are explored."""

    each: list[Any] | None
    names: list[str] | None = None

    @staticmethod
    def counted(objectives: int, constraints: int) -> "Roles":
        """Unnamed objectives, and then constraints that must be at most zero."""
        constraints = 0 if constraints == 0 else checks.count("constraints", constraints)
        return Roles(["minimize"] * check_objectives(objectives) + [_AT_MOST_ZERO] * constraints)

    @staticmethod
    def of(outputs: Any) -> "Roles":
        """A user's `outputs`, checked."""
        if outputs == "explore":
            return Roles(None)
        if outputs in ("minimize", "maximize"):
            return Roles([outputs])
        if not (isinstance(outputs, Mapping) and all(isinstance(name, str) for name in outputs)):
            raise ValueError(
                "outputs must be 'minimize', 'maximize', 'explore', or a dict such as "
                f"{{'mass': 'minimize', 'stress': (None, 250)}}; got {outputs!r}"
            )
        roles = Roles([_role(*pair) for pair in outputs.items()], list(outputs))
        wanted = {role if isinstance(role, str) else "limits" for role in roles.each or ()} - {"record"}
        if wanted != {"explore"}:
            if "explore" in wanted or not wanted & {"minimize", "maximize"}:
                raise ValueError(
                    "outputs needs one to 'minimize' or 'maximize' and none to 'explore', or else only "
                    f"ones to 'explore' and 'record'; got {outputs!r}"
                )
            check_objectives(len(roles.signs))
        return roles

    @property
    def signs(self) -> np.ndarray:
        """For each objective, one if it is minimised and −1 if it is maximised."""
        return np.array([1.0 - 2 * (role == "maximize") for role in self.each or () if role in _WORDS[:2]])

    def needed(self, width: int) -> np.ndarray:
        """Which of so many outputs a run must give, and a model is fitted to."""
        return np.array([role != "record" for role in self.each or [""] * width])

    def _limits(self) -> list[tuple[int, int, float]]:
        """Each limit's output, its sign and its value."""
        return [
            (j, sign, limit)
            for j, role in enumerate(self.each or ())
            if not isinstance(role, str)
            for sign, limit in zip((-1, 1), role, strict=True)
            if limit is not None
        ]

    def sources(self, width: int) -> tuple[list[int], list[int]]:
        """The output behind each column of the two parts of `split`."""
        roles = enumerate(self.each or ["explore"] * width)
        return [j for j, role in roles if role in _WORDS[:3]], [j for j, _, _ in self._limits()]

    def split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of all the outputs (n, k): the objectives or those explored, and how far each limit is exceeded."""
        excess = [sign * (values[:, j] - limit) for j, sign, limit in self._limits()]
        return values[:, self.sources(values.shape[1])[0]], np.reshape(excess, (len(excess), len(values))).T

    def in_order(self, table: Any) -> Any:
        """A result or a table of them, with any named entries in the order of the outputs."""
        labelled = hasattr(table, "keys") and any(isinstance(key, str) for key in table.keys())  # noqa: SIM118
        given = checks.names(table) or (list(table.keys()) if labelled else None)
        if self.names is None or given is None:
            return table
        needed = self.needed(len(self.names))
        if missing := [
            name for name, must in zip(self.names, needed, strict=True) if must and name not in given
        ]:
            raise ValueError(f"the outputs {missing} are missing from {list(given)}")
        blank = np.full(np.shape(table[self.names[needed.argmax()]]), np.nan)
        return np.stack(
            [np.asarray(table[name], float) if name in given else blank for name in self.names], -1
        )


def _role(name: str, role: Any) -> Any:
    if isinstance(role, str) and role in _WORDS:
        return role
    try:
        lower, upper = role
        ends = [-np.inf if lower is None else float(lower), np.inf if upper is None else float(upper)]
        if ends[0] < ends[1] and np.isfinite(ends).any():
            return [end if np.isfinite(end) else None for end in ends]
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f"the output {name!r} must be one of {_WORDS}, or limits (lower, upper) of which one may be None; "
        f"got {role!r}"
    )
