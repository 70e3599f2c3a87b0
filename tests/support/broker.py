"""Apache Kafka from Maven, as one process on loopback."""

import shutil
import subprocess
from pathlib import Path

from tests.support.waiting import free_port, is_listening, wait_until

VERSION = "4.4.0"
CACHE = Path(__file__).resolve().parents[2] / ".cache" / f"kafka-{VERSION}"
CLUSTER_ID = "ZGF5cGFjay10ZXN0cy0wMQ"

POM = f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>daypack</groupId><artifactId>broker</artifactId><version>1</version>
<dependencies>
<dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version></dependency>
<dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
</dependencies></project>
"""


def missing_tools():
    return [tool for tool in ("java", "mvn") if not shutil.which(tool)]


def classpath():
    if not (CACHE / "libs").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        (CACHE / "pom.xml").write_text(POM)
        command = [shutil.which("mvn"), "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=fetching"]
        subprocess.run(command, cwd=CACHE, check=True)
        (CACHE / "fetching").rename(CACHE / "libs")
    return str(CACHE / "libs" / "*")


class Broker:
    def __init__(self, folder, settings=()):
        self.folder = Path(folder)
        self.port, controller = free_port(), free_port()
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
            "auto.create.topics.enable": "false",
            **dict(settings),
        }

    def start(self):
        properties = self.folder / "server.properties"
        java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-cp", classpath()]
        self.folder.mkdir(parents=True, exist_ok=True)
        with open(self.folder / "broker.log", "ab") as log:
            if not properties.exists():
                properties.write_text("".join(f"{name}={value}\n" for name, value in self.settings.items()))
                formatting = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", properties]
                subprocess.run([*java, *formatting], stdout=log, stderr=log, check=True)
            self.process = subprocess.Popen([*java, "kafka.Kafka", properties], stdout=log, stderr=log)
        wait_until(lambda: is_listening(self.port), f"the broker, whose log is in {self.folder}")
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
