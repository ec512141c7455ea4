"""Compare each venue's stored slice with the reference's, and with its own second play."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import zip_longest
from typing import Any

from fleet.analysis import notes, parity_causes
from fleet.analysis.conversations import transcripts
from fleet.analysis.parity_plays import FIRST, SECOND, Agreement, Play
from fleet.analysis.sandbox import Sandbox, query
from fleet.errors import Exit
from fleet.store.cell import StoredCell

EXAMPLES = 3
CAUSES = 2


@dataclass(frozen=True)
class Side:
    play: str
    outcome: str | None
    turn: dict[str, Any] | None
    """`None` where its transcript had ended."""


@dataclass(frozen=True)
class Difference:
    """The first turn at which two plays of a case part."""

    case_id: str
    position: int
    sides: tuple[Side, Side]


@dataclass(frozen=True)
class VenueParity:
    agreement: Agreement
    """With the reference."""
    second_play: Agreement | None
    """With itself."""
    unfinished: int
    """Conversations that failed, or were not played."""
    trouble: str | None
    causes: list[str]
    examples: list[Difference]

    @property
    def repeatable(self) -> bool | None:
        """Whether its replies came again word for word. `None` if that was not put to the test."""
        if not (again := self.second_play):
            return None
        return False if again.differs or again.other_replies else again.has_evidence or None

    @property
    def unsteady(self) -> bool:
        """Its own transcripts differ."""
        return bool(self.second_play and self.second_play.differs)

    def to_json(self) -> dict[str, Any]:
        plain = asdict(self)
        return {**plain.pop("agreement"), "repeatable": self.repeatable, **plain}


@dataclass(frozen=True)
class Parity:
    cell: str
    size: int
    reference: str
    against: bool
    """The reference is a stored run, not a venue."""
    venues: dict[str, VenueParity]
    groups: list[list[str]]
    """Those that agree with each other."""
    notes: list[str]

    @property
    def compared(self) -> dict[str, VenueParity]:
        return {n: venue for n, venue in self.venues.items() if self.against or n != self.reference}

    @property
    def differs(self) -> bool:
        venues = self.venues.values()
        return len(self.groups) > 1 or any(v.agreement.differs or v.unsteady for v in venues)

    @property
    def exit_code(self) -> Exit:
        if self.differs:
            return Exit.AGAINST
        if any(venue.unfinished or venue.trouble for venue in self.venues.values()):
            return Exit.WORK_LEFT
        shown = [venue.agreement.has_evidence for venue in self.compared.values()]
        return Exit.DONE if shown and all(shown) else Exit.AGAINST

    def to_json(self) -> dict[str, Any]:
        venues = {name: venue.to_json() for name, venue in self.venues.items()}
        return vars(self) | {"venues": venues, "in_parity": self.exit_code == Exit.DONE}


@dataclass(frozen=True)
class Scope:
    """What to compare."""

    venues: Sequence[str]
    """The first is the reference, unless `against` is."""
    cases: Sequence[str]
    against: StoredCell | None = None
    troubles: Mapping[str, str] = field(default_factory=dict)
    unconfirmed: Sequence[str] = ()
    """Venues whose stored slice may be out of date, and so counts for nothing."""


def compare_slices(cell: StoredCell, scope: Scope) -> Parity:
    with Sandbox() as sandbox:
        plays = [
            Play(sandbox, v, cell.slice(FIRST, v), [] if v in scope.unconfirmed else scope.cases)
            for v in scope.venues
        ]
        if scope.against:
            plays.insert(0, Play(sandbox, scope.against.name, scope.against, scope.cases))
        reference, played = plays[0], plays[-len(scope.venues) :]
        return Parity(
            cell=cell.name,
            size=len(scope.cases),
            reference=reference.name,
            against=scope.against is not None,
            venues={play.name: _judge(cell, reference, play, scope) for play in played},
            groups=_groups(plays),
            notes=list(dict.fromkeys(note for play in plays for note in _notes(play))),
        )


def stored_parity(cell: StoredCell) -> Parity | None:
    """The venues that were last compared, as their slices stand. No venue is asked."""
    manifests = [stored.manifest() for stored in cell.slices(FIRST)]
    if not manifests:
        return None
    listed = max(manifests, key=lambda manifest: manifest.order.queued_at).run.venues or ()
    venues = [venue for venue in listed if cell.slice(FIRST, venue).exists()]
    held = [cell.slice(FIRST, venue).cases()["id"].to_pylist() for venue in venues]
    cases = list(dict.fromkeys(str(case) for own in held for case in own))
    compared = compare_slices(cell, Scope(venues, cases))
    age = f"The slices date from {played_since(cell, venues)}, and a venue may have changed since."
    return replace(compared, notes=[*compared.notes, age])


def played_since(cell: StoredCell, venues: Sequence[str]) -> str:
    oldest = min(cell.slice(FIRST, venue).manifest().created_at for venue in venues)
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(oldest))


def second_is_current(cell: StoredCell, venue: str) -> bool:
    """A second play that is older than the first was of another state of the venue."""
    first, second = cell.slice(FIRST, venue), cell.slice(SECOND, venue)
    return second.exists() and second.manifest().created_at >= first.manifest().created_at


def _judge(cell: StoredCell, reference: Play, play: Play, scope: Scope) -> VenueParity:
    found, again = reference.agreement(play), None
    causes: list[str] = []
    examples: list[Difference] = []
    if found.differs or found.other_replies:
        causes += parity_causes.between(reference, play, found)
        examples += _examples(reference, play, found)
    if play.name not in scope.unconfirmed and second_is_current(cell, play.name):
        stored = cell.slice(SECOND, play.name)
        second = Play(play.cell.sandbox, f"{play.name} again", stored, scope.cases)
        again = play.agreement(second)
        if again.differs or again.other_replies:
            causes += parity_causes.within(play)
            examples = examples or list(_examples(play, second, again))
    unfinished = len(scope.cases) - play.count("status <> 'failed'")
    trouble = scope.troubles.get(play.name)
    return VenueParity(found, again, unfinished, trouble, list(dict.fromkeys(causes)), examples)


def _examples(a: Play, b: Play, found: Agreement) -> Iterator[Difference]:
    for case in found.differing[:EXAMPLES]:
        left, right = (transcripts(play.cell, [case])[0] for play in (a, b))
        for position, (ours, theirs) in enumerate(zip_longest(left.turns, right.turns)):
            if repr(ours) != repr(theirs):  # 1 and 1.0 are equal, but are not the same words
                sides = Side(a.name, left.outcome, ours), Side(b.name, right.outcome, theirs)
                yield Difference(case, position, sides)
                break


def _groups(plays: Sequence[Play]) -> list[list[str]]:
    groups: list[list[Play]] = []
    for play in plays:
        if play.count("status = 'scored'"):
            alike = (g for g in groups if not any(play.agreement(other).differs for other in g))
            if group := next(alike, None):
                group.append(play)
            else:
                groups.append([play])
    return [[play.name for play in group] for group in groups]


def _notes(play: Play) -> Iterator[str]:
    yield from notes.provenance(play.cell)
    for status, cause, count in play.cell.sandbox.rows(query("causes", rows=play.rows))[:CAUSES]:
        yield f"{count:,} {status} on {play.name}: {' '.join(cause.split())[:400]}"
