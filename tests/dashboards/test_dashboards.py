"""The dashboards, the compose file and the manual, as far as they can be checked unrun."""

import json
import re

import pytest

import dashboards
from fleet.home import METRICS_PORT as PORT
from fleet.runner.metrics.catalog import METRICS
from tests.support.lab import PROJECT
from tests.support.monitoring import SHIPPED
from workers.client.errors import STOP_REASONS, Cause

MANUAL = (PROJECT / "docs" / "monitoring.md").read_text()
ALERTS = (SHIPPED / "alerts.yml").read_text()
COMPOSE = SHIPPED.parent / "compose.yaml"


def test_the_json_is_what_the_code_generates():
    stored = {path: path.read_text() for path in (PROJECT / "dashboards").glob("*.json")}

    assert stored == dashboards.render(), "run `python -m dashboards`"


@pytest.mark.parametrize("path", dashboards.render(), ids=lambda path: path.stem)
def test_every_panel_is_described_and_obeys_the_variables(path):
    board = json.loads(path.read_text())
    variables = {variable["name"] for variable in board["templating"]["list"]}

    assert variables == {"source", "rehearsal", "cell", "venue"}
    assert len({panel["id"] for panel in board["panels"]}) == len(board["panels"])
    for panel in board["panels"]:
        assert panel["gridPos"]["x"] + panel["gridPos"]["w"] <= 24
        if panel["type"] != "row":
            assert panel["description"]
            assert panel["fieldConfig"]["defaults"]["unit"]
        for target in panel.get("targets", ()):
            for name, labels in re.findall(r"(fleet_\w+)(\{.*?\})?", target["expr"]):
                (metric,) = (metric for metric in METRICS if name.startswith(metric.name))
                wanted = {"rehearsal", "cell"} | ({"venue"} & {*metric.labels})
                assert set(re.findall(r"\$(\w+)", labels)) == wanted


def test_the_alerts_ask_only_for_metrics_that_exist():
    asked = {name.removesuffix("_count") for name in re.findall(r"(?<![:\w])fleet_\w+", ALERTS)}

    assert asked
    assert asked <= {metric.name for metric in METRICS}


def test_the_manual_lists_every_metric_and_alert():
    rows = "".join(
        f"| `{m.name}` | {m.type} | {', '.join(m.labels)} | {m.help} |\n" for m in METRICS
    )

    assert f"|---|\n{rows}\n" in MANUAL, f"docs/monitoring.md should hold:\n{rows}"
    assert re.findall(r"^\| `(Fleet\w+)`", MANUAL, re.M) == re.findall(r"alert: (\w+)", ALERTS)
    assert {cause for cause in Cause if f"`{cause}`" not in MANUAL} == set(STOP_REASONS)


def test_prometheus_looks_where_a_run_listens():
    assert f'"127.0.0.1:{PORT}"' in (SHIPPED / "targets" / "fleet.yml").read_text()
    assert f"127.0.0.1:{PORT}/metrics" in MANUAL


def test_the_containers_are_pinned_on_loopback_and_have_no_password_of_their_own():
    text = COMPOSE.read_text()
    images = re.findall(r"image: (\S+)", text)

    assert [bool(re.search(r":v?\d+\.\d+\.\d+$", image)) for image in images] == [True, True]
    assert text.count("network_mode: host") == len(images)
    assert "--web.listen-address=127.0.0.1:9090" in text
    assert "GF_SERVER_HTTP_ADDR: 127.0.0.1" in text
    assert "GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?" in text
    mounted = re.findall(r"- (\.\S+?):/", text)
    assert [(COMPOSE.parent / folder).is_dir() for folder in mounted] == [True] * 4
