"""`require_parity`: a venue plays a cell only once its slice has matched the first venue's."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from fleet.analysis import FIRST, Play, Sandbox, record_of
from fleet.client.cell_lock import slice_lock
from fleet.client.stage import Hear, Stage
from fleet.plan.cell import Plan
from fleet.probes.sample import SIZE, ids, spread
from fleet.probes.slices import ROLL_CALL, Host, played_again, why_unfinished
from fleet.protocol import Ended, Job, Notice
from fleet.store import locks
from fleet.store.cell import StoredCell
from fleet.store.log import cell_log
from fleet.text import counted

SHORTEST_WAIT_SECONDS = 1.0


class Admission:
    """Stands between a cell and the stage.

    The cell starts when every venue that is up has played its slice. One that was down plays its
    own when it returns, and if that matches, the cell is withdrawn and added again to let it in.
    """

    def __init__(self, job: Job, stage: Stage, hear: Hear, end: Callable[[Ended], None]) -> None:
        self._cell = cell = StoredCell(job.folder)
        self._job, self._stage, self._hear, self._end = job, stage, hear, end
        self._plan = Plan.stored_in(cell)
        self._cases = spread(self._plan.cases, SIZE)
        self._reference = next(iter(job.venues))
        self._trying: set[str] = set()
        self._down: set[str] = set()
        self._ended: dict[str, Ended] = {}
        self._matches: dict[str, bool] = {}
        self._playing: list[str] = []
        self._reopening = False
        self._ending: Ended | None = None

    def begin(self) -> None:
        if locks.is_held(slice_lock(self._cell, "parity")):
            self._say("waiting for `fleet parity` to finish with its slice.")
        while not (lock := locks.acquire(slice_lock(self._cell, "parity"))):
            if self._stage.interrupted:
                return self._end(Ended(self._job.key, "interrupted"))
        self._lock = lock
        size = counted(len(self._cases), "conversation")
        self._say(f"require_parity: comparing each venue with {self._reference} on {size}.")
        for venue in self._job.venues:
            self._try(venue, at_once=self._job.needs_venue_now and venue == self._reference)
        return None

    def look(self) -> None:
        """The runner sees that a cell is cancelled only while it holds the cell's own job."""
        waiting = self._trying and not self._playing and not self._ending
        if waiting and self._cell.manifest().order.state == "cancelled":
            self._close(Ended(self._job.key, "cancelled"))

    def _try(self, venue: str, *, at_once: bool = False) -> None:
        template = replace(
            self._job,
            rank=math.nextafter(self._job.rank, 0),  # just ahead of the cell
            reuse=False,
            needs_venue_now=at_once,
            account=self._cell.folder,
        )
        script = Host(self._cell, self._plan, template).first_play(
            venue, self._cases, held_to=record_of(self._cell, venue)
        )
        self._trying.add(venue)
        ended = partial(self._tried, venue, time.monotonic())
        self._stage.direct(script, partial(self._heard, venue), ended)

    def _heard(self, venue: str, notice: Notice) -> None:
        if notice.kind != "venue_lost" or venue not in self._down:
            self._tell(notice)
        if notice.kind == "venue_lost":
            self._down.add(venue)
            self._review()
        elif notice.venue:  # it is back
            self._down.discard(venue)

    def _tried(self, venue: str, began: float, result: tuple[Ended, list[str]]) -> None:
        ended, changed = result
        self._trying.discard(venue)
        self._ended[venue] = ended
        if changed:
            self._say(played_again(venue, changed))
        # Only a venue that may return is waited for, so one that is out for good ends sooner.
        waited = max(self._plan.manifest.run.patience, SHORTEST_WAIT_SECONDS)
        absent = ended.ending in ("unreachable", "stranded") and time.monotonic() > began + waited
        if self._stage.interrupted and not self._playing:
            self._close(Ended(self._job.key, "interrupted"))
        elif absent and self._playing and not self._ending:
            self._try(venue)
        self._review()

    def _played(self, ended: Ended) -> None:
        reopens = self._reopening and ended.ending == "interrupted" and not self._stage.interrupted
        self._playing, self._reopening = [], False
        if reopens:
            self._job = replace(self._job, needs_venue_now=False)
            self._start()
        else:
            self._close(ended)
        self._review()

    def _review(self) -> None:
        if not self._ending:
            self._decide()
        if not self._trying:
            self._lock.close()
        if self._ending and not self._trying:
            self._end(self._ending)

    def _decide(self) -> None:
        busy = self._trying - self._down
        if self._reference in busy:
            return
        if self._has_standard():
            self._judge()
        elif self._reference not in self._trying:
            self._give_up()
            return
        if self._playing:
            if self._admitted() != self._playing:
                self._reopening = True
                self._stage.withdraw(self._job.key, "interrupted")
        elif self._admitted() and not busy:
            self._start()
        elif not self._trying:
            self._give_up()

    def _has_standard(self) -> bool:
        """The reference's slice is whole, and is of the venue as it is now or as it played here."""
        if self._playing or self._is_done(self._reference):
            return True
        stored = self._cell.slice(FIRST, self._reference)
        sliced, played = (record_of(cell, self._reference) for cell in (stored, self._cell))
        if not (sliced and played and sliced.identity == played.identity):
            return False
        with Sandbox() as sandbox:
            return self._open(sandbox, self._reference).count("true") == len(self._cases)

    def _judge(self) -> None:
        for venue in self._job.venues:
            if self._is_done(venue) and venue not in self._matches:
                self._matches[venue] = venue == self._reference or self._compare(venue)

    def _compare(self, venue: str) -> bool:
        with Sandbox() as sandbox:
            found = self._open(sandbox, self._reference).agreement(self._open(sandbox, venue))
        if found.matches:
            self._say(f"{venue} is in parity with {self._reference}: {found}.")
        else:
            text = f"{venue} is left out, as it did not match {self._reference}: {found}."
            self._tell(Notice(self._job.key, f"{text} `fleet parity` shows how.", "warning"))
        return found.matches

    def _start(self) -> None:
        self._playing = self._admitted()
        # What is let in is the venue that played the slice, not whatever has since taken its place.
        with self._cell.editing() as manifest:
            for venue in self._playing:
                if sliced := record_of(self._cell.slice(FIRST, venue), venue):
                    manifest.venues.setdefault(venue, sliced)
        venues = {venue: self._job.venues[venue] for venue in self._playing}
        self._stage.cast(replace(self._job, venues=venues), self._hear, self._played)

    def _give_up(self) -> None:
        """No venue may play, so the cell ends as its reference's slice did."""
        ended = self._ended[self._reference]
        cause = f"{why_unfinished(ended)}. Under require_parity the others must match it"
        self._close(replace(ended, key=self._job.key, troubles={self._reference: cause}))

    def _close(self, ended: Ended) -> None:
        self._ending = self._ending or ended
        for venue in self._trying:
            for name in (ROLL_CALL, FIRST):
                self._stage.withdraw(str(self._cell.slice(name, venue).folder), "interrupted")

    def _admitted(self) -> list[str]:
        return [venue for venue in self._job.venues if self._matches.get(venue)]

    def _is_done(self, venue: str) -> bool:
        return venue in self._ended and self._ended[venue].ending == "done"

    def _open(self, sandbox: Sandbox, venue: str) -> Play:
        return Play(sandbox, venue, self._cell.slice(FIRST, venue), ids(self._cases))

    def _say(self, text: str) -> None:
        self._tell(Notice(self._job.key, text))

    def _tell(self, notice: Notice) -> None:
        """The runner writes only to a slice's own log, which `fleet logs` does not show."""
        log = cell_log(self._cell)
        (log.info if notice.kind == "info" else log.warning)(notice.text)
        self._hear(notice)
