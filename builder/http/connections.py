"""Keeps idle connections from using up the process's open files. Granian accepts any number of them."""

import asyncio
import logging
import os
import socket
import struct
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

Peer = tuple[str, int]
"""A client's address and port."""

_WANTED_FILES = (1 << 20, 10_240)
"""The second is the most that some versions of macOS allow, whatever their hard limit says."""
_SPARE_FILES = 256
"""Kept free for SQLite, Kafka and new clients, or a quarter of the limit if that is less."""
_CONNECTIONS_PER_S = 20_000
"""Open files are counted often enough to keep up with this many new connections a second."""
_MIN_IDLE_MS = 50
"""A client has this long to send its request, or to take its answer."""
_TCP_INFO = struct.Struct("44x I 4x I")
"""Of Linux's `tcp_info`, the milliseconds since data was last sent, and since it was last received."""

logger = logging.getLogger("daypack")


def raise_open_file_limit() -> None:
    """Raises the soft limit, which is often 1,024, towards the hard one."""
    try:
        import resource
    except ImportError:  # Windows has no such limit.
        return
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _WANTED_FILES:
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if soft == resource.RLIM_INFINITY or allowed <= soft:
            return
        with suppress(ValueError, OSError):
            return resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))


async def close_idle_connections(port: int, busy_peers: Callable[[], Collection[Peer]]) -> None:
    """Whenever few files are left, closes the connections to `port` that have been idle longest.

    It runs until it is cancelled, and on Linux only.
    """
    if sys.platform != "linux" or not os.path.isdir("/proc/self/fd"):
        return
    limit = os.sysconf("SC_OPEN_MAX")
    spare, has_warned = min(_SPARE_FILES, limit // 4), False
    idle: dict[tuple[int, Peer], int] = {}
    while True:
        files = _open_files(limit)
        free = limit - len(files)
        if free < spare:
            # A new connection can look idle after its wait in the backlog, so it must be idle in two checks running.
            before, idle = idle, dict(_idle(files, port, busy_peers()))
            longest_first = sorted(idle.keys() & before.keys(), key=idle.__getitem__, reverse=True)
            for file, peer in longest_first[: spare * 3 // 2 - free]:  # Some extra, so this runs rarely.
                with suppress(OSError), _borrowed(file) as connection:
                    if connection.getpeername()[:2] == peer:  # The descriptor may have been reused.
                        connection.shutdown(socket.SHUT_RDWR)
            if not has_warned:
                has_warned = True
                logger.warning(
                    "Few of the %d open files allowed are left, so idle connections are being closed. "
                    "Raise the hard limit: ulimit -Hn, or LimitNOFILE in systemd.",
                    limit,
                )
        await asyncio.sleep(min(max(free / _CONNECTIONS_PER_S, _MIN_IDLE_MS / 2000), 1))


def _open_files(limit: int) -> Collection[int]:
    try:
        return list(map(int, os.listdir("/proc/self/fd")))
    except OSError:  # Not even the one file that a listing takes is left.
        return range(limit)


def _idle(files: Collection[int], port: int, busy: Collection[Peer]) -> Iterator[tuple[tuple[int, Peer], int]]:
    """Yields each idle connection's file and peer, and its milliseconds of silence."""
    for file in files:
        with suppress(OSError), _borrowed(file) as found:
            if found.family in (socket.AF_INET, socket.AF_INET6) and found.getsockname()[1] == port:
                peer = found.getpeername()[:2]
                idle_ms = min(_TCP_INFO.unpack(found.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)))
                if idle_ms >= _MIN_IDLE_MS and peer not in busy and not _has_unread_bytes(found):
                    yield (file, peer), idle_ms


def _has_unread_bytes(connection: socket.socket) -> bool:
    try:
        return bool(connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
    except BlockingIOError:
        return False


@contextmanager
def _borrowed(file: int) -> Iterator[socket.socket]:
    """Wraps a file descriptor as a socket, without owning it. Raises `OSError` if it is not a socket.

    It is not duplicated, because closing a duplicate of a database file's descriptor would drop SQLite's locks.
    """
    borrowed = socket.socket(fileno=file)
    try:
        yield borrowed
    finally:
        borrowed.detach()
