"""Apache Kafka from Maven, on loopback."""

import json
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import mkdtemp

import psutil
from confluent_kafka.admin import AdminClient
from filelock import FileLock

from tests.support import maven
from tests.support.waiting import free_port, is_listening, wait_until

VERSION = "4.4.0"
CLUSTER_ID = "ZGF5cGFjay10ZXN0cy0wMQ"
QUICK_START = ("-XX:TieredStopAtLevel=1",)
"""In a short life, the optimising compiler takes more time than it saves."""


def missing_tools():
    return [tool for tool in ("java", "mvn") if not shutil.which(tool)]


def classpath():
    return maven.classpath(
        f"kafka-{VERSION}", f"org.apache.kafka:kafka_2.13:{VERSION}", "org.slf4j:slf4j-simple:1.7.36"
    )


class Broker:
    def __init__(self, folder, settings=(), java_flags=QUICK_START):
        self.java_flags = java_flags
        self.folder = Path(folder)
        self.port, controller = free_port(), free_port()
        self.controller = f"127.0.0.1:{controller}"
        self.address = f"127.0.0.1:{self.port}"
        self.process = None
        self.settings = {
            "node.id": 1,
            "process.roles": "broker,controller",
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://127.0.0.1:{controller}",
            "log.dirs": self.folder / "logs",
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "auto.create.topics.enable": "false",
            **dict(settings),
        }

    def start(self):
        self.launch()
        return self.wait_until_up()

    def launch(self):
        properties = self.folder / "server.properties"
        java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:-UsePerfData", *self.java_flags, "-cp", classpath()]
        self.folder.mkdir(parents=True, exist_ok=True)
        with open(self.folder / "broker.log", "ab") as log:
            if not properties.exists():
                properties.write_text("".join(f"{name}={value}\n" for name, value in self.settings.items()))
                formatting = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", properties]
                subprocess.run([*java, *formatting], stdout=log, stderr=log, check=True)
            self.process = subprocess.Popen([*java, "kafka.Kafka", properties], stdout=log, stderr=log)

    @property
    def is_up(self):
        return is_listening(self.port)

    def wait_until_up(self):
        wait_until(lambda: self.is_up, f"the broker, whose log is in {self.folder}", 120)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


@dataclass
class SharedBroker:
    address: str
    pid: int
    users: int = 0


@contextmanager
def shared_broker(folder):
    """One broker for all processes that name the same folder. The first to enter starts it, and the last ends it."""
    record, lock = folder / "broker.json", FileLock(folder / "broker.lock")

    def count(change):
        shared = SharedBroker(**json.loads(record.read_text()))
        shared.users += change
        record.write_text(json.dumps(asdict(shared)))
        return shared

    with lock:
        if not record.exists():
            broker = Broker(mkdtemp(prefix="kafka", dir=folder)).start()
            record.write_text(json.dumps({"address": broker.address, "pid": broker.process.pid}))
        shared = count(+1)
    try:
        yield shared
    finally:
        with lock:
            if not count(-1).users:
                record.unlink()
                psutil.Process(shared.pid).kill()


@contextmanager
def running_brokers(folder, count):
    """A cluster that is there to be killed: its nodes start quickly, and are soon missed."""
    brokers = [Broker(folder / str(number)) for number in range(count)]
    voters = ",".join(f"{number}@{broker.controller}" for number, broker in enumerate(brokers, 1))
    with ExitStack() as running:
        for number, broker in enumerate(brokers, 1):
            broker.settings |= {
                "node.id": number,
                "controller.quorum.voters": voters,
                "offsets.topic.replication.factor": count,
                "transaction.state.log.replication.factor": count,
                "transaction.state.log.min.isr": min(count, 2),
                "broker.heartbeat.interval.ms": 500,
                "broker.session.timeout.ms": 3000,
            }
            broker.launch()
            running.callback(broker.kill)
        for broker in brokers:
            broker.wait_until_up()
            client = AdminClient({"bootstrap.servers": broker.address, "log_level": 0})
            wait_until(lambda: len(client.list_topics(timeout=60).brokers) == count, "all brokers")  # noqa: B023
        yield brokers


def leaders_of(servers, topic):
    """Returns the node that leads each partition."""
    client = AdminClient({"bootstrap.servers": servers, "log_level": 0})
    return [partition.leader for partition in client.list_topics(topic, 60).topics[topic].partitions.values()]
