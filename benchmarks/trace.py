"""The lab's cell on the lab's four venues, at a tenth of their time for a request."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks.figure import SECONDS, SHARE, TIMES, Figure
from benchmarks.lab import Lab, Venue, first_to_last
from benchmarks.server import Model, repeating, varying

SPARK = Venue(4, 0.130)
VENUES = (SPARK, SPARK, Venue(16, 0.278), Venue(16, 0.152))


def on_any_server(patients: int = 1000) -> Iterator[Figure]:
    """Its servers never repeat themselves, and get no seed."""
    return _against_one_spark(*_play(patients, "unit", varying, {}), at_least=21.5)


def on_repeating_servers(patients: int = 1000) -> Iterator[Figure]:
    return _against_one_spark(*_play(patients, "unit"), at_least=26)


def _against_one_spark(calls: int, sent: int, seconds: float, at_least: float) -> Iterator[Figure]:
    least = calls / SPARK.per_second
    yield Figure("calls that the conversations make", calls)
    yield Figure("requests that the servers got", sent)
    yield Figure("the least that one Spark needs", least, SECONDS)
    yield Figure("fleet, first request to last", seconds, SECONDS)
    yield Figure("faster than one Spark", least / seconds, TIMES, at_least=at_least)


def without_reuse(patients: int = 250) -> Iterator[Figure]:
    calls, _, seconds = _play(patients, "off")
    least = calls / sum(venue.per_second for venue in VENUES)
    yield Figure("calls that the conversations make", calls)
    yield Figure("the least that the four venues need", least, SECONDS)
    yield Figure("fleet, first request to last", seconds, SECONDS)
    yield Figure("faster than one Spark", calls / SPARK.per_second / seconds, TIMES)
    yield Figure("share of the limit", least / seconds, SHARE, at_least=0.95)


def _play(
    patients: int, reuse: str, model: Model = repeating, settings: dict[str, int] | None = None
) -> tuple[int, int, float]:
    with Lab() as lab:
        servers = [lab.serve(venue, model) for venue in VENUES]
        run = {"reuse": reuse}
        table = lab.submit(
            lab.cell("trace", "retrace.py:Retrace", run, settings, patients=patients)
        )
        sent = sum(server.books().requests for server in servers)
        return table["played"]["calls"], sent, first_to_last(servers)
