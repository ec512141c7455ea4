"""The files in deploy/ agree with the command line and with venues.toml."""

import os
import plistlib
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from fleet.cli import main
from fleet.config.venues import load_venues
from tests.support.lab import PROJECT

DEPLOY = PROJECT / "deploy"
UNITS = sorted(DEPLOY.glob("systemd/*.service"))
VENUES = load_venues(PROJECT / "venues.toml").venues


def parsed(arguments):
    """The options that `fleet` would get."""
    command = main
    while isinstance(command, click.Group):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return command.make_context("fleet", list(arguments)).params


def options_given(folder, program, script, *arguments):
    """Run a script with `program` replaced by one that prints what it is given."""
    (folder / program).write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (folder / program).chmod(0o755)
    environment = os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    words = subprocess.check_output([DEPLOY / script, *arguments], env=environment, text=True)
    return dict(zip(words.splitlines(), words.splitlines()[1:], strict=False))


def options_of(unit, node_options=""):
    """systemd splits a variable into words where it is written without braces."""
    (line,) = re.findall(r"^ExecStart=(.*)", unit.read_text(), re.MULTILINE)
    return parsed(shlex.split(line.replace("$FLEET_NODE_OPTIONS", node_options))[1:])


def test_the_units_take_a_name_and_an_address():
    head = options_of(DEPLOY / "systemd/fleet-head.service", "--name spark-a --ip 10.0.0.2")
    node = options_of(DEPLOY / "systemd/fleet-node.service", "--ip 10.0.0.3")

    assert (head["name"], head["ip"], node["ip"]) == ("spark-a", "10.0.0.2", "10.0.0.3")


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.name)
def test_a_unit_runs_a_real_command(unit):
    options = options_of(unit)

    assert options["detach" if "RemainAfterExit=yes" in unit.read_text() else "foreground"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_units(tmp_path):
    (tmp_path / ".local").mkdir()
    (tmp_path / ".local/bin").symlink_to(Path(sys.executable).parent)
    environment = os.environ | {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}

    checked = subprocess.run(
        ["systemd-analyze", "--user", "verify", *UNITS],
        env=environment,
        capture_output=True,
        text=True,
    )

    assert checked.returncode == 0, checked.stderr
    assert "fleet" not in checked.stdout + checked.stderr


def test_the_plist_joins_the_studio():
    plist = plistlib.loads((DEPLOY / "launchd/fleet.node.plist").read_bytes())
    options = parsed(plist["ProgramArguments"][1:])

    assert (options["name"], options["foreground"]) == (VENUES["studio"].node, True)


def test_vllm_serves_what_the_sparks_are_said_to(tmp_path):
    given = options_given(tmp_path, "docker", "serve-gemma-vllm", f"image@sha256:{'0' * 64}")

    for venue in (VENUES["spark-a"], VENUES["spark-b"]):
        assert f"http://{given['--publish'].removesuffix(':' + given['--port'])}/v1" == venue.url
        assert given["--served-model-name"] == venue.model
        assert (given["--revision"], int(given["--max-model-len"])) == (
            venue.revision,
            venue.context,
        )
    with pytest.raises(subprocess.CalledProcessError):
        options_given(tmp_path, "docker", "serve-gemma-vllm", "image:latest")


def test_vllm_keeps_gemmas_reasoning_and_tool_calls_out_of_its_answers(tmp_path):
    given = options_given(tmp_path, "docker", "serve-gemma-vllm", f"image@sha256:{'0' * 64}")
    assert given["--reasoning-parser"] == given["--tool-call-parser"] == "gemma4"


def test_llamacpp_serves_what_the_studio_is_said_to(tmp_path):
    given = options_given(tmp_path, "llama-server", "serve-gemma-llamacpp", __file__)

    venue = VENUES["studio"]
    assert f"http://{given['--host']}:{given['--port']}/v1" == venue.url
    assert (given["--alias"], int(given["--parallel"])) == (venue.model, venue.concurrency)
    assert given["--reasoning"] == "off"
