"""Resolve and check the two IP addresses that Ray must be given: the head's, and our own."""

from __future__ import annotations

import asyncio
import os
import re
import socket
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address

from fleet.cluster.nodes import ClusterMisconfigured, ClusterUnreachable
from fleet.errors import Refused

DEFAULT_PORT = 6379
CONNECT_SECONDS = 4.0
PROBE_SECONDS = 2.0


@dataclass(frozen=True)
class Route:
    """Where the head listens, and the address by which the cluster knows this machine."""

    head_ip: str
    port: int
    own_ip: str

    @property
    def head(self) -> str:
        return f"{self.head_ip}:{self.port}"


def split_address(address: str) -> tuple[str, int]:
    found = re.fullmatch(r"((?:[\w-]{1,63}\.)*[\w-]{1,63}\.?)(?::(\d{1,5}))?", address, re.ASCII)
    if not found or not 1024 <= (port := int(found[2] or DEFAULT_PORT)) <= 65_535:
        raise ClusterMisconfigured(
            f"{address!r} is not a head's address. Give a host name or IPv4 address, and a port "
            f"from 1024 up, as in head.lan:{DEFAULT_PORT}"
        )
    return found[1], port


def checked_ip(ip: str) -> str:
    try:
        return str(IPv4Address(ip))
    except ValueError:
        raise Refused(f"--ip takes this machine's IPv4 address, not {ip!r}.") from None


def route_to(address: str, own_ip: str | None = None) -> Route:
    """Check that the head accepts a connection, whose local address is the default `own_ip`."""
    host, port = split_address(address)
    head_ip = _resolve(host)
    try:
        with socket.create_connection((head_ip, port), CONNECT_SECONDS) as connection:
            local_ip = connection.getsockname()[0]
    except OSError as error:
        raise ClusterUnreachable(
            f"no head answers at {address} ({error.strerror or error}). "
            "Start it there with `fleet node head`, or correct the address"
        ) from None
    if own_ip:
        _try_to_listen(own_ip, 0)
    return Route(head_ip, port, own_ip or local_ip)


def route_of_head(address: str, own_ip: str | None = None) -> Route:
    """Check that this machine can listen as the head at `address`."""
    host, port = split_address(address)
    ip = own_ip or _resolve(host)
    if IPv4Address(ip).is_unspecified:
        raise ClusterMisconfigured(
            f"no node can call {ip}. Give this machine's address on the lab's network"
        )
    # Debian and Ubuntu put a machine's own name in /etc/hosts as 127.0.1.1.
    if IPv4Address(ip).is_loopback and not own_ip and host not in (ip, "localhost"):
        raise ClusterMisconfigured(
            f"{host} means {ip} here, which no other machine can call. "
            "Give this machine's address on the lab's network with --ip"
        )
    _try_to_listen(ip, port)
    return Route(ip, port, ip)


async def accepts_connections(ip: str, port: int) -> bool:
    """Whether a TCP connection opens within `PROBE_SECONDS`."""

    # In a thread, so that a stall of this event loop cannot be taken for a timeout.
    def connect() -> bool:
        with suppress(OSError), socket.create_connection((ip, port), PROBE_SECONDS):
            return True
        return False

    return await asyncio.to_thread(connect)


def _resolve(host: str) -> str:
    try:
        return socket.gethostbyname(host)
    except OSError:
        raise ClusterUnreachable(f"no machine is known as {host}. Try its IP address") from None


def _try_to_listen(ip: str, port: int) -> None:
    try:
        socket.create_server((ip, port)).close()
    except OSError as error:
        where = f"{ip}:{port}" if port else ip
        raise ClusterUnreachable(
            f"this machine cannot listen at {where} ({os.strerror(error.errno or 0)}). "
            "Give one of its own addresses, with a port that is free"
        ) from None
