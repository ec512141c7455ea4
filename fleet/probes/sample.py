"""Which of a cell's cases make up a slice."""

from __future__ import annotations

from collections import deque
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fleet.errors import Refused
from fleet.store.cases import unit_starts

SIZE = 576


def spread(cases: pa.Table, size: int) -> pa.Table:
    """Each unit in turn gives the case whose setting of the dials has been drawn least.

    `cases` is a plan, which holds whole units in a seeded order. Ties go by a case's hash, so the
    choice hangs on the cases alone, and a smaller slice is the start of a larger one.
    """
    if size < 1:
        raise Refused(f"The size must be at least 1, not {size}.")
    borders = [*unit_starts(cases), len(cases)]
    turns = deque(
        start + pc.sort_indices(cases["sha256"][start:stop]).to_numpy().astype(np.int64)
        for start, stop in islice(pairwise(borders), size)
    )
    encoded = cases["dials"].combine_chunks().dictionary_encode()
    settings, drawn = encoded.indices.to_numpy(), np.zeros(len(encoded.dictionary), np.int64)
    chosen: list[int] = []
    while turns and len(chosen) < size:
        left = turns.popleft()
        place = int(drawn[settings[left]].argmin())
        chosen.append(left[place])
        drawn[settings[left[place]]] += 1
        if len(left) > 1:
            turns.append(np.delete(left, place))
    return cases.take(pa.array(chosen, pa.int64()))


def ids(cases: pa.Table) -> list[str]:
    return list(map(str, cases["id"].to_pylist()))


def among(cases: pa.Table, wanted: set[str]) -> pa.Table:
    return cases.filter(pc.field("id").isin(pa.array(list(wanted), pa.string())))
