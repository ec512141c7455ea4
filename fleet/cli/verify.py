"""The command that checks stored results."""

from __future__ import annotations

from dataclasses import asdict

import click

from fleet.cli._shared import Locations, echo_json, format_option, pass_locations, wrapped
from fleet.errors import Exit
from fleet.text import counted


@click.command()
@click.argument("cells", nargs=-1, metavar="[CELL]...")
@format_option()
@pass_locations
def verify(locations: Locations, cells: tuple[str, ...], form: str) -> None:
    """Check every shard against its hash and the plan.

    What is damaged is set aside, never deleted, and `fleet resume` plays it again.

    \b
    Example:
      fleet verify payment-F-gemma
    """
    from fleet.analysis import verify
    from fleet.client.advice import cell_command
    from fleet.store.results import find_cells

    stored = find_cells(cells, locations.results)
    checked = verify(*(each.folder for each in stored))
    if form == "json":
        echo_json([asdict(cell) | {"ok": not cell.problems} for cell in checked])
    for cell, folder in zip(checked, stored, strict=True) if form == "text" else ():
        repeats = f", {counted(cell.repeats, 'repeat')} not counted" if cell.repeats else ""
        state = "damaged" if cell.problems else "ok"
        lines = [
            f"{cell.name}: {state}; {counted(cell.shards, 'shard')}, "
            f"{cell.settled:,} of {cell.planned:,} conversations{repeats}",
            *(f"  {problem}" for problem in cell.problems),
        ]
        if cell.problems and cell.settled < cell.planned:
            lines.append(f"  {cell_command('resume', folder)} plays what is missing.")
        click.echo(wrapped("\n".join(lines)))
    if any(cell.problems for cell in checked):
        raise SystemExit(Exit.AGAINST)


COMMANDS = [verify]
