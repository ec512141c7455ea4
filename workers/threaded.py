"""Only for an actor of the first release that is still running after an upgrade.

That actor imports this module at its first `def play`. Were the module missing, it would store the
ImportError as each conversation's result. This way it leaves them pending.
"""

from __future__ import annotations

import sys
from typing import Any


async def play_in_thread(bench: object, case: object, model: Any) -> None:
    cause = "fleet was upgraded under its actor. Resume the cell"
    model.spoil(sys.modules["workers.faults"].VenueOut(cause))
