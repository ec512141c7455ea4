"""The headings, grids and notes in which a result is laid out, whatever the output format."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

_FIGURE = re.compile(r"(?:[-+$]?\d[\d,.%]*(?:\s.*)?|-|null|)", re.DOTALL)


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Grid:
    """A table. An entry may have several lines."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    keys: int = 1
    """How many columns say what a row is. They are repeated when the grid is split to fit."""

    def is_figures(self, column: int) -> bool:
        return column >= self.keys and all(_FIGURE.fullmatch(row[column]) for row in self.rows)


@dataclass(frozen=True)
class Notes:
    lines: Sequence[str]


@dataclass(frozen=True)
class Labelled:
    """Text beside labels, such as who spoke. For a terminal only."""

    lines: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class SideBySide:
    """Two columns of text, marked where they differ. For a terminal only."""

    pairs: Sequence[tuple[str, str]]


Block = Heading | Grid | Notes | Labelled | SideBySide | str
