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
"""Open-file limits to try, in order. The second is the most that some macOS versions allow, despite the hard limit."""
_SPARE_FILES = 256
"""How many file descriptors to keep free for SQLite, Kafka and new clients. At most a quarter of the limit is kept."""
_CONNECTIONS_PER_S = 20_000
"""Open files are counted often enough to keep up with this many new connections a second."""
_MIN_IDLE_MS = 50
"""A connection counts as idle after this much silence, so a client has time to send a request or read a response."""
_TCP_INFO = struct.Struct("44x I 4x I")
"""Reads two fields of Linux's `tcp_info`: the milliseconds since data was last sent, and last received."""

logger = logging.getLogger("daypack")


def raise_open_file_limit() -> None:
    """Increases the process's soft limit on open files, which is often 1,024, towards its hard limit."""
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
    """Runs until cancelled, on Linux only. Near the open-file limit, closes the longest-idle connections to `port`."""
    if sys.platform != "linux" or not os.path.isdir("/proc/self/fd"):
        return
    limit = os.sysconf("SC_OPEN_MAX")
    spare, has_warned = min(_SPARE_FILES, limit // 4), False
    idle: dict[tuple[int, Peer], int] = {}
    while True:
        files = _open_files(limit)
        free = limit - len(files)
        if free < spare:
            # A new connection can look idle after waiting to be accepted, so require two idle checks in a row.
            before, idle = idle, dict(_idle(files, port, busy_peers()))
            longest_first = sorted(idle.keys() & before.keys(), key=idle.__getitem__, reverse=True)
            for file, peer in longest_first[: spare * 3 // 2 - free]:  # Close extra, so this runs rarely.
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
    except OSError:  # Listing needs a file descriptor too, so assume that all are in use.
        return range(limit)


def _idle(files: Collection[int], port: int, busy: Collection[Peer]) -> Iterator[tuple[tuple[int, Peer], int]]:
    """Yields ((file descriptor, peer), milliseconds idle) for each idle connection to `port`."""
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
    """Wraps a file descriptor as a socket, and leaves it open after. Raises `OSError` if it is not a socket.

    The descriptor is not duplicated: it may be a database file's, and closing a duplicate would drop SQLite's locks.
    """
    borrowed = socket.socket(fileno=file)
    try:
        yield borrowed
    finally:
        borrowed.detach()
