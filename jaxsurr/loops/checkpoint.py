"""A loop's runs on disk, as one JSON object."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from jaxsurr.saving.files import write_atomically
from jaxsurr.saving.versions import Upgrade, current_version, is_newer, upgraded

_FORMAT = "jaxsurr checkpoint"

# Entry i turns the JSON of version i + 1 into that of the next. A key that `Checkpoint.identity` gains must
# be filled in there, or an older file would be refused as another problem's.
UPGRADES: list[Upgrade] = []


class Run(NamedTuple):
    """A finished run: its outputs, or else why it failed."""

    x: list[float]
    y: list[float] | None
    failure: str | None
    round: int


class Checkpoint(NamedTuple):
    """What a file holds."""

    identity: dict[str, Any]  # what tells this problem from others
    runs: list[Run]
    planned: list[list[float]]
    round: int  # of the planned points


def parse(path: Path, contents: bytes) -> Checkpoint:
    """The checkpoint in the contents of a file of any version so far."""
    try:
        whole = json.loads(contents)
        if whole["format"] != _FORMAT:
            raise KeyError("format")
        if not is_newer(whole["version"], UPGRADES):
            whole = upgraded(whole, whole["version"], UPGRADES)
            runs = [Run(run["x"], run["y"], run["failure"], run["round"]) for run in whole["runs"]]
            return Checkpoint(whole["problem"], runs, whole["planned"], whole["round"])
    except (KeyError, TypeError, ValueError):
        raise ValueError(
            f"{path} is damaged, or is not a jaxsurr checkpoint; it has been left as it is"
        ) from None
    raise ValueError(
        f"{path} is a checkpoint of version {whole['version']}, from a newer jaxsurr; upgrade to read it"
    )


def _serialised(checkpoint: Checkpoint) -> bytes:
    whole = {
        "format": _FORMAT,
        "version": current_version(UPGRADES),
        "problem": checkpoint.identity,
        "round": checkpoint.round,
        "planned": checkpoint.planned,
        "runs": [
            {"x": run.x, "y": run.y, "failure": run.failure, "round": run.round} for run in checkpoint.runs
        ],
    }
    return json.dumps(whole, allow_nan=False).encode()


class CheckpointFile:
    """The file of one loop, which never overwrites what another program wrote."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()  # a simulator may change folder
        self._known = [self._stored()]

    def _stored(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def resumed(self, identity: dict[str, Any]) -> Checkpoint | None:
        """What the file held, if anything. It must be of the problem with this identity."""
        if not self._known[0]:
            return None
        stored = parse(self.path, self._known[0])
        if differences := [name for name in identity if stored.identity.get(name) != identity[name]]:
            raise ValueError(
                f"{self.path} is the checkpoint of another problem, "
                f"which differs in: {', '.join(differences)}. "
                "It has been left as it is. Choose another path; js.read_checkpoint gives you its runs."
            )
        return stored

    def write(self, checkpoint: Checkpoint) -> None:
        """Replace the file's contents."""
        if self._stored() not in (b"", *self._known):
            raise RuntimeError(
                f"{self.path} was changed by another program, so this loop has stopped writing to it"
            )
        contents = _serialised(checkpoint)
        self._known.append(contents)  # an interruption may leave either the old or the new on disk
        write_atomically(self.path, contents)
        self._known = [contents]
