"""A real Prometheus watches a rehearsal. Grafana is not run: its queries are put to Prometheus."""

import json
import math
import time

import pytest
from aiohttp import web

from fleet.client.runner_client import RunnerClient
from fleet.protocol import RunnerAddress
from fleet.store import locks
from tests.support.lab import PROJECT, played_by, wait_for
from tests.support.monitoring import SHIPPED, Scrape, prometheus, promtool, reserved_port
from tests.support.server import ModelServer

pytestmark = pytest.mark.slow

BENCH = '''
import asyncio

from echo import Echo


class Paced(Echo):
    """Slow enough to be watched, and with errors to see."""

    async def play(self, case, model):
        await asyncio.sleep(case.data["n"] * 0.015)
        return await super().play(case, model)

    def standin(self, request):
        if request.messages[-1]["content"].endswith("7.0"):
            raise ValueError("not this one")
'''
SERVERS = {
    "spark": {
        'vllm:num_requests_running{engine="0",model_name="m"}': 4,
        'vllm:num_requests_waiting{engine="0",model_name="m"}': 1,
        'vllm:kv_cache_usage_perc{engine="0",model_name="m"}': 0.25,
    },
    "studio": {"llamacpp:requests_processing": 16, "llamacpp:requests_deferred": 2},
}
"""Stand-ins for the servers' own endpoints, with the names from their source."""
VARIABLES = {
    "$rehearsal": "true",
    "$cell": ".+",
    "$venue": ".+",
    "$__rate_interval": "10s",
    "$__range": "1h",
}


def panels():
    """Each panel's queries by its title, as Grafana would send them."""
    found = {}
    for path in (PROJECT / "dashboards").glob("*.json"):
        text = path.read_text()
        for variable, value in VARIABLES.items():
            text = text.replace(variable, value)
        for panel in json.loads(text)["panels"]:
            assert panel["type"] == "row" or panel["title"] not in found
            if panel["type"] != "row":
                found[panel["title"]] = [target["expr"] for target in panel["targets"]]
    return found


def serve_metrics(lab, values):
    server = lab.enter_context(ModelServer())
    text = "".join(f"{name} {value}\n" for name, value in values.items())
    server.routes["/metrics"] = lambda: web.Response(text=text)
    return server.port


def test_promtool_passes_the_configuration_and_the_tests_of_the_alerts():
    promtool("check", "config", "--lint-fatal", SHIPPED / "prometheus.yml")
    promtool("test", "rules", SHIPPED / "alerts.test.yml")


def test_every_panel_shows_a_rehearsal_and_its_totals_are_the_tables(cold_lab, monkeypatch):
    lab, port, began = cold_lab, cold_lab.enter_context(reserved_port()), time.time()
    monkeypatch.setenv("FLEET_METRICS_PORT", str(port))
    for name in SERVERS:
        lab.venue(name, url=f"http://127.0.0.1:{lab.enter_context(reserved_port())}/v1")
    (lab.folder / "paced.py").write_text(BENCH)
    cell = lab.cell(bench="paced.py:Paced", cases=400, distinct=50, run={"budget_usd": 5})
    servers = {name: serve_metrics(lab, values) for name, values in SERVERS.items()}
    watcher = lab.enter_context(
        prometheus(lab.folder / "prometheus", fleet_port=port, server_ports=servers)
    )
    with RunnerClient(None) as keeping_the_runner:
        keeping_the_runner.connect()
        wait_for(lambda: watcher.now('up{job="fleet"}'))
        lab.fleet("parity", cell, "--rehearse", "--size", 4)
        assert Scrape(port).total("parity_identical_conversations") == 4
        table = lab.table("submit", cell, "--rehearse")
        promtool("check", "metrics", given=Scrape(port).text)
        # At one scrape a second, each has only a second, and the last might not get through.
        ended = time.time()
        wait_for(lambda: max(watcher.now("timestamp(fleet_requests_total)"), default=0) > ended)
    wait_for(lambda: not locks.is_held(RunnerAddress(None).lock))
    wait_for(lambda: watcher.now('up{job="fleet"}') == [0])

    queries = panels()
    empty = [
        query
        for asked in queries.values()
        for query in asked
        if not any(map(math.isfinite, watcher.since(began, query)))
    ]
    assert empty == []

    def shown(title):
        return watcher.now(queries[title][0])

    def counted(series):
        return sum(watcher.now(f"last_over_time(fleet_{series}[1h])"))

    usage = table["usage"]
    assert table["rejected"] == 40
    assert sorted(shown("Stored conversations")) == [0, 0, table["rejected"], table["scored"]]
    assert sum(shown("Tokens")) == usage["input_tokens"] + usage["output_tokens"]
    assert shown("Progress") == shown("Identical transcripts") == [1]
    wait_for(lambda: sorted(shown("Requests running")) == [4, 16])  # a scrape may have been missed
    assert counted("requests_total") == usage["requests"]
    assert counted("reused_calls_total") == usage["reused"]
    assert counted('tokens_total{kind="output"}') == usage["output_tokens"]
    assert counted('tokens_total{kind!="output"}') == usage["input_tokens"]
    for venue, conversations in played_by(table).items():
        assert counted(f'conversations_total{{venue="{venue}"}}') == conversations
    assert not watcher.since(began, '{rehearsal="false"}')
    (group,) = watcher.ask("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
