"""What the end of a job means for its cell: a state, an exit code and a sentence."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from fleet.analysis import Counts
from fleet.errors import Exit
from fleet.protocol import Ended
from fleet.store.cell import StoredCell
from fleet.store.manifest import Manifest, State
from fleet.store.results import Results
from fleet.store.settled import settled
from fleet.text import counted


@dataclass(frozen=True)
class Conclusion:
    state: State
    exit_code: Exit
    message: str


def judge(cell: StoredCell, ended: Ended, counts: Counts, *, first: bool) -> Conclusion:
    """`first`: a first submit in the foreground, which is refused if no venue lets it in."""
    manifest = cell.manifest()
    kept = f"{counts.scored + counts.rejected:,} of {counts.planned:,} conversations are kept"
    go_on = f"`{resume_command(cell)}`"
    match ended.ending:
        case "done":
            return _done(cell, manifest, counts, go_on)
        case "unreachable" if first:
            return Conclusion("open", Exit.REFUSED, no_venue_can_play(ended.troubles))
        case "changed":
            return Conclusion(
                "open", Exit.REFUSED, f"no venue can play it.{_listed(ended.troubles)}"
            )
        case "unreachable" | "stranded":
            message = f"no venue is left.{_listed(ended.troubles)}\n{kept}; go on with {go_on}."
            return Conclusion("open", Exit.WORK_LEFT, message)
        case "budget":
            message = (
                f"its budget of ${manifest.run.budget_usd} is spent, and {kept}. "
                "Raise budget_usd and submit its file again."
            )
            return Conclusion("open", Exit.WORK_LEFT, message)
        case "bench":
            return Conclusion("stopped", Exit.AGAINST, f"stopped early: {ended.why}")
        case "stopped":
            message = f"stopped by a watch rule, and {kept}. {go_on} goes on past it."
            return Conclusion("complete" if counts.complete else "stopped", Exit.AGAINST, message)
        case "cancelled":
            return Conclusion(
                "cancelled", Exit.WORK_LEFT, f"cancelled, and {kept}. {go_on} goes on."
            )
        case "interrupted":
            return Conclusion(
                "open", Exit.INTERRUPTED, f"interrupted, and {kept}. Go on with {go_on}."
            )
        case "broken":
            return Conclusion("open", Exit.WORK_LEFT, f"stopped: {ended.why} Go on with {go_on}.")


def resume_command(cell: StoredCell) -> str:
    folder = cell.folder.parent
    elsewhere = [] if folder == Results.at().folder else ["--results", str(folder)]
    return shlex.join(["fleet", *elsewhere, "resume", cell.name])


def _done(cell: StoredCell, manifest: Manifest, counts: Counts, go_on: str) -> Conclusion:
    if counts.failed and not _beyond_limit(cell, manifest):
        failed = counted(counts.failed, "conversation")
        return Conclusion("open", Exit.WORK_LEFT, f"{failed} failed. {go_on} plays them again.")
    if counts.pending and manifest.order.limit is None:
        message = f"some of its shards were damaged while it ran. {go_on} plays them again."
        return Conclusion("open", Exit.WORK_LEFT, message)
    state: State = "complete" if counts.complete else "limited"
    if raised := counts.rejected and sum(row.raised for row in settled(cell.scan(), manifest)):
        message = (
            f"the bench raised in {counted(raised, 'conversation')}; the table's notes say where. "
            "Mend it, and submit with --fresh."
        )
        return Conclusion(state, Exit.AGAINST, message)
    message = "complete." if counts.complete else f"reached its limit. {go_on} plays the rest."
    if counts.rejected:
        message += (
            f" The table's notes say why {counts.rejected:,} had to be rejected. Submit with "
            "--redo rejected to play them again. A server that you change needs a new venue name."
        )
    return Conclusion(state, Exit.DONE, message)


def _beyond_limit(cell: StoredCell, manifest: Manifest) -> bool:
    """Whether all that this run was asked for is settled, so any failure is an earlier run's."""
    if manifest.order.limit is None:
        return False
    asked = cell.cases()["id"][: manifest.order.limit].to_pylist()
    done = {(row.case_id, row.trial) for row in settled(cell.scan(), manifest)}
    return all((case, trial) in done for case in asked for trial in range(manifest.trials))


def no_venue_can_play(troubles: Mapping[str, str]) -> str:
    advice = "Mend one of these. With --rehearse, a cell needs no server."
    return f"no venue can play it.{_listed(troubles)}\n{advice}"


def _listed(troubles: Mapping[str, str]) -> str:
    return "".join(f"\n  {venue}: {cause.rstrip('.')}." for venue, cause in troubles.items())
