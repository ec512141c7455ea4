"""The queue's page, over the real runner."""

import pytest

from fleet.store import pauses
from tests.support.lab import wait_for
from tests.support.server import after
from tests.support.viewing import links, total, viewing, words


@pytest.mark.slow
def test_a_running_cell_is_read_paused_resumed_and_cancelled(lab, request):
    request.addfinalizer(lambda: list(map(pauses.remove, pauses.current())))
    server = lab.serve("a", cap=2, hold=after(8))
    lab.fleet("submit", lab.cell("long", cases=500), "--detach")
    lab.progress("long")
    with viewing(lab.results.folder) as viewer:
        page = viewer.page("/queue")
        assert "long running" in words(page)
        arrived = viewer.page(*links(page, "/conversations"))
        assert (total(arrived) > 0, " data-live>" in arrived) == (True, True)

        page = viewer.submit(page, "/pause", minutes="60")
        assert "a paused," in words(page)
        wait_for(lambda: lab.progress_now("long").venues["a"].state == "paused")
        page = viewer.submit(page, "/resume")
        wait_for(lambda: lab.progress_now("long").venues["a"].state != "paused")

        assert "Nothing is running" in words(viewer.submit(page, "/cancel"))
        server.hold = None
        (status,) = lab.json("status", "long")
        assert status["state"] == "cancelled"
        assert total(viewer.page("/conversations", cell="long")) == status["scored"]
        assert "nothing to cancel" in viewer.submit(page, "/cancel", expect=400)


def test_without_a_venues_file_the_queue_still_shows(viewer):
    said = words(viewer.page("/queue"))
    assert "mixed interrupted" in said
    assert "no-venues.toml" in said
