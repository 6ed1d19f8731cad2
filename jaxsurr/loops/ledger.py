"""The record of a loop's finished and planned runs, and its copy on disk."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxsurr import inputs
from jaxsurr.files import write_atomically
from jaxsurr.loops.history import History

_FORMAT, _VERSION = "jaxsurr checkpoint", 1


class Run(NamedTuple):
    """A finished run: its outputs, or else why it failed."""

    x: list[float]
    y: list[float] | None
    failure: str | None
    round: int


def _stored(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _parse(path: Path, contents: bytes) -> tuple[dict[str, Any], list[Run], list[list[float]], int]:
    """The problem, the runs, the planned points and their round."""
    try:
        whole = json.loads(contents)
        if whole["format"] != _FORMAT:
            raise KeyError("format")
        if whole["version"] == _VERSION:
            return whole["problem"], [Run(**run) for run in whole["runs"]], whole["planned"], whole["round"]
    except (KeyError, TypeError, ValueError):
        raise ValueError(
            f"{path} is damaged, or is not a jaxsurr checkpoint; it has been left as it is"
        ) from None
    raise ValueError(
        f"{path} is a checkpoint of version {whole['version']}, from a newer jaxsurr; upgrade to read it"
    )


class Ledger:
    """The runs of one problem. With a `path`, it resumes from that file, and every change is written there.

    `problem` is JSON that tells problems apart. It holds at least "inputs", "outputs" (None if the first
    run is to decide), "constraints" and "given", the runs that the loop starts from.
    """

    def __init__(self, problem: dict[str, Any], path: Any = None) -> None:
        self.problem = json.loads(json.dumps(problem))
        self.made: list[Run] = []
        self.planned: list[list[float]] = []
        self.round = 0
        self.path = (
            None if path is None else Path(path).expanduser().resolve()
        )  # a simulator may change folder
        self._written = [b"" if self.path is None else _stored(self.path)]
        if self.path is not None and self._written[0]:
            theirs, self.made, self.planned, self.round = _parse(self.path, self._written[0])
            if differences := [name for name in self.problem if theirs.get(name) != self.problem[name]]:
                raise ValueError(
                    f"{self.path} is the checkpoint of another problem, "
                    f"which differs in: {', '.join(differences)}. "
                    "It has been left as it is. Choose another path; js.read_checkpoint gives you its runs."
                )

    @property
    def runs(self) -> list[Run]:
        """The given runs, then those that the loop made."""
        return [Run(*run) for run in self.problem["given"]] + self.made

    @property
    def outputs(self) -> int | None:
        """How many numbers a run gives, constraints included, once that is known."""
        return self.problem["outputs"] or next((len(run.y) for run in self.runs if run.y), None)

    def table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """x (n, d), all the outputs (n, k), and whether each run succeeded (n,)."""
        runs, width = self.runs, self.outputs or 1
        x = np.reshape([run.x for run in runs], (-1, self.problem["inputs"]))
        y = np.reshape([run.y or [np.nan] * width for run in runs], (-1, width))
        return x, y, np.isfinite(y[:, 0])

    def history(self, stopped: str, model: Any = None) -> History:
        """The runs so far, for the user."""
        x, values, _ = self.table()
        y, constraints = np.split(values, [values.shape[1] - self.problem["constraints"]], 1)
        failures = {row: run.failure for row, run in enumerate(self.runs) if run.failure}
        rounds = np.array([run.round for run in self.runs], int)
        return History(x, y[:, 0] if y.shape[1] == 1 else y, constraints, rounds, failures, stopped, model)

    def plan(self, points: Any, round: int) -> None:
        """Set the points (q, d) to be run next."""
        self.planned, self.round = np.asarray(points, float).tolist(), round
        self.save()

    def record(self, point: list[float], result: Any, error: BaseException | None = None) -> None:
        """Note, in memory, what the simulator returned at a planned point, or what it raised."""
        y, failure = None, None
        if error is not None:
            failure = f"{type(error).__name__}: {error}"
        else:
            try:
                y = inputs.result(result, self.outputs)
            except ValueError as problem:
                failure = str(problem)
        rest = list(self.planned)
        rest.remove(point)
        self.made, self.planned = [*self.made, Run(point, y, failure, self.round)], rest

    def save(self) -> None:
        """Bring the file up to date, if there is one."""
        if self.path is None:
            return
        if _stored(self.path) not in (b"", *self._written):
            raise RuntimeError(
                f"{self.path} was changed by another program, so this loop has stopped writing to it"
            )
        whole = {"format": _FORMAT, "version": _VERSION, "problem": self.problem, "round": self.round}
        whole |= {"planned": self.planned, "runs": [run._asdict() for run in self.made]}
        contents = json.dumps(whole, allow_nan=False).encode()
        self._written.append(contents)  # an interruption may leave either the old or the new on disk
        write_atomically(self.path, contents)
        self._written = [contents]


def given_runs(x: Any, y: Any, width: int) -> list[Run]:
    """A user's existing runs of `width` inputs, checked. A row of y with NaN is a failed run."""
    if x is None and y is None:
        return []
    x, y = inputs.existing_runs(x, y, width)
    return [
        Run(point, values, None, 0)
        if np.isfinite(values).all()
        else Run(point, None, f"given as {values}", 0)
        for point, values in zip(x.tolist(), y.tolist(), strict=True)
    ]


def read_checkpoint(path: Any) -> History:
    """The runs in a checkpoint, with no model. The loop that writes it may still be going."""
    problem, runs, _, _ = _parse(Path(path), Path(path).expanduser().read_bytes())
    ledger = Ledger(problem)
    ledger.made = runs
    return ledger.history("read from a checkpoint")
