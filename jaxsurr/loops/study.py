"""The record of a loop's finished and planned runs."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxsurr import _checks as checks
from jaxsurr.loops.checkpoint import Checkpoint, CheckpointFile, Run, parse
from jaxsurr.loops.history import History
from jaxsurr.saving.codec import Encoder, decode
from jaxsurr.space.space import Space


class Study:
    """The runs of one problem. With a `path`, it resumes from that file, and every change is written there.

    `identity` is JSON that tells problems apart. It holds at least "inputs", "outputs" (None if the first
    run is to decide), "constraints" and "given", the runs that the loop starts from. With a `space`, points
    are encoded.
    """

    def __init__(
        self, identity: dict[str, Any], path: str | os.PathLike[str] | None = None, space: Space | None = None
    ) -> None:
        identity = identity if space is None else identity | {"space": Encoder().encode(space)}
        self.space, self.identity = space, json.loads(json.dumps(identity))
        self.made: list[Run] = []
        self.planned: list[list[float]] = []
        self.round = 0
        self.file = None if path is None else CheckpointFile(path)
        if self.file is not None and (stored := self.file.resumed(self.identity)):
            _, self.made, self.planned, self.round = stored

    @property
    def runs(self) -> list[Run]:
        """The given runs, then those that the loop made."""
        return [Run(*run) for run in self.identity["given"]] + self.made

    @property
    def outputs(self) -> int | None:
        """How many numbers a run gives, constraints included, once that is known."""
        return self.identity["outputs"] or next((len(run.y) for run in self.runs if run.y), None)

    def table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """x (n, d), all the outputs (n, k), and whether each run succeeded (n,)."""
        runs, width = self.runs, self.outputs or 1
        x = np.reshape([run.x for run in runs], (-1, self.identity["inputs"]))
        y = np.reshape([run.y or [np.nan] * width for run in runs], (-1, width))
        return x, y, np.isfinite(y[:, 0])

    def history(self, stopped: str, model: Any = None) -> History:
        """The runs so far, for the user."""
        x, values, _ = self.table()
        y, constraints = np.split(values, [values.shape[1] - self.identity["constraints"]], 1)
        failures = {row: run.failure for row, run in enumerate(self.runs) if run.failure}
        rounds = np.array([run.round for run in self.runs], int)
        return History(
            x, y[:, 0] if y.shape[1] == 1 else y, constraints, rounds, failures, stopped, model, self.space
        )

    def argument(self, point: list[float]) -> Any:
        """A point as the simulator takes it."""
        return np.array(point) if self.space is None else self.space.decode(point)

    def plan(self, points: ArrayLike, round: int) -> None:
        """Set the points (q, d) to be run next."""
        self.planned, self.round = np.asarray(points, float).tolist(), round
        self.save()

    def record(self, point: list[float], result: object, error: BaseException | None = None) -> None:
        """Note, in memory, what the simulator returned at a planned point, or what it raised."""
        y, failure = None, None
        if error is not None:
            failure = f"{type(error).__name__}: {error}"
        else:
            try:
                y = checks.result(result, self.outputs)
            except ValueError as problem:
                failure = str(problem)
        rest = list(self.planned)
        rest.remove(point)
        self.made, self.planned = [*self.made, Run(point, y, failure, self.round)], rest

    def save(self) -> None:
        """Bring the file up to date, if there is one."""
        if self.file is not None:
            self.file.write(Checkpoint(self.identity, self.made, self.planned, self.round))


def given_runs(x: ArrayLike | None, y: ArrayLike | None, width: int, space: Space | None) -> list[Run]:
    """A user's existing runs of `width` inputs, checked. A row of y with NaN is a failed run."""
    if x is None and y is None:
        return []
    checks.same_row_order(x, y=y)
    inputs, outputs = checks.existing_runs(x if x is None else checks.encoded(space, x), y, width)
    return [
        Run(point, values, None, 0)
        if np.isfinite(values).all()
        else Run(point, None, f"given as {values}", 0)
        for point, values in zip(inputs.tolist(), outputs.tolist(), strict=True)
    ]


def read_checkpoint(path: str | os.PathLike[str]) -> History:
    """The runs in a checkpoint, with no model. The loop that writes it may still be going."""
    stored = parse(Path(path), Path(path).expanduser().read_bytes())
    study = Study(stored.identity, None, decode(stored.identity.get("space"), {}))
    study.made = stored.runs
    return study.history("read from a checkpoint")
