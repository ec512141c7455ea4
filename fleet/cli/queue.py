"""Commands that look at the queue, or change it. They work from any folder on the head."""

from __future__ import annotations

import json

import click

from fleet.cli._shared import Locations, echo_json, format_option, pass_locations, tell


@click.command()
@click.argument("cell", required=False)
@format_option()
@pass_locations
def status(locations: Locations, cell: str | None, form: str) -> None:
    """Show the queue, and how far each cell has got.

    \b
    Example:
      fleet status payment-F-gemma
    """
    from fleet.client.status import status
    from fleet.report.text.status import print_status

    cells = status(cell, results=locations.results)
    if form == "json":
        echo_json([each.to_json() for each in cells])
    elif cells:
        print_status(cells)
    else:
        tell("Nothing has been submitted here, and nothing is running.")


@click.command()
@click.argument("cell")
@pass_locations
def cancel(locations: Locations, cell: str) -> None:
    """Take a cell out of the queue, keeping what it has finished.

    \b
    Example:
      fleet cancel payment-F-gemma
    """
    from fleet.client.advice import cell_command
    from fleet.client.status import cancel
    from fleet.store.cell import StoredCell

    left = cancel(cell, results=locations.results)
    scored = f"{left.counts.scored:,} of {left.counts.planned:,} scored"
    resume = cell_command("resume", StoredCell(left.folder))
    tell(f"Cancelled {left.name} with {scored}. {resume} goes on.")


@click.command()
@click.argument("cell")
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the cell leaves the queue.")
@format_option()
@pass_locations
def logs(locations: Locations, cell: str, follow: bool, form: str) -> None:
    """Print a cell's log.

    \b
    Example:
      fleet logs payment-F-gemma --follow
    """
    from fleet.client.status import logs
    from fleet.report.text.status import log_line

    for entry in logs(cell, results=locations.results, follow=follow):
        click.echo(json.dumps(entry) if form == "json" else log_line(entry))


COMMANDS = [status, cancel, logs]
