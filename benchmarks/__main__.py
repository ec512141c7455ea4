"""python -m benchmarks [NAME...]"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator

import click

from benchmarks import (
    asking_less,
    busy,
    clients,
    heavy,
    inspect_task,
    poor_servers,
    power_cut,
    roles,
    scheduler,
    simulation,
    size,
    soak,
    trace,
    viewer,
)
from benchmarks.figure import Figure, Spoiled

BENCHMARKS: dict[str, Callable[[], Iterator[Figure]]] = {
    "trace": trace.on_any_server,
    "trace-repeating": trace.on_repeating_servers,
    "new-arm": asking_less.new_arm,
    "eight-cells": asking_less.eight_cells,
    "widths": asking_less.widths,
    "seeds": asking_less.seeds,
    "small-cell": size.small_cell,
    "no-reuse": trace.without_reuse,
    "cap": clients.cap,
    "overhead": clients.overhead,
    "harnesses": clients.harnesses,
    "roles": roles.three_roles,
    "inspect": inspect_task.on_one_server,
    "inspect-venues": inspect_task.on_the_labs_venues,
    "inspect-cpu": inspect_task.cpu_limit,
    "rehearsal": size.rehearsal,
    "scheduler": scheduler.simulate,
    "scale": size.scale,
    "power-cut": power_cut.power_cut,
    "long": heavy.long,
    "image": heavy.image,
    "straggler": poor_servers.straggler,
    "flapping": poor_servers.flapping,
    "busy": busy.busy,
    "many-cells": size.many_cells,
    "viewer": viewer.viewer,
    "release": size.against_the_release,
    "simulation": simulation.simulation,
    "soak": soak.soak,
}
BY_NAME_ONLY = ("release", "simulation", "soak")


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
def main(names: tuple[str, ...]) -> None:
    """Run these benchmarks, or all but `release`, `simulation` and `soak`.

    Exits 1 if a target is missed. Run them on a quiet machine: other work shows in the figures.
    """
    chosen = names or [name for name in BENCHMARKS if name not in BY_NAME_ONLY]
    if missed := [name for name in chosen if not _meets_its_targets(name)]:
        click.echo(f"Missed: {', '.join(missed)}")
        sys.exit(1)
    click.echo("Every target was met.")


def _meets_its_targets(name: str) -> bool:
    click.echo(name)
    met = True
    try:
        for figure in BENCHMARKS[name]():
            click.echo(f"  {figure}")
            met &= not figure.missed
    except Spoiled as why:
        click.echo(f"  MISSED, with no figure: {why}")
        return False
    return met


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
