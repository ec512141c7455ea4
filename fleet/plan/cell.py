"""From a cell's file to what will be stored for it, or a refusal that says what to change."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from fleet.config.cell import CellFile
from fleet.errors import FleetError, Refused, suggest
from fleet.plan.benches import find_bench
from fleet.plan.params import path_params, resolved_params
from fleet.plan.snapshot import take_snapshot
from fleet.store.cases import describe, tabulate
from fleet.store.cell import StoredCell
from fleet.store.manifest import Manifest
from fleet.store.results import REHEARSAL
from workers import limits
from workers.bench import Bench
from workers.records import sha256


@dataclass(frozen=True)
class Plan:
    """A cell, resolved but not yet stored."""

    manifest: Manifest
    cases: pa.Table
    files: dict[str, bytes]


def plan_cell(cell: CellFile, *, rehearsal: bool = False) -> Plan:
    settings = cell.settings
    with _blaming_the_bench(cell):
        try:
            kind = find_bench(settings.bench, cell.file_of(("bench",)).parent)
        except LookupError as error:
            if type(error) is not LookupError:
                raise
            raise cell.refuse(("bench",), str(error)) from None
        paths = path_params(kind, cell)
        plain = {key: value for key, value in settings.params.items() if key not in paths}
        given = plain | {key: str(path) for key, path in paths.items()}
        params, default_params = resolved_params(kind, given, cell)
        bench = kind(deepcopy(given))
        snapshot = take_snapshot(settings.bench, bench, plain, paths)
        cases = _shuffled(_list_cases(bench, cell))
        manifest = Manifest(
            name=cell.name + (REHEARSAL if rehearsal else ""),
            rehearsal=rehearsal,
            bench=snapshot.record,
            params=params | snapshot.path_hashes,
            default_params=[key for key in default_params if key not in paths],
            model=settings.model,
            trials=settings.trials,
            cases=describe(cases),
            run=settings.run,
        )
    _check_measures(manifest, cell)
    return Plan(manifest, cases, snapshot.files)


def plan_again(cell: StoredCell, *, rehearsal: bool) -> Plan:
    """The plan of a stored cell, with no trace of its runs."""
    stored = cell.manifest()
    asked = ("id", "bench", "params", "default_params", "model", "trials", "cases", "run")
    manifest = Manifest(
        name=cell.name.removesuffix(REHEARSAL) + (REHEARSAL if rehearsal else ""),
        rehearsal=rehearsal,
        **{key: getattr(stored, key) for key in asked},
    )
    return Plan(manifest, cell.cases(), dict(cell.code().files))


@contextmanager
def _blaming_the_bench(cell: CellFile) -> Iterator[None]:
    """Whatever a bench raises before anything has run is a refusal, with its file and line."""
    try:
        yield
    except FleetError:
        raise
    except ValueError as error:
        raise Refused(f"{cell.path}: bench {cell.settings.bench!r}: {error}") from error
    except (Exception, SystemExit) as error:
        ours = [Path(__file__).parents[1], Path(inspect.__file__).parent]
        theirs = [
            f"{frame.filename}, line {frame.lineno}: "
            for frame in traceback.extract_tb(error.__traceback__)
            if Path(frame.filename).is_file()
            and not any(Path(frame.filename).is_relative_to(folder) for folder in ours)
            and Path(frame.filename).name != "loader.py"
        ]
        where = theirs[-1] if theirs else ""
        raise Refused(
            f"{cell.path}: bench {cell.settings.bench!r}: {where}{type(error).__name__}: {error}"
        ) from error


def _list_cases(bench: Bench, cell: CellFile) -> pa.Table:
    most = limits.CONVERSATIONS // cell.settings.trials
    cases = tabulate(islice(bench.cases(), most + 1))
    if len(cases) > most:
        raise ValueError(f"cases times trials is past the limit of {limits.CONVERSATIONS:,}")
    if not len(cases):
        raise ValueError("it has no cases with these [params], so there is nothing to play")
    return cases


def _shuffled(cases: pa.Table) -> pa.Table:
    """Whole units, in an order that hangs on their names alone: any prefix is a fair sample."""
    units = cases["unit"].combine_chunks().dictionary_encode()
    keys = np.array([int(sha256(str(unit))[:15], 16) for unit in units.dictionary.to_pylist()])
    return cases.take(np.argsort(keys[units.indices.to_numpy()], kind="stable"))


def _check_measures(manifest: Manifest, cell: CellFile) -> None:
    measures = manifest.bench.measures
    for name, rate in measures.items():
        for condition in filter(None, (rate.when, rate.of)):
            try:
                duckdb.SQLExpression(condition)
            except duckdb.Error as error:
                why = str(error).splitlines()[0]
                raise cell.refuse(("bench",), f"has a bad measure, {name!r}: {why}") from None
    for position, rule in enumerate(manifest.run.watch):
        if rule.measure not in measures:
            why = f"{rule.measure!r} is not a measure. {suggest(rule.measure, measures)}"
            raise cell.refuse(("run", "watch", position, "measure"), why)
