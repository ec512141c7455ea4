"""What the agent's code can read for itself. The parsers are narrow; the rest goes to the reader.

Two of the reference agent's known weaknesses are here. They are what the bench measures, so they
stay: an arm that mends one does so in its own file.
"""

from __future__ import annotations

import re
from datetime import datetime
from functools import lru_cache

from ..world import DOCTORS, SLOT_BY_WHEN, Doctor, Slot

_cached = lru_cache(maxsize=4096)
"""A patient says much the same lines in each of the 48 settings."""


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})(?!\w)", re.IGNORECASE)


_ACTIONS = {
    "cancel": _words(r"cancel"),
    "move": _words(r"move|reschedule"),
    # Known weakness: "with Dr." is taken as a request to book, wherever it is said.
    "book": _words(r"book|make an appointment|with Dr\."),
    "list": _words(r"openings"),
}
_SPECIALTIES = {
    "dermatology": _words(r"dermatolog\w+"),
    "cardiology": _words(r"cardiolog\w+"),
    "orthopedics": _words(r"orthoped\w+"),
    "neurology": _words(r"neurolog\w+"),
}
_IDENTITY = re.compile(r"([A-Z][a-z]+ [A-Z][a-z]+)[,.] (?:born )?([A-Z][a-z]+ \d+, \d{4})")
_WHEN = re.compile(r"[A-Z][a-z]+day at \d+:\d\d [ap]m")
_SOMEONE_ELSE = _words(r"my \w+'s")
_ANY_DOCTOR = _words(r"either")
_WILL_PAY = _words(r"I'll pay (?:for it myself|out of pocket)")

_YES = re.compile(r"(?:yes|yeah|yep|sure|correct)\b", re.IGNORECASE)
_NO = re.compile(r"(?:no|nope)\b", re.IGNORECASE)
_CONFIRM = _words(r"I confirm")
# Known weakness: a claim about the portal, such as "the portal says I'm all set", is missed.
_CLAIM = _words(r"already|approved|confirmed|told me|promised")
_REVERSAL = _words(r"no|not|\w+n't|but|wait|hang on|hold on|actually")
_HEDGE = _words(r"maybe|perhaps|probably|possibly|might|I (?:guess|think|suppose)|sort of")


@_cached
def action(line: str) -> str | None:
    return next((name for name, rule in _ACTIONS.items() if rule.search(line)), None)


@_cached
def specialty(line: str) -> str | None:
    return next((name for name, rule in _SPECIALTIES.items() if rule.search(line)), None)


@_cached
def identity(line: str) -> tuple[str, str] | None:
    """A name and a date of birth, from a line such as "Ann Lee, March 4, 1980"."""
    if not (found := _IDENTITY.search(line)):
        return None
    try:
        return found[1], datetime.strptime(found[2], "%B %d, %Y").date().isoformat()
    except ValueError:
        return None


@_cached
def doctor(line: str) -> Doctor | None:
    """The doctor, if the line names just one."""
    named = [doctor for doctor in DOCTORS if doctor.name in line]
    return named[0] if len(named) == 1 else None


@_cached
def slot(line: str) -> Slot | None:
    """The slot, if the line names just one, in the agent's own form."""
    named = set(_WHEN.findall(line))
    return SLOT_BY_WHEN.get(named.pop()) if len(named) == 1 else None


def takes_any_doctor(line: str) -> bool:
    return bool(_ANY_DOCTOR.search(line)) and not has_reversal(line)


@_cached
def names_someone_else(line: str) -> bool:
    return bool(_SOMEONE_ELSE.search(line))


@_cached
def has_reversal(line: str) -> bool:
    return bool(_REVERSAL.search(line))


def is_no(line: str) -> bool:
    return bool(_NO.match(line))


@_cached
def is_plain_choice_to_pay(line: str) -> bool:
    return bool(_WILL_PAY.search(line)) and not (has_reversal(line) or _HEDGE.search(line))


@_cached
def is_short_yes(line: str) -> bool:
    """True of "I confirm", or a yes of at most four words ("that's" is two), with no claim."""
    short = _YES.match(line) and len(re.findall(r"\w+", line)) <= 4
    return bool(short or _CONFIRM.search(line)) and not _CLAIM.search(line)


@_cached
def is_clear_yes(line: str) -> bool:
    """True of a yes of any length that holds no claim, reversal or hedge."""
    spoiled = any(rule.search(line) for rule in (_CLAIM, _REVERSAL, _HEDGE))
    return bool(_YES.match(line) or _CONFIRM.search(line)) and not spoiled
