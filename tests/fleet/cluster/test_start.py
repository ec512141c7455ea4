import os

import pytest

SLOW_AGENTS_ON_A_BUSY_MACHINE = """
import os, sys, time
os.getloadavg = lambda: (1e6, 1e6, 1e6)
if any(word.endswith(("dashboard/agent.py", "agent/main.py")) for word in sys.orig_argv):
    time.sleep(40)
"""


@pytest.mark.slow
def test_ray_starts_on_a_busy_machine_though_its_agents_are_slow(cold_lab, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    (site / "sitecustomize.py").write_text(SLOW_AGENTS_ON_A_BUSY_MACHINE)
    cold_lab.serve()

    process = cold_lab.spawn("submit", cold_lab.cell(), env=os.environ | {"PYTHONPATH": str(site)})

    table, said = process.communicate()
    assert process.returncode == 0, said
    assert "40 scored" in table
