"""Which cluster this machine belongs to, and that cluster's token, kept in the state folder."""

from __future__ import annotations

import json
import os
import re
import secrets
import shlex
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from fleet.errors import Refused
from fleet.home import state_folder
from fleet.store.atomic import write_atomically

LONGEST_TOKEN = 4096


@dataclass(frozen=True)
class Member:
    """The settings of this machine's node, as given to `fleet node head` or `fleet node join`."""

    address: str
    is_head: bool
    name: str | None = None
    ip: str | None = None

    @property
    def command(self) -> str:
        words = ["fleet", "node", "head" if self.is_head else "join", self.address]
        words += ["--name", self.name] if self.name else []
        return shlex.join(words + (["--ip", self.ip] if self.ip else []))

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))


def node_file(name: str) -> Path:
    return state_folder("node") / name


def load_member() -> Member | None:
    """`None` if this machine is in no cluster.

    The record outlasts a reboot, so that a run waits for the cluster rather than start its own.
    """
    try:
        return Member.from_json(node_file("member.json").read_text())
    except FileNotFoundError:
        return None


def save_member(member: Member) -> None:
    write_atomically(node_file("member.json"), member.to_json().encode())


def clear_member() -> None:
    node_file("member.json").unlink(missing_ok=True)


def find_cluster(configured: str | None) -> str | None:
    """The address of the cluster to use, or `None` for an embedded one."""
    if configured:
        return configured
    member = load_member()
    return member.address if member else None


def token_path() -> Path:
    return node_file("token")


def make_token() -> None:
    """Make one only if there is none, so that nodes can rejoin a restarted head."""
    if not token_path().exists():
        store_token(secrets.token_hex(32).encode())


def store_token(token: bytes) -> None:
    if not re.fullmatch(rb"[!-~]{16,%d}" % LONGEST_TOKEN, token := token.strip()):
        raise Refused(
            "That is not a token. Give the file that `fleet node head` named, and nothing else."
        )
    partial = node_file("token.partial")
    with open(partial, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(token)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(token_path())


def join_command(head: Member) -> str:
    """The command for other machines. It pipes the token, as any user can read a command line."""
    host = head.address.rpartition(":")[0]
    fetch = shlex.join(["ssh", host, shlex.join(["cat", str(token_path())])])
    return f"{fetch} | fleet node join {head.address} --name NAME --token-file -"
