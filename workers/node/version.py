"""What an actor knows of the machine that it runs on."""

from __future__ import annotations

import hashlib
from pathlib import Path

from workers import __version__

REAL_HOME = "FLEET_REAL_HOME"
"""Ray's processes start with a private HOME, and this variable holds the user's own."""
SHARED_BY_BENCHES = {"benches/clinic/measures.py"}
"""One bench imports these from another, and so from the node's own install."""


def source_version(package: Path = Path(__file__).parent) -> str:
    """`0.1.0+HASH`: two checkouts can share a version and still play a conversation differently.

    Benches are left out, because the head sends them with each job.
    """
    digest = hashlib.sha256()
    for name in sorted(path.relative_to(package).as_posix() for path in package.rglob("[!.]*.py")):
        if not name.startswith("benches/") or name in SHARED_BY_BENCHES:
            digest.update(f"{name}\0{(package / name).read_text('utf-8')}\0".encode())
    return f"{__version__}+{digest.hexdigest()[:12]}"
