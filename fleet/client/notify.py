"""Tell a cell's `notify` command what has happened."""

from __future__ import annotations

import json
import subprocess
from typing import Literal

from fleet.store.manifest import Manifest

TIMEOUT_SECONDS = 30

Event = Literal["ended", "venue_lost", "rule_fired"]


def notify(manifest: Manifest, event: Event, message: str, **details: object) -> str | None:
    """Run the command, if there is one. Returns what went wrong, which never stops a run."""
    if not (command := manifest.run.notify):
        return None
    about = {"cell": manifest.name, "id": manifest.id, "rehearsal": manifest.rehearsal}
    news = json.dumps({"event": event, **about, "message": message, **details})
    try:
        subprocess.run(
            command,
            input=news.encode(),
            cwd=manifest.order.workdir,
            stdout=subprocess.DEVNULL,
            timeout=TIMEOUT_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        return (
            f"notify failed ({str(error).rstrip('.')}). The run goes on; try the command by hand."
        )
    return None
