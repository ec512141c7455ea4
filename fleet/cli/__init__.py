"""The `fleet` command: parsing and printing only.

Every public module here lists its commands in `COMMANDS`. A command imports what does the work
inside its body, so that `fleet --help` is quick.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from fleet.cli._shared import Locations, tell
from fleet.errors import Exit, FleetError, explain_os_error
from workers import __version__


class Commands(click.Group):
    """The top-level group, which turns errors and Ctrl-C into a message and an exit code."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with self._explaining_misplaced_options():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with self._explaining_misplaced_options():
                return super().invoke(ctx)
        except FleetError as error:
            tell(f"Error: {error}")
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            ctx.exit(Exit.INTERRUPTED)
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            tell(f"Error: {explain_os_error(error)}")
            ctx.exit(Exit.REFUSED)

    @contextmanager
    def _explaining_misplaced_options(self) -> Iterator[None]:
        """Say where an option belongs, if it belongs somewhere else."""
        try:
            yield
        except click.NoSuchOption as error:
            name = error.option_name
            takers = [path for path, command in _commands_in(self) if _takes(command, name)]
            if _takes(self, name):
                advice = f"{name} goes before the command, as in `fleet {name} ... COMMAND`."
            elif takers:
                advice = f"{name} goes only after: {', '.join(sorted(takers))}."
            else:
                raise
            raise click.UsageError(advice, error.ctx) from None


def _commands_in(group: click.Group) -> Iterator[tuple[str, click.Command]]:
    for name, command in group.commands.items():
        yield name, command
        if isinstance(command, click.Group):
            yield from ((f"{name} {path}", inner) for path, inner in _commands_in(command))


def _takes(command: click.Command, option: str) -> bool:
    return any(option in parameter.opts for parameter in command.params)


@click.group(
    "fleet",
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 80},
)
@click.option(
    "--venues",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The venues file. Default: $FLEET_VENUES, else ./venues.toml.",
)
@click.option(
    "--results",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The results folder. Default: $FLEET_RESULTS, else ./results.",
)
@click.version_option(__version__, prog_name="fleet")
@click.pass_context
def main(ctx: click.Context, venues: Path | None, results: Path | None) -> None:
    """Run LLM conversation benchmarks over your own model servers.

    \b
    Example:
      fleet submit cells/payment-F-gemma.toml --rehearse
    """
    ctx.obj = Locations(venues, results)


for _module in pkgutil.iter_modules(__path__):
    if not _module.name.startswith("_"):
        for _command in importlib.import_module(f"{__name__}.{_module.name}").COMMANDS:
            main.add_command(_command)
