"""What several commands have in common."""

from __future__ import annotations

import re
import shutil
import sys
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import click

from fleet.text import printable

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Locations:
    """The global options --venues and --results. `None` means the environment's or the default."""

    venues: Path | None
    results: Path | None


pass_locations = click.make_pass_decorator(Locations)


rehearse_option = click.option(
    "--rehearse", is_flag=True, help="Play against stand-ins on loopback, with no model."
)
from_option = click.option(
    "--from",
    "sources",
    multiple=True,
    metavar="CELL",
    help="Take this cell's replies, and ask only for the rest. It may be a pattern, or repeated.",
)


def stacked(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Several options as one decorator, in the order in which help lists them."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def format_option(*, tabular: bool = False) -> Callable[[F], F]:
    choices = ["text", "json", "csv", "markdown"] if tabular else ["text", "json"]
    return click.option(
        "--format",
        "form",
        type=click.Choice(choices, case_sensitive=False),
        default="text",
        help="How to print the result. Default: text.",
    )


def echo_json(value: object) -> None:
    from fleet.report.text.formats import as_json

    click.echo(as_json(value))


def wrapped(message: str) -> str:
    """Printable, and wrapped to fit the terminal. A path, URL or command stays whole."""
    wrapper = textwrap.TextWrapper(
        shutil.get_terminal_size().columns,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    unbroken = re.sub(r"`fleet .*?`", lambda found: found[0].replace(" ", "\0"), printable(message))
    return "\n".join(map(wrapper.fill, unbroken.splitlines())).replace("\0", " ")


def tell(message: str) -> None:
    """Say something on stderr. Only a terminal gets wrapped lines, so that logs can be searched."""
    click.echo(wrapped(message) if sys.stderr.isatty() else printable(message), err=True)
