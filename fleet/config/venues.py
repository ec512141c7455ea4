"""venues.toml: the lab's model servers, and the cluster that reaches them."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated

from pydantic import Field

from fleet.config.files import read_toml, validate
from workers.settings import Settings, Venue, reworded

VenueName = Annotated[
    str,
    Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$"),
    reworded("needs another name: up to 63 letters, digits, '-', '_' and '.'"),
]
Address = Annotated[
    str, Field(pattern=r"^[^\s/]+:\d{1,5}$"), reworded("must look like head.lan:6379")
]


class ClusterSettings(Settings):
    """Which Ray cluster to use."""

    address: Address | None = None
    """The head, as `host:port`. Defaults to the cluster that this machine has joined, else an
    embedded one."""


class VenuesFile(Settings):
    """The contents of venues.toml."""

    cluster: ClusterSettings = ClusterSettings()
    """Which Ray cluster to use."""
    venues: Annotated[dict[VenueName, Venue], Field(min_length=1)]
    """The model servers, by name."""


def load_venues(path: Path) -> VenuesFile:
    if_missing = "Work in a lab folder, which `fleet init` starts, or give --venues."
    return validate(VenuesFile, read_toml(path, if_missing), lambda key: path)


def venues_path(given: str | os.PathLike[str] | None, recorded: str | None = None) -> Path:
    """The venues file: as given, else $FLEET_VENUES, else the cell's last, else ./venues.toml."""
    last_used = recorded if recorded and Path(recorded).is_file() else None
    return Path(given or os.environ.get("FLEET_VENUES") or last_used or "venues.toml")
