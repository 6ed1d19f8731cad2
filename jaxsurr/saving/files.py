"""Writing a file so that a crash at any moment leaves the old contents or the new."""

import os
import shutil
import uuid
from pathlib import Path


def write_atomically(path: Path, contents: bytes) -> None:
    """Replace the file at `path`, or the one that it links to, and keep its permissions."""
    path = path.expanduser().resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"the folder {path.parent} does not exist, so {path.name} cannot be written")
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if path.exists():  # before the contents, which the old file may have kept private
                shutil.copymode(path, draft)
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":  # where the new name lasts only once its folder is synced
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
