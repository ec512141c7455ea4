"""Blocks as plain text, in 80 columns."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len, chop_cells

from fleet.report.blocks import Block, Grid, Heading, Labelled, Notes, SideBySide
from fleet.text import printable

WIDTH = 80
GAP = "  "


def wrap(text: str, width: int) -> list[str]:
    """Printable lines of at most `width` terminal cells, broken at spaces where there are any."""
    lines: list[str] = []
    for paragraph in printable(text).expandtabs(4).split("\n"):
        line = ""
        for word in re.findall(r" *[^ ]+", paragraph):
            if cell_len(line + word) <= width:
                line += word
            else:
                *full, rest = chop_cells(word.lstrip(" "), width) or [""]
                lines += filter(None, [line, *full])
                line = rest
        lines.append(line)
    return lines


def as_text(block: Block) -> str:
    match block:
        case Heading(text):
            lines = wrap(text, WIDTH)
            return "\n".join([*lines, "=" * max(map(cell_len, lines))])
        case Grid():
            return "\n\n".join(panels_of(block))
        case Notes(lines):
            return "\n".join("* " + "\n  ".join(wrap(note, WIDTH - 2)) for note in lines)
        case Labelled(pairs):
            return "\n".join(_labelled(pairs))
        case SideBySide(pairs):
            return "\n".join(_side_by_side(pairs))
    return "\n".join(wrap(block, WIDTH))


def _labelled(pairs: Sequence[tuple[str, str]]) -> Iterator[str]:
    width = min(WIDTH // 4, max((cell_len(printable(label)) for label, _ in pairs), default=0))
    shape = [(max(1, width), False), (WIDTH - len(GAP) - max(1, width), False)]
    return (_lines(pair, shape) for pair in pairs)


def _side_by_side(pairs: Sequence[tuple[str, str]]) -> Iterator[str]:
    half = (WIDTH - 1) // 2 - len(GAP)
    shape = [(half, False), (1, False), (half, False)]
    return (_lines([left, "|" if left == right else "!", right], shape) for left, right in pairs)


def panels_of(grid: Grid) -> Iterator[str]:
    """The grid, cut between columns into as many parts as it takes to fit."""
    table = [grid.header, *grid.rows]
    widths = [
        max(1, *(cell_len(line) for entry in column for line in wrap(entry, WIDTH)))
        for column in zip(*table, strict=True)
    ]
    keys = list(range(min(grid.keys, len(widths), WIDTH // 8)))

    def span(columns: list[int]) -> int:
        return sum(widths[column] + len(GAP) for column in columns) - len(GAP)

    room_for_keys = WIDTH - len(GAP) - min(WIDTH // 2, max(widths[len(keys) :], default=0))
    while span(keys) > room_for_keys:
        widths[max(keys, key=widths.__getitem__)] -= 1
    panels = [list(keys)]
    for column in range(len(keys), len(widths)):
        widths[column] = min(widths[column], WIDTH - len(GAP) - span(keys))
        if span([*panels[-1], column]) > WIDTH:
            panels.append(list(keys))
        panels[-1].append(column)
    for panel in panels:
        shape = [(widths[column], grid.is_figures(column)) for column in panel]
        head, *body = (_lines([row[column] for column in panel], shape) for row in table)
        yield "\n".join([head, GAP.join("-" * width for width, _ in shape), *body])


def _lines(entries: Sequence[str], shape: Sequence[tuple[int, bool]]) -> str:
    wrapped = [wrap(entry, width) for entry, (width, _) in zip(entries, shape, strict=True)]
    return "\n".join(
        GAP.join(_padded(part, *form) for part, form in zip(parts, shape, strict=True)).rstrip()
        for parts in zip_longest(*wrapped, fillvalue="")
    )


def _padded(text: str, width: int, right: bool) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if right else text + padding
