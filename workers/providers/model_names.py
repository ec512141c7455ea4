"""Whether two names are one model's."""

from __future__ import annotations

import re
from functools import lru_cache

_PREFIX = re.compile(r"^([a-z]+\.)+(?=[a-z])")
"""A region or maker, as in `us.anthropic.`."""
_SUFFIX = re.compile(r"(\.gguf|[:-]latest|:free|:nitro|:floor|@main|-v\d+:\d+)$")
_DATE = re.compile(r"-(\d{4}-\d\d-\d\d|\d\d-\d{4}|\d\d-\d\d|\d{8}|\d{6}|\d{4}|00\d)$")


@lru_cache(maxsize=256)  # each reply names its model
def same_model(one: str, other: str) -> bool:
    """A prefix makes no difference, and nor does a date that only one of the two has."""
    if one == other:
        return True
    one, other = _plain(one), _plain(other)
    return one in (other, _DATE.sub("", other)) or other == _DATE.sub("", one)


def _plain(name: str) -> str:
    bare = _SUFFIX.sub("", name.lower().rstrip("/")).rpartition("/")[2]
    return re.sub(r"[._@: ]", "-", _PREFIX.sub("", bare))
