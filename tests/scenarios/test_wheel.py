import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support.lab import PROJECT


@pytest.mark.slow
def test_the_wheel_works_away_from_the_checkout(cold_lab):
    (wheel,) = WheelBuilder(str(PROJECT)).build(directory="dist", versions=["standard"])
    names = zipfile.ZipFile(wheel).namelist()
    assert {"fleet/py.typed", "workers/py.typed"} <= set(names)
    assert any(name.endswith("licenses/LICENSE") for name in names)

    venv.create("env", symlinks=True)
    python = Path("env/bin/python").absolute()
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", "--no-index", wheel], check=True)
    # It borrows the dependencies. The .pth among them that leads to the checkout is not read.
    (packages,) = Path("env/lib").glob("python*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    def run(*command):
        shell = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.check_output(command, env=shell, text=True)

    assert str(packages) in run(python, "-c", "import fleet; print(fleet.__file__)")
    fleet = python.with_name("fleet")
    run(fleet, "init")
    table = run(fleet, "submit", "cells/payment-F-local.toml", "--rehearse", "--limit", "96")
    assert "96 scored" in table
    run(fleet, "report")
    assert "booked_right" in Path("report.html").read_text()
