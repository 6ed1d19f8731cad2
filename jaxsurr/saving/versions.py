"""Bringing the plain data of an older file up to date, one version at a time, before any of it is decoded."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

Upgrade: TypeAlias = Callable[[Any], Any]  # in a list of them, entry i turns version i + 1 into the next


def current_version(upgrades: Sequence[Upgrade]) -> int:
    """The version that the last upgrade gives, and in which files are written."""
    return len(upgrades) + 1


def is_newer(version: object, upgrades: Sequence[Upgrade]) -> bool:
    """Whether a file's version is beyond the current one. It raises for what is no version at all."""
    if type(version) is not int or version < 1:
        raise ValueError(f"{version!r} is not a version")
    return version > current_version(upgrades)


def upgraded(data: Any, version: int, upgrades: Sequence[Upgrade]) -> Any:
    """The data of a file of this version, in the current one."""
    for upgrade in upgrades[version - 1 :]:
        data = upgrade(data)
    return data
