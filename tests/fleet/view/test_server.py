import signal
import socket
import subprocess
import sys
import threading

import httpx
import pytest

from fleet.analysis.sandbox import Sandbox
from fleet.view.pages import ROUTES
from tests.support.reading import fleet, make_cell, scored
from tests.support.viewing import Browser, viewing, words


@pytest.mark.slow
def test_the_command_prints_its_link_first_and_keeps_its_token_nowhere(tmp_path, monkeypatch):
    monkeypatch.setenv("FLEET_STATE", str(tmp_path / "state"))
    make_cell(tmp_path, "quiz-small", [scored(0)])
    command = [sys.executable, "-m", "fleet", "--results", tmp_path, "view", "--no-browser"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            link = process.stdout.readline().strip()
            assert process.stderr.readline().startswith("Ready to search 1 conversation.")
            with Browser(link) as viewer:
                assert viewer.base_url.host == "127.0.0.1"
                assert "quiz-small" in viewer.get(link).text
                page = viewer.page("/conversation", cell="quiz-small", case="q0")
                viewer.submit(page, "/conversation", verdict="right")
                with socket.create_connection(("127.0.0.1", viewer.base_url.port)) as torn:
                    torn.sendall(f"GET /?token={viewer.token} HTTP/9\r\n\r\n".encode())
                    assert b" 400 " in torn.recv(100)
        finally:
            process.send_signal(signal.SIGINT)
        assert (*process.communicate(), process.returncode) == ("", "", 130)
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not [content for content in stored if viewer.token.encode() in content]


def test_a_port_that_is_taken_is_refused(viewer, tmp_path):
    port = viewer.base_url.port
    result = fleet(tmp_path, "view", "--port", str(port), "--no-browser")
    assert result.exit_code == 2
    assert f"Port {port} cannot be used: Address already in use" in result.output


@pytest.mark.parametrize(
    ("path", "params", "status", "said"),
    [
        ("/nowhere", {}, 404, "There is no such page."),
        ("/cell", {}, 400, "needs to be given `cell`"),
        ("/cell", {"cell": "mixd"}, 400, "Did you mean 'mixed'?"),
        ("/cell", {"cell": "mixed/slices/parity/a"}, 400, "There are no results for"),
        ("/cell", {"cell": "broken"}, 400, "cannot be read"),
        ("/study", {"study": "../lab.toml"}, 400, "There is no study"),
        ("/compare", {"cell": "mixed", "against": "kept"}, 400, "different instruments"),
        ("/conversation", {"cell": "mixed", "case": "q63"}, 400, "has not been played"),
        ("/conversation", {"cell": "mixed", "case": "q1", "trial": "²"}, 400, "a whole number"),
        ("/blind", {"cell": "priced", "judge": "polit"}, 400, "Did you mean 'polite'?"),
    ],
)
def test_a_bad_address_is_told_its_cause(viewer, path, params, status, said):
    assert said in words(viewer.page(path, expect=status, **params))


def test_a_fault_is_told_to_the_terminal_and_not_to_the_page(tmp_path, monkeypatch):
    monkeypatch.setitem(ROUTES, ("GET", "/"), lambda visit: 1 / 0)
    with pytest.raises(AssertionError, match="ZeroDivisionError"), viewing(tmp_path) as viewer:
        page = words(viewer.page(expect=500))
    assert "This is a fault in fleet." in page
    assert "ZeroDivisionError" not in page


def test_a_request_is_stopped_when_its_browser_leaves(tmp_path, monkeypatch):
    began, stopped, stop = threading.Event(), threading.Event(), Sandbox.stop
    monkeypatch.setattr(Sandbox, "stop", lambda sandbox: (stop(sandbox), stopped.set()))

    def endless(visit):
        began.set()
        stopped.wait()
        visit.sandbox.rows("SELECT 1")

    monkeypatch.setitem(ROUTES, ("GET", "/"), endless)
    with viewing(tmp_path) as viewer:
        url = httpx.URL(viewer.link)
        with socket.create_connection((url.host, url.port)) as leaving:
            leaving.sendall(b"GET %s HTTP/1.1\r\nHost: %s\r\n\r\n" % (url.raw_path, url.netloc))
            began.wait()
            assert not stopped.is_set()
        assert stopped.wait(120)
