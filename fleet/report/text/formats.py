"""Write blocks as text or Markdown, and data as CSV or JSON. No input is taken for markup."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from fleet.report.blocks import Block, Grid, Heading, Labelled, Notes, SideBySide
from fleet.report.text.terminal import as_text, panels
from fleet.report.wording import jsonable, spelled
from fleet.text import printable

_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])")


def document(blocks: Iterable[Block], form: str) -> str:
    """The blocks as `text` or `markdown`."""
    write = _markdown if form == "markdown" else as_text
    return "\n\n".join(filter(None, map(write, blocks)))


def as_json(value: object) -> str:
    return json.dumps(jsonable(value), indent=2)


def as_csv(rows: Sequence[Mapping[str, object]], columns: Sequence[str] = ()) -> str:
    """By default with every column that any row has."""
    columns = columns or list(dict.fromkeys(column for row in rows for column in row))
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_csv_value, columns))
    writer.writerows([_csv_value(row.get(column)) for column in columns] for row in rows)
    return out.getvalue().removesuffix("\n")


def records(columns: Sequence[str], rows: Sequence[Mapping[str, object]], form: str) -> str:
    """Plain rows, such as a query's, in any of the four forms."""
    if form == "json":
        return as_json(rows)
    if form == "csv":
        return as_csv(rows, columns)
    grid = Grid(columns, [[spelled(row[column]) for column in columns] for row in rows], keys=0)
    if form == "text" and len(panels(grid)) > 1:
        # Numbers let a reader follow a row from one part of the grid to the next.
        grid = Grid(["#", *columns], [[str(n), *row] for n, row in enumerate(grid.rows, 1)])
    return document([grid], form)


def _markdown(block: Block) -> str:
    match block:
        case Heading(text):
            return f"### {_escaped(text)}"
        case Grid(header, rows):
            rule = ["---:" if block.is_figures(column) else "---" for column in range(len(header))]
            table = [map(_escaped, header), rule, *(map(_escaped, row) for row in rows)]
            return "\n".join(f"| {' | '.join(row)} |" for row in table)
        case Notes(lines):
            return "\n".join(f"- {_escaped(line)}" for line in lines)
    return _escaped(as_text(block) if isinstance(block, Labelled | SideBySide) else block)


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text)).replace("\n", "<br>")


def _csv_value(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if value is None or (isinstance(value, int | float | Decimal) and not isinstance(value, bool)):
        return value
    text = printable(spelled(value))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
