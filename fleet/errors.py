"""Fleet's errors. Each message says what happened and what to do."""

from __future__ import annotations

import errno
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from enum import IntEnum


class Exit(IntEnum):
    """How a command ended."""

    DONE = 0
    AGAINST = 1
    """Done, and the verdict is against: parity differs, a rule fired, the bench raised."""
    REFUSED = 2
    """Bad usage or configuration. Nothing ran."""
    WORK_LEFT = 3
    INTERRUPTED = 130


class FleetError(Exception):
    """The root of every error that fleet raises on purpose."""

    exit_code = Exit.AGAINST


class Refused(FleetError):
    """Bad usage, bad configuration or a safeguard. Nothing ran."""

    exit_code = Exit.REFUSED


def did_you_mean(name: str, valid: Iterable[str], ending: str = "") -> str:
    """Empty if no valid name is near. An `ending` that they all share is not compared."""
    by_lower = {choice.lower(): choice for choice in valid}
    nearest = get_close_matches(name.lower(), by_lower, n=1)
    return f"Did you mean {by_lower[nearest[0]] + ending!r}?" if nearest else ""


def choices(valid: Collection[str]) -> str:
    return f"The choices are {', '.join(sorted(valid))}." if valid else ""


def suggest(name: str, valid: Collection[str]) -> str:
    """The nearest valid name, or else all of them. Empty if there are none."""
    return did_you_mean(name, valid) or choices(valid)


def explain_os_error(error: OSError) -> str:
    where = f"{error.filename}: " if error.filename else ""
    return f"{where}{error.strerror or error}. {remedy(error)}"


def remedy(error: OSError) -> str:
    match error.errno:
        case errno.ENOSPC | errno.EDQUOT:
            return "Make room on the disk."
        case errno.EACCES | errno.EPERM | errno.EROFS:
            return "Change its permissions, or choose another place."
        case errno.EMFILE | errno.ENFILE:
            return "Raise `ulimit -n`."
        case errno.EISDIR:
            return "Name a file."
    return "Check the path, and try again." if error.filename else "Try again."
