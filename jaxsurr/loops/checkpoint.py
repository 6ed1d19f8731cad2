"""A study's ledger on disk, as one JSON object."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxsurr.loops.ledger import Ledger, Run
from jaxsurr.saving.files import write_atomically
from jaxsurr.saving.versions import Upgrade, current_version, is_newer, upgraded

_FORMAT = "jaxsurr checkpoint"


def _from_format_1(whole: dict[str, Any]) -> dict[str, Any]:
    """Its runs gain ids, in order. Its outputs were an objective and constraints, or else all explored."""
    problem = dict(whole["problem"])
    outputs, constraints = problem.pop("outputs"), problem.pop("constraints")
    problem |= {
        "roles": ["minimize"] + [[None, 0.0]] * constraints if outputs else None,
        "names": None,
        "costs": None,
        "space": problem.get("space"),
        "given": [run[:3] for run in problem["given"]],
    }
    planned = [{"x": x, "y": None, "failure": None, "round": whole["round"]} for x in whole["planned"]]
    runs = [
        run | {"id": id, "solver": -1, "asked": id < len(whole["runs"]), "earlier": []}
        for id, run in enumerate(whole["runs"] + planned)
    ]
    return {"problem": problem, "runs": runs[: len(whole["runs"])], "pending": runs[len(whole["runs"]) :]}


# Entry i turns the JSON of version i + 1 into that of the next. A key that `Ledger.identity` gains must be
# filled in there, or an older file would be refused as another problem's.
UPGRADES: list[Upgrade] = [_from_format_1]


def parse(path: Path, contents: bytes) -> Ledger:
    """The ledger in the contents of a file of any version so far."""
    try:
        whole = json.loads(contents)
        if whole["format"] != _FORMAT:
            raise KeyError("format")
        if not is_newer(whole["version"], UPGRADES):
            whole = upgraded(whole, whole["version"], UPGRADES)
            finished, pending = (
                tuple(Run(**run | {"earlier": tuple(run["earlier"])}) for run in whole[part])
                for part in ("runs", "pending")
            )
            return Ledger(whole["problem"], finished, pending)
    except (KeyError, TypeError, ValueError):
        raise ValueError(
            f"{path} is damaged, or is not a jaxsurr checkpoint; it has been left as it is"
        ) from None
    raise ValueError(
        f"{path} is a checkpoint of version {whole['version']}, from a newer jaxsurr; upgrade to read it"
    )


def _serialised(ledger: Ledger) -> bytes:
    whole = {
        "format": _FORMAT,
        "version": current_version(UPGRADES),
        "problem": ledger.identity,
        "runs": [run._asdict() for run in ledger.finished],
        "pending": [run._asdict() for run in ledger.pending],
    }
    return json.dumps(whole, allow_nan=False).encode()


class CheckpointFile:
    """The file of one study, which never overwrites what it has not read."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()  # a simulator may change folder
        self._known = [b""]

    def _stored(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def read(self, own: Ledger) -> Ledger:
        """What the file holds, which must be of the same problem as one's `own` ledger; or else that one."""
        if not (contents := self._stored()):
            return own
        stored = parse(self.path, contents)
        differences = [name for name, value in own.identity.items() if stored.identity.get(name) != value]
        # Results that all had the wrong form are of use once the outputs are declared to suit them.
        if set(differences) - {"roles", "names"} or differences and len(stored.failed) < len(stored.finished):
            named = {"roles": "objectives, constraints or outputs", "names": "the outputs' names"}
            raise ValueError(
                f"{self.path} is the checkpoint of another problem, "
                f"which differs in: {', '.join(named.get(name, name) for name in differences)}. "
                "It has been left as it is. Choose another path; js.read_checkpoint gives you its runs."
            )
        self._known = [contents]
        return replace(stored, identity=own.identity)

    def write(self, ledger: Ledger) -> None:
        """Replace the file's contents."""
        if self._stored() not in (b"", *self._known):
            raise RuntimeError(
                f"{self.path} was changed by another program, so this loop has stopped writing to it"
            )
        contents = _serialised(ledger)
        self._known.append(contents)  # an interruption may leave either the old or the new on disk
        write_atomically(self.path, contents)
        self._known = [contents]
