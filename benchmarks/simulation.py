"""Many seeds of the whole system's simulation, which the tests run a few hundred of."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.figure import Figure, Spoiled
from benchmarks.lab import PROJECT

WORLD = "tests.support.world"
BATCH = 100


def simulation(seeds: int = 10_000) -> Iterator[Figure]:
    batches = [range(seeds)[first : first + BATCH] for first in range(0, seeds, BATCH)]
    ran = failed = 0
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        for found in threads.map(_run, batches):
            ran += len(found["hashes"]) + len(found["failures"])
            failed += len(found["failures"])
            for seed, why in found["failures"].items():
                print(f"  python -m {WORLD} {seed} --verbose: {why}", file=sys.stderr)
    yield Figure("seeds", ran, at_least=seeds)
    yield Figure("seeds that failed", failed, at_most=0)


def _run(seeds: range) -> dict[str, dict[str, str]]:
    words = ["-m", WORLD, str(seeds.start), "--seeds", str(len(seeds))]
    ran = subprocess.run(
        [sys.executable, *words], cwd=PROJECT, capture_output=True, text=True, check=False
    )
    try:
        return dict(json.loads(ran.stdout))
    except ValueError:
        raise Spoiled(f"`python {' '.join(words)}` broke:\n{ran.stderr[-2000:]}") from None
