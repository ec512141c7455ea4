"""A venue's secrets, and their removal from everything that a server sends back."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote

from workers.bench import Json
from workers.records import storable
from workers.settings import Venue

HIDDEN = "[hidden]"
PLACEHOLDER = re.compile(r".{0,7}|[A-Za-z]{0,15}")
"""A key such as `EMPTY` or `anything`, which a model may also write as a word."""
DEEPEST = 100
HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")


class Secrets:
    """The values of a venue's secret variables: those given, else the environment's."""

    def __init__(self, venue: Venue, given: Mapping[str, str]) -> None:
        self._values = {
            name: (given.get(name) or os.environ.get(name, "")).strip()
            for name in venue.secret_names
        }
        forms = _spellings(self._values.values())
        self._long = [form for form in forms if not PLACEHOLDER.fullmatch(form)]
        self._short = [form for form in forms if PLACEHOLDER.fullmatch(form)]

    def __getitem__(self, variable: str) -> str:
        return self._values[variable]

    def problem(self) -> str | None:
        """Why the secrets cannot be sent: one is missing, or unfit for a header."""
        for name, value in self._values.items():
            if not value:
                return f"{name} is not set: export it here, or on the venue's node"
            if not HEADER_VALUE.fullmatch(value):
                return f"{name} holds a character that HTTP cannot carry: set it again"
        return None

    def clean(self, text: str) -> str:
        """A server's text with the secrets hidden, fit to store."""
        for form in self._long:
            text = text.replace(form, HIDDEN)
        return storable(text)

    def clean_json(self, value: Json, depth: int = 0) -> Json:
        """`clean` each string of a JSON value. Raises `ValueError` if it cannot be stored."""
        if depth > DEEPEST:
            raise ValueError("nested too deeply")
        if isinstance(value, str):
            return self.clean(value)
        if isinstance(value, list):
            return [self.clean_json(item, depth + 1) for item in value]
        if isinstance(value, dict):
            return {self.clean(k): self.clean_json(v, depth + 1) for k, v in value.items()}
        if isinstance(value, float):
            json.dumps(value, allow_nan=False)
        return value

    def quote(self, text: str, length: int = 300) -> str:
        """A server's words as one short, printable line for a message."""
        text = self.clean(text)[: 10 * length]
        for form in self._short:
            text = re.sub(rf"(?<!\w){re.escape(form)}(?!\w)", HIDDEN, text)
        line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
        return line if len(line) <= length else f"{line[:length]}..."


def _spellings(secrets: Iterable[str]) -> list[str]:
    """Each secret as a server might echo it, longest first."""
    bare = {re.sub(r"(?i)^(bearer|basic|token) +", "", secret) for secret in secrets if secret}
    forms = set()
    for secret in bare:
        escaped = json.dumps(secret)[1:-1]
        encoded = quote(secret, safe="", errors="replace")
        forms |= {secret, escaped, escaped.replace("/", r"\/"), repr(secret)[1:-1], encoded}
    return sorted(forms, key=lambda form: (-len(form), form))
