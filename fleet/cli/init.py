"""The command that starts a lab folder."""

from __future__ import annotations

import shlex
from pathlib import Path

import click

from fleet.cli._shared import wrapped
from fleet.text import counted, printable


@click.command()
@click.argument("folder", default=".")
@click.option("--url", metavar="URL", help="A running server, to write a venue and a cell for.")
@click.option("--model", metavar="NAME", help="Which of its models. Default: the first.")
@click.option("--api-key-env", metavar="VARIABLE", help="The variable that holds its key.")
def init(folder: str, url: str | None, model: str | None, api_key_env: str | None) -> None:
    """Start a lab folder: venues, cells and a small bench to edit.

    Nothing is overwritten. A URL in place of FOLDER is taken as --url.

    \b
    Example:
      fleet init my-lab --url http://127.0.0.1:11434
    """
    from fleet.starter.folder import FIRST_CELL, LOCAL_CELLS, init, venue_table

    if "://" in folder and not url:
        folder, url = ".", folder
    started = init(folder, url=url, model=model, api_key_env=api_key_env)
    lines = [f"Wrote {counted(len(started.written), 'file')} in {started.folder.absolute()}."]
    if started.kept:
        lines.append(f"Left as they were: {', '.join(started.kept)}.")
    if venue := started.venue:
        lines.append(f"The server is of kind {venue.kind}, and serves {venue.model}.")
        if started.other_models:
            lines.append(f"--model chooses another: {', '.join(started.other_models[:10])}.")
        if unnamed := [cell for cell in LOCAL_CELLS if cell in started.kept]:
            lines.append(f"Make that the name under [model] in {' and '.join(unnamed)}.")
    click.echo(wrapped("\n".join(lines)))
    if venue and "venues.toml" in started.kept:
        click.echo("Put this in venues.toml, in place of any [venues.local] there:\n")
        click.echo(printable(venue_table(venue)))
    click.echo("Next:")
    if started.folder.absolute() != Path.cwd():
        click.echo(f"  cd {shlex.quote(folder)}")
    click.echo(f"  fleet submit {FIRST_CELL}{'' if venue else ' --rehearse'}")


COMMANDS = [init]
