"""The geometry of the page's one kind of plot: rows of dots with intervals, on a shared scale."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

WIDTH = 360
RIGHT = WIDTH - 18
TOP = 6
LINE = 11
"""The height that one dot takes."""
LONGEST_LABEL = 22
LETTER = 6.6


@dataclass(frozen=True)
class Dot:
    """A value with its interval. `series` picks its colour."""

    series: int
    value: float
    low: float
    high: float
    title: str


@dataclass(frozen=True)
class Row:
    label: str
    dots: Sequence[Dot]


@dataclass(frozen=True)
class Plot:
    """Rows of dots on one scale, with the coordinates at which templates/parts.html draws them."""

    title: str
    rows: Sequence[Row]
    ticks: Sequence[float]
    unit: str = ""
    rule: float | None = None
    """A value to draw a line at, such as a threshold or zero."""

    width = WIDTH

    @property
    def row_height(self) -> int:
        return LINE * max(len(row.dots) for row in self.rows) + 13

    @property
    def bottom(self) -> int:
        return TOP + self.row_height * len(self.rows)

    @property
    def left(self) -> float:
        return 14 + LETTER * max(len(self.label(row)) for row in self.rows)

    def label(self, row: Row) -> str:
        fits = len(row.label) <= LONGEST_LABEL
        return row.label if fits else row.label[: LONGEST_LABEL - 1] + "\N{HORIZONTAL ELLIPSIS}"

    def x(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.left + share * (RIGHT - self.left), 1)

    def y(self, row: int, dot: int | None = None) -> float:
        """The middle of a row, or the height of one of its dots."""
        offset = 0.0 if dot is None else dot - (len(self.rows[row].dots) - 1) / 2
        return round(TOP + self.row_height * (row + 0.5) + LINE * offset, 1)


def ticks(rows: Iterable[Row]) -> list[float]:
    """Round values, a few of them, that take in zero and every interval."""
    ends = [0.0, *(end for row in rows for dot in row.dots for end in (dot.low, dot.high))]
    low, high = min(ends), max(ends)
    if low == high:
        return [0.0, 1.0]
    power = 10.0 ** floor(log10((high - low) / 4))
    step = next(power * size for size in (1, 2, 2.5, 5, 10) if power * size * 4.001 >= high - low)
    first, last = floor(low / step + 1e-9), ceil(high / step - 1e-9)
    return [round(step * number, 12) for number in range(first, last + 1)]
