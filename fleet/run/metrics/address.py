"""Where metrics are served when a command does not say."""

from __future__ import annotations

import os

from fleet.run.home import state_folder, usual_state_folder

LOOPBACK = "127.0.0.1"
PORT = 9747
PORT_VARIABLE = "FLEET_METRICS_PORT"


def usual_port() -> int:
    """0 is none: a queue that $FLEET_STATE keeps apart leaves the port to the user's usual one."""
    if (chosen := os.environ.get(PORT_VARIABLE, "")).isdecimal():
        return int(chosen)
    return PORT if state_folder() == usual_state_folder() else 0
