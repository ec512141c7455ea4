"""Machines on a switch that leads nowhere, made of Linux namespaces.

A machine has its own network, processes, home, copy of fleet, state folder and Ray folders. Its
first process reads a pipe from the test, so all that runs on it ends with the test, come what may.
"""

import ctypes
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from fleet.home import runtime_folder
from tests.support.lab import PROJECT
from tests.support.server import ModelServer

HEAD = "head.lan"
HEAD_IP = "10.77.0.1"
CLONE_NEWNET = 0x40000000
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


class Network(ExitStack):
    def __init__(self, folder):
        super().__init__()
        _require_namespaces()
        self.folder = folder
        self.machines = {}
        (folder / "hosts").write_text(f"127.0.0.1 localhost\n{HEAD_IP} {HEAD}\n")
        # Stands in for ssh to the head, whose files are in sight anyway.
        ssh = folder / "bin" / "ssh"
        ssh.parent.mkdir()
        ssh.write_text(f'#!/bin/sh\nshift\nHOME={shlex.quote(str(folder / "head"))} sh -c "$*"\n')
        ssh.chmod(0o755)
        for package in ("fleet", "workers"):  # once, since the source may be edited meanwhile
            shutil.copytree(PROJECT / package, folder / "site" / package)
        self.switch = self._new_network()
        _ip(self.switch, "link add switch up type bridge")

    def machine(self, name, **environment):
        """The first is the head, and must be named so."""
        number, holder = len(self.machines) + 1, self._new_network()
        port = f"port{number}"
        _ip(self.switch, f"link add {port} up master switch type veth peer eth0 netns {holder}")
        _ip(holder, f"address add 10.77.0.{number}/24 dev eth0", "link set eth0 up")
        machine = Machine(self, name, f"10.77.0.{number}", port, holder, environment)
        self.machines[name] = self.enter_context(machine)
        machine.boot()
        return machine

    def _new_network(self):
        holder = self.enter_context(
            subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec cat"], **PIPES)
        )
        assert holder.stdout.readline()
        _ip(holder.pid, "link set lo up")
        return holder.pid


