"""Cut a conversation's requests into pieces, so that what they have in common is held once."""

from __future__ import annotations

import re
from itertools import islice

SHORT = 8192
"""A request of fewer characters is kept whole, as cutting it costs more than it saves."""
REFERENCE_BYTES = 8

# Any cuts are correct, as the pieces are only ever joined. These fall where requests repeat.
_CUTS = re.compile(
    r"""(
        "[^"]{512,}    # a long string, such as an image
      | \},\{"         # between messages, their parts, or tools
      | \}\],"         # after the last message, which the next request has in its middle
      | \}\]\}\Z
    )""",
    re.VERBOSE,
)

Pieces = tuple[str, ...]


class PiecePool:
    """The distinct pieces of one conversation's requests."""

    def __init__(self) -> None:
        self._known: dict[str, str] = {}
        self.size = 0
        """Roughly the bytes that all the results of `cut` hold."""

    def cut(self, request: str) -> str | Pieces:
        """Pieces that join to give `request`, or the request itself if it is short."""
        if len(request) < SHORT:
            self.size += len(request)
            return request
        pieces = list(filter(None, _CUTS.split(request)))
        known = len(self._known)
        shared = tuple(map(self._known.setdefault, pieces, pieces))
        new = islice(reversed(self._known), len(self._known) - known)
        self.size += sum(map(len, new)) + REFERENCE_BYTES * len(shared)
        return shared
