"""Count evaluated conditions for each unit, and turn the counts into rates."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np
import pyarrow as pa

from fleet.analysis import intervals
from fleet.analysis.conditions import Conditions
from fleet.analysis.sandbox import Sandbox, named_query, select_list
from fleet.analysis.views import OpenCell
from fleet.errors import Refused
from workers.bench import Scalar
from workers.records import to_json

Levels = dict[str, Any]

MOST_GROUPS = 5000


@dataclass(frozen=True)
class RateEstimate:
    """`k` of `n`, with a 95% interval. A rate of nothing is `None`, never zero."""

    k: int
    n: int
    rate: float | None
    low: float | None
    high: float | None
    units: int
    """How many units the `n` conversations came from."""
    unknown: int
    """Conversations for which a condition was NULL. They count as not meeting it."""


@dataclass(frozen=True)
class PassRate:
    """The chance that `k` trials of a case all pass, over the `cases` with that many scored."""

    k: int
    cases: int
    rate: float
    low: float
    high: float


def count_columns(number: int, side: str = "") -> dict[str, str]:
    """The conditions that are counted for one measure."""
    of, when = f"{side}of_{number}", f"{side}when_{number}"
    return {
        f"{side}k_{number}": when,
        f"{side}n_{number}": of,
        f"{side}unknown_{number}": f"{of} IS NULL OR {of} AND {when} IS NULL",
    }


def tally(
    sandbox: Sandbox, relation: str, counted: Mapping[str, str], by: Sequence[str]
) -> pa.Table:
    """How often each condition holds in each unit, within each group of `by`."""
    levels = "".join(f", level_{number}" for number in range(len(by)))
    counts = {name: f"count(CASE WHEN {sql} THEN 1 END)" for name, sql in counted.items()}
    return sandbox.arrow(
        named_query("tally", marks=relation, levels=levels, counts=select_list(counts))
    )


def total(units: pa.Table, column: str) -> int:
    return int(units[column].to_numpy().sum())


def estimate(units: pa.Table, number: int, side: str = "") -> RateEstimate:
    k, n = (units[f"{side}{part}_{number}"].to_numpy() for part in "kn")
    found = intervals.rate(k, n)
    rate, low, high = (found.value, found.low, found.high) if found else (None, None, None)
    unknown = total(units, f"{side}unknown_{number}")
    return RateEstimate(int(k.sum()), int(n.sum()), rate, low, high, int((n > 0).sum()), unknown)


def groups(units: pa.Table, by: Sequence[str], cell: OpenCell) -> Iterator[tuple[Levels, pa.Table]]:
    """Each combination of levels with its rows, in the bench's order."""
    columns = [units[f"level_{number}"].to_pylist() for number in range(len(by))]
    members = defaultdict(list)
    for row, levels in enumerate(zip(*columns, strict=True)):
        members[tuple(map(_scalar, levels))].append(row)
    if len(members) > MOST_GROUPS:
        raise Refused(
            f"--by {','.join(by)} makes {len(members):,} groups of {cell.name}, past the limit of "
            f"{MOST_GROUPS:,}. Name fewer dials, or count with `fleet sql`."
        )

    def rank(levels: tuple[Scalar, ...]) -> list[tuple[int, bool, Any]]:
        return [level_rank(cell, *pair) for pair in zip(by, levels, strict=True)]

    for levels in sorted(members, key=rank):
        yield dict(zip(by, levels, strict=True)), units.take(members[levels])


def level_rank(cell: OpenCell, dial: str, level: Scalar) -> tuple[int, bool, Any]:
    """Sorts the bench's levels as it lists them, then numbers, then words, then NULL."""
    declared = {name.lower(): order for name, order in cell.manifest.bench.levels.items()}
    for place, listed in enumerate(declared.get(dial.lower(), ())):
        if level in (listed, to_json(listed)):
            return 0, False, place
    if level is None:
        return 2, False, 0
    if isinstance(level, str):
        return (1, False, int(level)) if level.isdecimal() else (1, True, level)
    return 1, False, level


def pass_rates(cell: OpenCell, conditions: Conditions) -> list[PassRate]:
    """pass^k by the unbiased estimate: the share of a case's sets of k trials that all passed."""
    trials = cell.manifest.trials
    found = cell.sandbox.rows(named_query("trials", marks=conditions.relation))
    units = np.unique([unit for unit, *_ in found], return_inverse=True)[1]
    rates = []
    for k in (k for k in range(1, trials + 1) if k <= 8 or k == trials or k.bit_count() == 1):
        cases = [cases * (scored >= k) for _, _, scored, cases in found]
        chances = [
            cases * comb(passed, k) / (comb(scored, k) or 1) for _, passed, scored, cases in found
        ]
        if any(cases):
            rate = intervals.rate(np.bincount(units, chances), np.bincount(units, cases))
            assert rate
            rates.append(PassRate(k, sum(cases), rate.value, rate.low, rate.high))
    return rates


def _scalar(level: object) -> Scalar:
    return level if isinstance(level, str | int | float | None) else str(level)
