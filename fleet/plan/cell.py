"""Plan a cell from its file, or refuse it with what to change."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from fleet.analysis import BUILT_IN_MEANS
from fleet.config.cell import CellFile
from fleet.errors import FleetError, Refused, suggest
from fleet.plan.benches import NoSuchBench, find_bench, source_folder
from fleet.plan.params import path_params, resolved_params
from fleet.plan.roles import with_judges, with_roles
from fleet.plan.snapshot import take_snapshot
from fleet.store.cases import describe, tabulate
from fleet.store.cell import StoredCell
from fleet.store.manifest import Manifest
from fleet.store.results import stored_name
from workers import limits
from workers.bench import UNDER_TEST, Bench, CellView, Preparation, Prepares
from workers.blame import blame
from workers.loader import BenchCode
from workers.records import sha256


@dataclass(frozen=True)
class Plan:
    """A cell, resolved but not yet stored."""

    manifest: Manifest
    cases: pa.Table
    files: Mapping[str, bytes]

    @classmethod
    def stored_in(cls, cell: StoredCell) -> Plan:
        return cls(cell.manifest(), cell.cases(), cell.code().files)

    @property
    def code(self) -> BenchCode:
        return self.manifest.bench.code(self.files)


def plan_cell(cell: CellFile, *, rehearsal: bool = False) -> Plan:
    """Load the bench, list its cases and copy its files. Any mistake raises `Refused`."""
    settings = cell.settings
    kind = _bench_of(cell)
    with _refusing_bench_errors(cell):
        paths = path_params(kind, cell)
    with _refusing_bench_errors(cell, Path(inspect.getfile(kind)).parent, *paths.values()):
        plain = {key: value for key, value in settings.params.items() if key not in paths}
        given = plain | {key: str(path) for key, path in paths.items()}
        params, default_params = resolved_params(kind, given, cell)
        bench = kind(deepcopy(given))
        added = _prepare(bench, cell)
        snapshot = take_snapshot(settings.bench, bench, plain, {**paths, **added.paths})
        cases = _shuffled(_list_cases(bench, cell))
        described = describe(cases)
        record = with_roles(snapshot.record, bench, snapshot.files, cell)
        hashes = {key: snapshot.path_hashes[key] for key in paths}
        manifest = Manifest(
            name=stored_name(cell.name, rehearsal),
            rehearsal=rehearsal,
            bench=with_judges(record, described.dials, cell),
            params={**params, **hashes, **added.identity},
            default_params=[key for key in default_params if key not in paths],
            model=settings.model,
            models=settings.models,
            judges=settings.judges,
            trials=settings.trials,
            cases=described,
            run=settings.run,
        )
    _check_measures(manifest, cell)
    return Plan(manifest, cases, snapshot.files)


def plan_again(cell: StoredCell, *, rehearsal: bool) -> Plan:
    """The plan of a stored cell, with no trace of its runs."""
    stored = cell.manifest()
    manifest = Manifest.of(stored, name=stored_name(cell.name, rehearsal), rehearsal=rehearsal)
    if study := stored.charged_to:
        manifest.charged_to = study = stored_name(study, rehearsal)
        manifest.study = stored.study and stored.study.model_copy(update={"name": study})
    return Plan(manifest, cell.cases(), cell.code().files)


def _bench_of(cell: CellFile) -> type[Bench]:
    name, beside = cell.settings.bench, cell.file_of(("bench",)).parent
    with _refusing_bench_errors(cell):
        home = source_folder(name, beside)
    with _refusing_bench_errors(cell, home):
        try:
            return find_bench(name, beside)
        except NoSuchBench as error:
            raise cell.refuse(("bench",), str(error)) from None


def _prepare(bench: Bench, cell: CellFile) -> Preparation:
    if not isinstance(bench, Prepares):
        return Preparation({}, {})

    def path_at(key: str, path: str) -> Path:
        return cell.path_at(("params", key), path)

    models = {UNDER_TEST: cell.settings.model, **cell.settings.models}
    return bench.prepare(CellView(models, cell.settings.trials, path_at))


@contextmanager
def _refusing_bench_errors(cell: CellFile, *homes: Path) -> Iterator[None]:
    """Turn what a bench raises into a refusal, with its file and line under `homes`."""
    subject = f"{cell.path}: bench {cell.settings.bench!r}"
    try:
        yield
    except FleetError:
        raise
    except ValueError as error:
        raise Refused(f"{subject}: {str(error).rstrip('.')}.") from error
    except (Exception, SystemExit) as error:
        cause = blame(error, *homes).rstrip(".")
        raise Refused(f"{subject}: {cause}. Mend the bench, and try again.") from error


def _list_cases(bench: Bench, cell: CellFile) -> pa.Table:
    most = limits.CONVERSATIONS // cell.settings.trials
    cases = tabulate(islice(bench.cases(), most + 1), limits.CASES_BYTES)
    if len(cases) > most:
        raise ValueError(
            f"cases times trials is past the limit of {limits.CONVERSATIONS:,}. "
            "Lower trials, or split the cell."
        )
    if not len(cases):
        raise ValueError(
            "it has no cases with these [params], so there is nothing to play. Change them."
        )
    return cases


def _shuffled(cases: pa.Table) -> pa.Table:
    """Whole units, ordered by a hash of their names, so that any prefix is a fair sample."""
    units = cases["unit"].combine_chunks().dictionary_encode()
    keys = np.array([int(sha256(str(unit))[:15], 16) for unit in units.dictionary.to_pylist()])
    return cases.take(np.argsort(keys[units.indices.to_numpy()], kind="stable"))


def _check_measures(manifest: Manifest, cell: CellFile) -> None:
    rates, means = manifest.bench.measures, manifest.bench.means
    measures = {name: (rate.when, rate.of) for name, rate in rates.items()}
    measures |= {name: (mean.value, mean.of) for name, mean in means.items()}
    for name, expressions in measures.items():
        for expression in filter(None, expressions):
            try:
                duckdb.SQLExpression(expression)
            except duckdb.Error as error:
                kind = "condition" if name in rates else "expression"
                why = f"{str(error).splitlines()[0]}. Write it as a SQL {kind}."
                raise cell.refuse(("bench",), f"has a bad measure, {name!r}: {why}") from None
    for position, rule in enumerate(manifest.run.watch):
        if rule.measure not in (known := [*measures, *BUILT_IN_MEANS]):
            why = f"{rule.measure!r} is not a measure. {suggest(rule.measure, known)}"
            raise cell.refuse(("run", "watch", position, "measure"), why)
        if rule.measure in rates and (why := rule.unfit_for_a_rate):
            raise cell.refuse(("run", "watch", position, rule.side), why)
