"""An exception in someone's bench, as one line that leads them to it."""

from __future__ import annotations

import traceback
from itertools import product
from pathlib import Path

from workers.records import storable

LONGEST = 1000


def blame(error: BaseException, *homes: Path) -> str:
    """The exception, after the deepest line of it that lies in one of these folders or files.

    The file is named from its home, so that the same slip reads the same on every node.
    """
    where = ""
    for frame, home in product(traceback.extract_tb(error.__traceback__), homes):
        file = Path(frame.filename)
        if file.is_relative_to(home):
            name = Path(file.name) if file == home else file.relative_to(home)
            if "site-packages" not in name.parts:  # a lab folder may hold its own environment
                where = f"{name}, line {frame.lineno}: "
    return storable(f"{where}{type(error).__name__}: {error}"[:LONGEST])
