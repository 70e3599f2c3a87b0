"""Daypack as its users run it: real processes, on either back end."""

import os
import re
import secrets
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import httpx
from confluent_kafka.admin import AdminClient

from daypack import Daypack
from tests.support.waiting import free_port, wait_until

PROGRAM = (sys.executable, "-m", "daypack")
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("DAYPACK_")}
_PROGRESS = re.compile(r"^[A-Z][A-Za-z ]+(…|: \d+%)\n".encode(), re.MULTILINE)


def daypack(*arguments, stdin=None, env=(), **options):
    """Runs the CLI to its end. Lines of progress are left out, as they depend on how busy the machine is."""
    command = [*PROGRAM, *map(str, arguments)]
    environment = ENVIRONMENT | dict(env)
    done = subprocess.run(command, input=stdin, capture_output=True, env=environment, timeout=180, **options)
    done.stderr = _PROGRESS.sub(b"", done.stderr)
    return done


class Process(subprocess.Popen):
    def __init__(self, arguments, log, env=(), program=PROGRAM):
        self.log_path = log
        with open(log, "ab") as file:
            command = [*map(str, program), *map(str, arguments)]
            super().__init__(command, stdout=file, stderr=file, env=ENVIRONMENT | dict(env))

    @property
    def log(self):
        return self.log_path.read_text()

    def wait_for_log(self, text, timeout_s=60):
        wait_until(lambda: text in self.log or self.poll() is not None, f"'{text}' in {self.log_path}", timeout_s)
        assert text in self.log, self.log


class Builder:
    def __init__(self, process, port):
        self.process = process
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=90, trust_env=False)

    def status_of(self, path):
        assert self.process.poll() is None, self.process.log
        try:
            return self.http.get(path).status_code
        except httpx.TransportError:
            return None

    def wait_until_ready(self):
        wait_until(lambda: self.status_of("/readyz") == 200, "the builder to be ready")
        return self

    def publish(self, events):
        """Returns the position."""
        response = self.http.post("/v1/events", json=events)
        assert response.status_code == 202, response.text
        return response.json()["position"]

    def get(self, user, **options):
        return self.http.get(f"/v1/users/{quote(user, safe='')}/packet", params=options)

    def packet(self, user, **options):
        response = self.get(user, **options)
        assert response.status_code == 200, response.text
        return response.content


class Deployment:
    """One namespace. With `kafka` None it is embedded."""

    def __init__(self, folder, kafka=None, spec="study", partitions=4, namespace=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.kafka = kafka
        self.namespace = namespace or f"t{secrets.token_hex(4)}"
        self.settings = {
            "spec": spec,
            "data": self.folder / "data",
            "kafka": kafka,
            "namespace": self.namespace,
            "partitions": partitions,
            "wait_s": 60,
            "session_timeout_s": 6,
        }
        self.processes = []
        self.api = None

    def flags(self, **changes):
        settings = self.settings | changes
        return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items() if value is not None]

    def run(self, *arguments, stdin=None, **changes):
        return daypack(*arguments, *self.flags(**changes), stdin=stdin)

    def open(self, **changes):
        return Daypack(**self.settings | changes)

    def start(self, command, *arguments, env=(), program=PROGRAM, **changes):
        log = self.folder / f"{command}-{len(self.processes)}.log"
        self.processes.append(Process([command, *arguments, *self.flags(**changes)], log, env, program))
        return self.processes[-1]

    def worker(self, **changes):
        return self.start("worker", **changes)

    def builder(self, **changes):
        """Returns once the builder listens."""
        port = free_port()
        builder = Builder(self.start("serve", f"--port={port}", **changes), port)
        wait_until(lambda: builder.status_of("/healthz") == 200, "the builder to listen")
        return builder

    def serve(self):
        """Starts the builder `api`, and returns it once it is ready."""
        self.api = self.builder().wait_until_ready()
        return self.api

    def with_workers(self, count=1):
        """Embedded, none is needed."""
        for _ in range(count if self.kafka else 0):
            self.worker()
        return self

    def wait_until_shared_by(self, workers):
        """Waits for the last worker to join, or its joining would interrupt whichever test came first."""
        admin = AdminClient({"bootstrap.servers": self.kafka})

        def settled():
            names = [group.group_id for group in admin.list_consumer_groups().result(60).valid]
            own = [name for name in names if name.startswith(f"{self.namespace}.") and ".build." not in name]
            groups = [found.result(60) for found in admin.describe_consumer_groups(own).values()] if own else []
            # One group is for intake, and one for the generation.
            return [(group.state.name, len(group.members)) for group in groups] == [("STABLE", workers)] * 2

        wait_until(settled, "the workers to share the partitions")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()
