"""What a running cell's manifest records of its venues."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from pathlib import Path

from fleet.runner.notices import Notices
from fleet.scheduler.messages import REMOVED, Assignment
from fleet.store.cell import StoredCell
from fleet.store.manifest import Manifest, VenueRecord, changes
from workers.bench import UNDER_TEST
from workers.node.messages import Checked, Outage
from workers.providers.base import provider_class
from workers.providers.validate import sampling_warning
from workers.settings import Identity, Venue


class VenueRecords:
    """Holds each venue of one role to the identity with which it first played that role."""

    def __init__(
        self,
        cell: StoredCell,
        manifest: Manifest,
        role: str,
        venues: Mapping[str, Venue],
        notices: Notices,
    ) -> None:
        self.venues = venues
        self.identities: dict[str, Identity] = {}
        """Of the venues that have been admitted in this run."""
        self.any_changed = False
        """A venue has been refused for its identity."""
        self._cell = cell
        self._role = role
        self._model = manifest.roles[role]
        self._records = dict(manifest.venues_of(role))
        self._notices = notices

    def get(self, name: str) -> VenueRecord | None:
        return self._records.get(name)

    async def set(self, name: str, record: VenueRecord) -> None:
        def write() -> None:
            with self._cell.editing() as manifest:
                manifest.venues_of(self._role)[name] = self._records[name]

        if self._records.get(name) != record:
            self._records[name] = record
            await asyncio.to_thread(write)

    async def admit(self, assignment: Assignment, checked: Checked) -> Outage | None:
        """Record a venue that has passed its check, or say why it is no longer the same venue."""
        name = assignment.venue
        if cause := self.refusal(name, checked.identity):
            self.any_changed = True
            return Outage(cause, permanent=True)
        if not (venue := self.venues.get(name)):
            return Outage(REMOVED, permanent=True)
        record = VenueRecord(
            identity=checked.identity,
            node=venue.node,
            image_digest=venue.image_digest,
            concurrency=assignment.cap,
            reuse_broken=not self.may_reuse(name),
        )
        await self.set(name, record)
        self.identities[name] = checked.identity
        self._notices.log("venue admitted", venue=name, role=self._role, node=venue.node)
        for warning in checked.warnings:
            self._notices.warn_once(f"{name}: {warning}")
        return None

    async def note_cap(self, assignment: Assignment) -> None:
        if known := self.get(assignment.venue):
            await self.set(
                assignment.venue, known.model_copy(update={"concurrency": assignment.cap})
            )

    def refusal(self, name: str, identity: Identity) -> str | None:
        """Why a venue that now has this identity may not play, if it may not."""
        known = self.get(name)
        if known and (differences := "; ".join(changes(known.identity, identity))):
            return (
                f"it has changed since this cell began ({differences}). Put it back, "
                "give it a new name in the venues file, or start again with --fresh"
            )
        return None

    def may_reuse(self, name: str) -> bool:
        known = self.get(name)
        return not (known and known.reuse_broken)

    async def end_reuse(self, name: str, *, within_units: bool) -> None:
        """Record, for this run and every later one, that a venue does not repeat itself."""
        if (known := self.get(name)) and not known.reuse_broken:
            await self.set(name, known.model_copy(update={"reuse_broken": True}))
            advice = provider_class(str(known.identity["kind"])).repeat_advice
            if within_units:
                what = "replies are now shared only within a unit there."
            else:
                what = (
                    "reuse is off there. `--redo reused` plays again what it served. "
                    'reuse = "unit" in [run] needs no repeats.'
                )
            self._notices.send(
                f"{name} answered a repeat differently, so {what} {advice}", "warning"
            )

    def compare_sampling(self) -> None:
        """Warn if the admitted venues may differ on a setting that the cell leaves to them."""
        admitted = {
            name: (self.venues[name], known)
            for name, known in self.identities.items()
            if name in self.venues
        }
        if warning := sampling_warning(self._model, admitted):
            self._notices.warn_once(warning)


def known_identity(
    name: str, venue: Venue, *folders: Path | None, role: str = UNDER_TEST
) -> Identity:
    """A venue as the first of these cells that has played on it records it.

    For a new venue, it is the `api` by which they have played on another of its kind.
    """
    cells = (StoredCell(folder) for folder in folders if folder)
    manifests = (cell.manifest() for cell in cells if cell.exists())
    records = [pair for manifest in manifests for pair in manifest.venues_of(role).items()]
    alike = {n: r.identity for n, r in reversed(records) if r.identity.get("kind") == venue.kind}
    other = next(iter(alike.values()), {})
    return alike.get(name) or {key: other[key] for key in ("kind", "api") if key in other}
