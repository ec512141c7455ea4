"""The `fleet` command: parsing and printing only.

Every public module here holds commands. They import what does the work inside their bodies, so
that `fleet --help` is quick.
"""

from __future__ import annotations

import importlib
import pkgutil
from pathlib import Path
from typing import Any

import click

from fleet.cli._shared import Places, tell
from fleet.errors import Exit, FleetError, explain_os_error
from workers import __version__


class Commands(click.Group):
    """Turns each way of ending into one line and an exit code."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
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
    ctx.obj = Places(venues, results)


for _module in pkgutil.iter_modules(__path__):
    if not _module.name.startswith("_"):
        for _command in importlib.import_module(f"{__name__}.{_module.name}").COMMANDS:
            main.add_command(_command)
