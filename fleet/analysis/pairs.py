"""Pair two cells' conversations by case and trial."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from fleet.analysis.marks import Marks, Question, as_booleans, explain, mark
from fleet.analysis.sandbox import BadSql, query, select_list
from fleet.analysis.views import BRIEF, SHARED_VIEWS, OpenCell
from fleet.errors import Refused
from fleet.store.manifest import BenchRecord, changed_files

PAIRED = (*BRIEF, "case_sha256")
"""The columns with which to open a cell that will be paired."""
_SIDE = re.compile(r"""\b[ab]"?\.["\w]""", re.IGNORECASE)


@dataclass(frozen=True)
class Pairs:
    """A relation with both cells' marks, prefixed `a_` and `b_`, for each pair."""

    relation: str
    a: Marks
    b: Marks


def require_same_instrument(a: BenchRecord, b: BenchRecord, cells: tuple[str, str]) -> None:
    """Refuse cells whose cases or scoring come from different code."""
    if differing := changed_files(a.instrument, b.instrument):
        benches = "" if a.name == b.name else f" ({a.name} and {b.name})"
        raise Refused(
            f"{' and '.join(cells)} were measured with different instruments{benches}, so they "
            f"do not compare. These files differ: {', '.join(differing)}. Play both with the "
            "same bench, or score the older again: `fleet replay CELL.toml --from OLDER`."
        )


def require_comparable(a: OpenCell, b: OpenCell) -> None:
    require_same_instrument(a.manifest.bench, b.manifest.bench, (a.name, b.name))
    [(count, example)] = a.sandbox.rows(query("unlike_cases", a=a.brief, b=b.brief))
    if count:
        raise Refused(
            f"{a.name} and {b.name} give different contents to {count:,} of their case ids, such "
            f"as {example!r}, so they do not pair. Compare cells that have the same cases."
        )


def pair(a: OpenCell, b: OpenCell, question: Question) -> Pairs:
    """Both cells must be in one sandbox, opened with `PAIRED`."""
    require_comparable(a, b)
    theirs = question.measures(b)
    shared = tuple(name for name in question.measures(a) if name in theirs)
    if not shared:
        raise Refused(f"{a.name} and {b.name} share no measure. Add one with --measure.")
    question = replace(question, only=shared)
    kept = "true"
    if question.where and _names_a_side(a, question.where):
        kept = _kept_pairs(a, b, question.where)
        question = replace(question, where=None)
    left, right = mark(a, question), mark(b, question)
    columns = {f"level_{number}": f"a.level_{number}" for number in range(len(question.by))}
    for number in range(len(shared)):
        for column in (f"of_{number}", f"when_{number}"):
            columns |= {f"{side}_{column}": f"{side}.{column}" for side in "ab"}
    select = query(
        "pairs", a=left.relation, b=right.relation, kept=kept, columns=select_list(columns)
    )
    return Pairs(a.sandbox.add(a.sandbox.arrow(select)), left, right)


def _names_a_side(cell: OpenCell, where: str) -> bool:
    """What makes sense in one cell alone has an `a` or `b` of its own, such as a table's alias."""
    if not _SIDE.search(re.sub(r"'[^']*'", "", where)):
        return False
    try:
        as_booleans(cell, cell.typed, [where])
    except BadSql:
        return True
    return False


def _kept_pairs(a: OpenCell, b: OpenCell, where: str) -> str:
    """A condition on both sides at once, such as `a.outcome <> b.outcome`."""
    if not (a.counts.scored and b.counts.scored):
        return "false"
    sandbox = a.sandbox
    try:
        joined = f"{a.typed} AS a JOIN {b.typed} AS b USING (case_id, trial)"
        _require_no_view(a, b, where)
        condition = as_booleans(a, joined, [where])[where]
        select = f"SELECT case_id, trial FROM {joined} WHERE {condition}"
        kept = sandbox.add(sandbox.arrow(select))
    except BadSql as error:
        raise explain(a, "--where", error) from None
    return f"EXISTS (FROM {kept} AS k WHERE k.case_id = a.case_id AND k.trial = a.trial)"


def _require_no_view(a: OpenCell, b: OpenCell, where: str) -> None:
    views = {*SHARED_VIEWS, *a.manifest.bench.views, *b.manifest.bench.views}
    read = a.sandbox.tables_in(f"SELECT {a.sandbox.expression(where)}")
    if unclear := sorted(view for view in views if view.lower() in read):
        raise Refused(
            f"--where names a side and also reads {unclear[0]}, which could be either cell's. "
            "Leave out `a.` and `b.`, so that it must hold on both sides, or use `fleet sql`."
        )
