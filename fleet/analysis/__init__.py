"""Read results with DuckDB. Nothing here needs a bench's code or Ray."""

from fleet.analysis.adhoc import sql
from fleet.analysis.comparisons import Comparison, compare
from fleet.analysis.conversations import Matches, Transcript, find, show, verdict
from fleet.analysis.notes import NO_MODEL
from fleet.analysis.pairs import require_same_instrument
from fleet.analysis.parity import (
    Parity,
    Scope,
    compare_slices,
    played_since,
    second_is_current,
    stored_parity,
)
from fleet.analysis.parity_plays import FIRST, SECOND, Play, known_differences, record_of
from fleet.analysis.rows import Counts, Rows, counts
from fleet.analysis.sandbox import Sandbox, query
from fleet.analysis.tables import CellTable, side_by_side, table
from fleet.analysis.timings import PREFIX, Speed, Timing, timing_of
from fleet.analysis.views import OpenCell, digest_for_tables
from fleet.analysis.watch import WatchCounts, measure_problems, watch_counts

__all__ = [
    "FIRST",
    "NO_MODEL",
    "PREFIX",
    "SECOND",
    "CellTable",
    "Comparison",
    "Counts",
    "Matches",
    "OpenCell",
    "Parity",
    "Play",
    "Rows",
    "Sandbox",
    "Scope",
    "Speed",
    "Timing",
    "Transcript",
    "WatchCounts",
    "compare",
    "compare_slices",
    "counts",
    "digest_for_tables",
    "find",
    "known_differences",
    "measure_problems",
    "played_since",
    "query",
    "record_of",
    "require_same_instrument",
    "second_is_current",
    "show",
    "side_by_side",
    "sql",
    "stored_parity",
    "table",
    "timing_of",
    "verdict",
    "watch_counts",
]
