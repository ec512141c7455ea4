"""`fleet parity`: the same slice on every venue, and then a part of it again."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import pyarrow as pa

from fleet.analysis import (
    FIRST,
    SECOND,
    OpenCell,
    Parity,
    Play,
    Sandbox,
    Scope,
    compare_slices,
    played_since,
    record_of,
    require_same_instrument,
    second_is_current,
)
from fleet.client.observer import Observer
from fleet.client.resolve import ResolvedCell, ask
from fleet.errors import Refused, suggest
from fleet.plan.cell import Plan
from fleet.probes.sample import SIZE, among, ids, spread
from fleet.probes.slices import Host, played_again, why_unfinished
from fleet.probes.slicing import Performance, hosting, require_some_venue
from fleet.protocol import Ended, Script
from fleet.store.cell import StoredCell
from fleet.store.results import PathLike, Results

PLAYED_AGAIN = 64
"""The conversations that asked a model which are played twice, beside all that differed."""


def parity(
    cell: PathLike,
    *,
    venues: PathLike | None = None,
    results: PathLike | None = None,
    size: int = SIZE,
    reference: str | None = None,
    against: PathLike | None = None,
    fresh: bool = False,
    rehearse: bool = False,
    observer: Observer | None = None,
) -> Parity:
    """Compare a cell's venues word for word, with `reference` or with the stored run `against`.

    The reference is by default the first venue. Slices are kept, and only what they lack is played.
    """
    if reference and against:
        raise Refused("Give --reference or --against, not both: each names what venues must match.")
    folder = Results.at(results)
    asked = _reference_first(ask(cell, folder, venues, rehearse), reference)
    other = _earlier_run(folder.find(against), asked.plan) if against else None
    cases = spread(_shared_cases(asked.plan, other) if other else asked.plan.cases, size)
    began = time.time()
    with hosting(asked, folder, "parity", observer or Observer()) as (host, performance):
        scope = _play_first(host, performance, cases, other, fresh)
        scope = _play_again(host, performance, scope)
        found = compare_slices(host.cell, scope)
        return replace(found, notes=[*found.notes, *_age(host.cell, scope, began)])


def _reference_first(asked: ResolvedCell, reference: str | None) -> ResolvedCell:
    if reference is None:
        return asked
    if reference not in asked.venues:
        hint = suggest(reference, asked.venues)
        raise Refused(f"--reference names {reference!r}, which is no venue of this cell. {hint}")
    return replace(asked, venues={reference: asked.venues[reference]} | asked.venues)


def _earlier_run(other: StoredCell, plan: Plan) -> StoredCell:
    stored = other.manifest()
    require_same_instrument(stored.bench, plan.manifest.bench, (other.name, plan.manifest.name))
    if stored.rehearsal != plan.manifest.rehearsal:
        raise Refused(
            f"One of {other.name} and {plan.manifest.name} is a rehearsal. Compare like with like."
        )
    return other


def _shared_cases(plan: Plan, other: StoredCell) -> pa.Table:
    """An earlier run may be a slice itself, so ours is drawn from what it scored."""
    with Sandbox() as sandbox:
        rows = OpenCell(sandbox, other, ["case_sha256"]).brief
        select = f"SELECT case_id, case_sha256 FROM {rows} WHERE status = 'scored' AND trial = 0"
        theirs = dict(sandbox.rows(select))
    shared, name = among(plan.cases, set(theirs)), plan.manifest.name
    if not len(shared):
        raise Refused(
            f"{other.name} has scored none of {name}'s cases, so there is nothing to compare. "
            "Name a run of the same cases."
        )
    for case, contents in zip(ids(shared), shared["sha256"].to_pylist(), strict=True):
        if theirs[case] != contents:
            raise Refused(
                f"{other.name} and {name} give different contents to the case {case!r}. "
                "Name a run of the same cases."
            )
    return shared


def _play_first(
    host: Host, performance: Performance, cases: pa.Table, other: StoredCell | None, fresh: bool
) -> Scope:
    scripts = {venue: host.first_play(venue, cases, fresh=fresh) for venue in host.venues}
    troubles, unconfirmed, absent = {}, [], {}
    for venue, (ended, changed) in performance.play(scripts).items():
        if changed:
            performance.observer.notice(host.cell.name, played_again(venue, changed))
        if why := why_unfinished(ended):
            troubles[venue] = why
            if ended.ending == "unreachable":
                absent[venue] = why
        if ended.key != str(host.cell.slice(FIRST, venue).folder):
            unconfirmed.append(venue)
    require_some_venue(host.cell.name, absent, len(host.venues))
    return Scope(list(host.venues), ids(cases), other, troubles, unconfirmed)


def _play_again(host: Host, performance: Performance, scope: Scope) -> Scope:
    def script(venue: str) -> Script[Ended]:
        stale = not second_is_current(host.cell, venue)
        first = record_of(host.cell.slice(FIRST, venue), venue)
        return (yield host.job(SECOND, venue, cases, fresh=stale, held_to=first))

    present = [venue for venue in scope.venues if venue not in scope.troubles]
    if not present or not len(cases := among(host.plan.cases, _doubtful(host, scope, present))):
        return scope
    endings = performance.play({venue: script(venue) for venue in present})
    troubles = {venue: why for venue, ended in endings.items() if (why := why_unfinished(ended))}
    return replace(scope, troubles={**scope.troubles, **troubles})


def _doubtful(host: Host, scope: Scope, venues: Sequence[str]) -> set[str]:
    """The cases on which any two plays differed, and the first that asked a model."""
    with Sandbox() as sandbox:
        plays = [Play(sandbox, v, host.cell.slice(FIRST, v), scope.cases) for v in venues]
        scored = " UNION ALL ".join(f"FROM {play.rows} WHERE status = 'scored'" for play in plays)
        asked = {
            case for (case,) in sandbox.rows(f"SELECT case_id FROM ({scored}) WHERE call_count")
        }
        chosen = set([case for case in scope.cases if case in asked][:PLAYED_AGAIN])
        if scope.against:
            plays.append(Play(sandbox, scope.against.name, scope.against, scope.cases))
        for a, b in combinations(plays, 2):
            found = a.agreement(b)
            chosen.update(found.differing, found.other_replies)
    return chosen


def _age(cell: StoredCell, scope: Scope, began: float) -> Iterator[str]:
    current = (venue for venue in scope.venues if venue not in scope.unconfirmed)
    if old := [v for v in current if cell.slice(FIRST, v).manifest().created_at < began]:
        yield (
            f"Slices stored since {played_since(cell, old)} were used for {', '.join(old)}, whose "
            "identity has not changed. --fresh plays them again."
        )
