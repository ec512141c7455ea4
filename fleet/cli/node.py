"""Commands that make machines into a cluster."""

from __future__ import annotations

from dataclasses import asdict
from typing import IO, TYPE_CHECKING

import click

from fleet.cli._shared import (
    Locations,
    echo_json,
    format_option,
    pass_locations,
    stacked,
    tell,
)

if TYPE_CHECKING:
    from fleet.cluster.membership import Member


@click.group()
def node() -> None:
    """Start, list and stop the nodes of a cluster.

    \b
    Example:
      fleet node head head.lan:6379
    """


_start_options = stacked(
    click.option(
        "--ip", metavar="IP", help="This machine's own address. Default: worked out from ADDRESS."
    ),
    click.option(
        "--foreground", is_flag=True, help="Stay in the foreground, for systemd or launchd."
    ),
    format_option(),
)


@node.command()
@click.argument("address", required=False)
@click.option("--name", metavar="NAME", help="Its name in venues.toml, if venues are pinned to it.")
@_start_options
@pass_locations
def head(
    locations: Locations,
    address: str | None,
    name: str | None,
    ip: str | None,
    foreground: bool,
    form: str,
) -> None:
    """Make this machine the head of a cluster.

    ADDRESS is where the other machines reach it. Default: [cluster] address in venues.toml.

    \b
    Example:
      fleet node head head.lan:6379
    """
    from fleet.cluster.commands import prepare_head
    from fleet.cluster.membership import join_command

    member = prepare_head(address, name, ip, locations.venues)
    join = f"On each other machine, run:\n  {join_command(member)}"
    if foreground:
        tell(join)
    _start(member, foreground, form, f"The head is up at {member.address}. {join}")


@node.command()
@click.argument("address")
@click.option("--name", required=True, metavar="NAME", help="Its name in venues.toml.")
@click.option(
    "--token-file",
    type=click.File("rb"),
    metavar="FILE",
    help="The head's token, or - for stdin. Needed only the first time.",
)
@_start_options
def join(
    address: str,
    name: str,
    token_file: IO[bytes] | None,
    ip: str | None,
    foreground: bool,
    form: str,
) -> None:
    """Join this machine to the head at ADDRESS, and keep it joined.

    \b
    Example:
      fleet node join head.lan:6379 --name spark-a --token-file token
    """
    from fleet.cluster.commands import prepare_node

    member = prepare_node(address, name, ip, token_file)
    _start(member, foreground, form, f"{name} has joined the cluster at {member.address}.")


@node.command("list")
@format_option()
@pass_locations
def list_(locations: Locations, form: str) -> None:
    """List the cluster's nodes, with the venues on each.

    \b
    Example:
      fleet node list
    """
    from rich.console import Console
    from rich.table import Column

    from fleet.cluster.commands import list_nodes
    from fleet.report.text import terminal

    nodes = list_nodes(locations.venues)
    if form == "json":
        return echo_json([asdict(each) for each in nodes])
    columns = (Column(title, overflow="fold") for title in ("node", "address", "state", "venues"))
    table = terminal.table(*columns)
    for each in nodes:
        name = f"{each.name or ''} {'(head)' if each.head else ''}".strip()
        table.add_row(name, each.ip, each.state, ", ".join(each.venues))
    return Console(highlight=False, markup=False).print(table)


@node.command()
def stop() -> None:
    """End this machine's node, and leave its cluster. Any other Ray here is left alone.

    \b
    Example:
      fleet node stop
    """
    from fleet.cluster.commands import stop

    tell("Stopped this machine's node." if stop() else "No node was running on this machine.")


def _start(member: Member, foreground: bool, form: str, message: str) -> None:
    from fleet.cluster.commands import run, start
    from fleet.cluster.membership import token_path

    if foreground:
        return run(member, tell)
    start(member)
    result = {"address": member.address, "name": member.name, "token_file": token_path()}
    return echo_json(result) if form == "json" else click.echo(message)


COMMANDS = [node]
