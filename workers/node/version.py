"""What the runner and a node must agree on: the code, and where the user's HOME is found."""

from __future__ import annotations

import hashlib
from pathlib import Path

from workers import __version__

REAL_HOME = "FLEET_REAL_HOME"
"""Ray's processes start with a private HOME, and this variable holds the user's own."""
SHARED_BY_BENCHES = {"benches/clinic/measures.py"}
"""One bench imports these from another, and so from the node's own install."""


def source_version(package: Path = Path(__file__).parents[1]) -> str:
    """`0.1.0+HASH` of a package's files as they are now, by default those of `workers`.

    Two checkouts can share a version number and still behave differently. Benches are left out,
    because the runner sends them with each job.
    """
    digest = hashlib.sha256()
    sources = (path for path in package.rglob("[!.]*") if path.suffix in (".py", ".sql"))
    for name in sorted(path.relative_to(package).as_posix() for path in sources):
        if not name.startswith("benches/") or name in SHARED_BY_BENCHES:
            digest.update(f"{name}\0{(package / name).read_text('utf-8')}\0".encode())
    return f"{__version__}+{digest.hexdigest()[:12]}"
