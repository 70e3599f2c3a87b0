"""The processes of one run, which are started again when they are killed, as a supervisor would."""

import signal
import sys
from pathlib import Path

import psutil

from tests.faults import launcher
from tests.support.deployment import Deployment
from tests.support.waiting import free_port

LEDGER = Path(__file__).with_name("ledger.py")
SESSION_TIMEOUT_S = 2


class Node:
    def __init__(self, fleet, command, data):
        self.fleet = fleet
        self.command = command
        self.data = fleet.folder / data
        self.port = free_port() if command == "serve" else None
        self.process = None
        self.wanted = True
        self.leaving = False

    def start(self):
        program = [sys.executable, launcher.__file__, self.fleet.traps, self.fleet.breakage]
        self.process = self.fleet.start(self.command, program=program, data=self.data, port=self.port)
        self.leaving = False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def leave(self):
        self.leaving = True
        self.process.terminate()

    @property
    def is_alive(self):
        return self.process.poll() is None

    @property
    def is_frozen(self):
        return self.is_alive and psutil.Process(self.process.pid).status() == psutil.STATUS_STOPPED


class Fleet(Deployment):
    """On Kafka each process has a disk of its own. Embedded, all share one folder."""

    def __init__(self, folder, kafka, breakage="none", partitions=4):
        super().__init__(folder, kafka, LEDGER, partitions)
        self.settings |= {"session_timeout_s": SESSION_TIMEOUT_S, "wait_s": 1}
        self.breakage = breakage
        self.traps = self.folder / "traps"
        self.traps.mkdir()
        self.nodes = []

    def add(self, command):
        self.nodes.append(node := Node(self, command, f"disk-{len(self.nodes)}" if self.kafka else "data"))
        node.start()
        return node

    @property
    def workers(self):
        return [node for node in self.nodes if node.command == "worker"]

    @property
    def builders(self):
        return [node for node in self.nodes if node.command == "serve"]

    def arm(self, step):
        (self.traps / step).touch()

    def is_armed(self, step):
        return (self.traps / step).exists()

    def supervise(self):
        """A process must never end by itself."""
        for node in self.nodes:
            if not node.is_alive:
                expected = (-signal.SIGKILL, *((0, -signal.SIGTERM) if node.leaving else ()))
                status = node.process.returncode
                assert status in expected, f"{node.process.log_path} ended with {status}:\n{node.process.log[-3000:]}"
                if node.wanted:
                    node.start()