class Machine(ExitStack):
    def __init__(self, network, name, ip, port, holder, environment):
        super().__init__()
        self.name, self.ip = name, ip
        self._network, self._port, self._holder = network, port, holder
        self.home = network.folder / name
        self.state = self.home / ".local/state/fleet"
        self.runtime = self.home / "runtime"
        self.runtime.mkdir(mode=0o700, parents=True)
        self.site = shutil.copytree(network.folder / "site", self.home / "site")
        path = [network.folder / "bin", Path(sys.executable).parent, os.environ["PATH"]]
        self.environment = {
            "PATH": os.pathsep.join(map(str, path)),
            "HOME": str(self.home),
            "FLEET_STATE": str(self.state),
            "PYTHONPATH": str(self.site),
            "LANG": "C.UTF-8",
        } | environment
        self.callback(self.pull_plug)

    def boot(self):
        script = 'mount --bind "$1" "$2" && mount --bind "$3" /etc/hosts && echo && cat; exit'
        mounts = [self.runtime, runtime_folder(), self._network.folder / "hosts"]
        isolate = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script, "-", *mounts]
        self._power = subprocess.Popen([*_enter(self._holder), *isolate], **PIPES)
        assert self._power.stdout.readline()
        (self._init,) = psutil.Process(self._power.pid).children()

    def pull_plug(self):
        """Kill every process at once. The disk, the link and the model server stay."""
        if self._power.returncode is None:
            self._power.communicate()

    def cut_link(self):
        _ip(self._network.switch, f"link set {self._port} nomaster")

    def restore_link(self):
        _ip(self._network.switch, f"link set {self._port} master switch")

    def spawn(self, line, *, cwd=None, **environment):
        """Start a shell command line. What it says goes to the file `process.said`."""
        said = self.home / f"said-{len(list(self.home.glob('said-*')))}"
        inside = [*_enter(self._init.pid), "--pid", "--mount", f"--wdns={cwd or self.home}"]
        with said.open("w") as stderr:
            process = subprocess.Popen(
                [*inside, "sh", "-c", line],
                env=self.environment | environment,
                stderr=stderr,
                **PIPES,
            )
        process.said = said
        self.enter_context(process)
        self.callback(self.pull_plug)  # before the wait for the process
        return process

    def run(self, line, *, expect=0, **options):
        return finish(self.spawn(line, **options), expect=expect)

    def json(self, line, **options):
        return json.loads(self.run(f"{line} --format json", **options).stdout)

    def serve(self, **settings):
        """A model server in the test's process that listens on this machine's loopback alone."""
        with self._in_network():
            return self.enter_context(ModelServer(port=8000, **settings))

    def processes(self):
        """Their command lines, by the ids that they have outside the machine."""
        own = Path(f"/proc/{self._init.pid}/ns/pid").readlink()
        found = {}
        for process in psutil.process_iter(["cmdline"]):
            try:
                inside = Path(f"/proc/{process.pid}/ns/pid").readlink() == own
            except OSError:
                continue
            line = " ".join(process.info["cmdline"] or ()).strip()
            if inside and process != self._init and line not in ("", "cat"):
                found[process.pid] = line
        return found

    def kill(self, *commands):
        """Kill, at one moment, the one process whose command line holds each of these."""
        lines = self.processes().items()
        doomed = [pid for words in commands for pid, line in lines if words in line]
        assert len(doomed) == len(commands), lines
        for pid in doomed:
            os.kill(pid, signal.SIGKILL)

    def ray_folders(self):
        return list(self.runtime.glob("*/"))

    @contextmanager
    def _in_network(self):
        """Threads that start meanwhile stay in it."""
        setns = ctypes.CDLL(None).setns
        with (
            Path("/proc/thread-self/ns/net").open() as outside,
            Path(f"/proc/{self._holder}/ns/net").open() as inside,
        ):
            assert setns(inside.fileno(), CLONE_NEWNET) == 0
            try:
                yield
            finally:
                assert setns(outside.fileno(), CLONE_NEWNET) == 0


def finish(process, *, expect=0):
    stdout, _ = process.communicate()
    done = subprocess.CompletedProcess((), process.returncode, stdout, process.said.read_text())
    assert done.returncode == expect, done.stderr
    return done


def from_guide(words):
    """The first command line of the guide that holds these words."""
    blocks = re.findall(r"```sh\n(.*?)```", (PROJECT / "docs/cluster.md").read_text(), re.DOTALL)
    return next(line for line in "".join(blocks).replace("\\\n", "").splitlines() if words in line)


def join_line(name):
    return from_guide("fleet node join").replace("spark-a", name)


def traced(line, trace):
    """The line, with every address that it and its descendants call or send to written down."""
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    calls = "connect,sendto,sendmsg,sendmmsg"
    strace = ["strace", "-DDD", "-f", "--seccomp-bpf", "-qq", "-s0", f"-etrace={calls}"]
    return shlex.join([*strace, "-esignal=none", "-o", str(trace), "sh", "-c", line])


def destinations(*traces):
    """Each (address, port) in the traces."""
    text = "".join(trace.read_text() for trace in traces)
    found = re.findall(r'sin6?_port=htons\((\d+)\)[^"]*"(?:::ffff:)?([^"]+)"', text)
    assert len(found) == text.count("sa_family=AF_INET")
    return {(address, int(port)) for port, address in found}


def _enter(pid):
    return ["nsenter", f"--target={pid}", "--net"]


def _ip(holder, *commands):
    subprocess.run(
        [*_enter(holder), "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True
    )


def _require_namespaces():
    if missing := [name for name in ("unshare", "nsenter", "ip") if not shutil.which(name)]:
        pytest.skip(f"namespaces need {', '.join(missing)}")
    isolate = ["unshare", "--net", "--pid", "--fork", "--mount-proc"]
    tried = subprocess.run(
        [*isolate, "ip", "link", "add", "type", "veth"], capture_output=True, text=True
    )
    if tried.returncode:
        pytest.skip(f"namespaces cannot be made here: {tried.stderr.strip()}")
