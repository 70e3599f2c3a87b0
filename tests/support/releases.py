"""Records what a release stores, for `streams/test_stored_formats.py`. Each archive is made once, and never again.

Copy `tests/` into a checkout of the release, and run there: python -m tests.support.releases tests/stored/release-X
"""

import io
import json
import sys
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path
from random import Random

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import ConfigResource, NewTopic

from tests.support.broker import Broker
from tests.support.deployment import Deployment
from tests.support.events import RandomStudy, event
from tests.support.histories import NOW, RandomCoach
from tests.support.inbox import Inbox, admin

USERS = ("ada", "bob", "7", "erased")
OTHER = {"study": "coach", "coach": "study"}
IMPORTS = {
    "study": ("forget-se", "user_id,qid,sequence_id,log_id,correct\n7,2,1,60,0.25\n7,3,1,60,1\n7,4,1,90,0.{}\n"),
    "coach": ("fitbit", "Id,Date,WeightKg\n7,3/8/2026 8:00:00 AM,70\n7,3/9/2026 8:00:00 AM,7{}\n"),
}


def note(spec, user, second, key, text):
    """An event that puts `text` into the user's packet, in the row `key`."""
    if spec == "study":
        return event(user, "gap.opened", second, gap_id=key, topic=text)
    return event(user, "memory.saved", second, key=key, value=text)


def _publish_history(deployment, spec):
    """Returns a receipt from halfway, and its packet."""
    history = (RandomStudy if spec == "study" else RandomCoach)(Random(1), long=0).history("ada", 80)
    with deployment.open(spec=OTHER[spec]) as other:  # It does not check this type, so the log gets a dead letter.
        other.publish(note(spec, "ada", 1, "bad", None))
    with deployment.open() as pack:
        pack.publish(history[:40])
        served = pack.packet("ada", now=NOW)
        pack.publish([*history[30:], event("ada", "page.viewed"), note(spec, "erased", 0, "k", "a secret")])
        # All of one second. The ids decide both which write of a row wins and the order of the rows.
        ties = {"m": "tie", "z": "tie", "a": "tie", "y": "first", "b": "last"}
        pack.publish([note(spec, "bob", 5, key, f"from {name}") | {"id": name} for name, key in ties.items()])
        pack.publish(note(spec, "bob", 6, "tie", "a repeat with other content") | {"id": "z"})
        source, rows = IMPORTS[spec]
        for figure in (1, 2, 1, 3):
            pack.publish_file(io.BytesIO(rows.format(figure).encode()), source=source, timezone="UTC")
        pack.erase("erased")
    return {"receipt": served.receipt, "served": served.text}


def _results(deployment):
    with deployment.open() as pack:
        pack.export(exported := io.BytesIO())
        return {
            "packets": {user: pack.packet(user, now=NOW, after=pack.backend.end()).text for user in USERS},
            "export": [json.loads(line) for line in exported.getvalue().splitlines()],
            "dead": [letter.event for letter in pack.dead()],
        }


def _topics(deployment):
    """Returns each topic's own settings, and each of its partitions' records. Bytes are written as Latin-1."""
    client, topics = admin(deployment), {}
    options = {"bootstrap.servers": deployment.kafka, "group.id": "recorder", "enable.partition.eof": True}
    for name, found in client.list_topics(timeout=60).topics.items():
        if name.startswith(f"{deployment.namespace}."):
            [asked] = client.describe_configs([ConfigResource("topic", name)]).values()
            own = {key: entry.value for key, entry in asked.result(60).items() if entry.source == 1}
            topics[name] = {"settings": own, "partitions": [[] for _ in found.partitions]}
            for number, records in enumerate(topics[name]["partitions"]):
                with closing(Consumer(options)) as consumer:
                    consumer.assign([TopicPartition(name, number, OFFSET_BEGINNING)])
                    while not (record := consumer.poll(60)).error():
                        pair = [part and part.decode("latin-1") for part in (record.key(), record.value())]
                        records.append([record.offset(), record.timestamp()[1], *pair])
    return topics


def restore_topics(deployment, topics):
    """Offsets stay as they were only where the topic had no gaps, which the log must not have."""
    client, producer = admin(deployment), Producer({"bootstrap.servers": deployment.kafka, "enable.idempotence": True})
    new = [NewTopic(name, len(topic["partitions"]), 1, config=topic["settings"]) for name, topic in topics.items()]
    for created in client.create_topics(new).values():
        created.result(60)
    failures = []
    for name, topic in topics.items():
        for number, records in enumerate(topic["partitions"]):
            assert not name.endswith(".log") or [record[0] for record in records] == list(range(len(records)))
            for _, timestamp, *pair in records:
                key, value = (None if part is None else part.encode("latin-1") for part in pair)
                options = {"timestamp": timestamp, "on_delivery": lambda error, _: failures.append(error)}
                producer.produce(name, value, key, number, **options)
    assert producer.flush(60) == 0 and not any(failures)


def _record(archive, spec, folder, kafka):
    with Deployment(folder, kafka, spec, partitions=2, namespace=f"released-{spec}") as deployment:
        deployment.with_workers()
        expected = _publish_history(deployment, spec)
        if kafka:
            inbox = Inbox(deployment)
            inbox.position_after(inbox.send([b"not JSON"]))
            _results(deployment)  # Waits for the worker.
            deployment.processes[0].terminate()
            deployment.processes[0].wait()
            bare = {
                name: note(spec, "bob", 0, "bare", "with no id or time")[name] for name in ("type", "subject", "data")
            }
            ends = inbox.send(
                [note(spec, "bob", 9, "k", "was waiting"), bare, note(spec, "erased", 0, "k", "a secret")]
            )
            archive.writestr("topics.json", json.dumps(_topics(deployment)))
            deployment.with_workers()
            inbox.position_after(ends)
        else:
            for path in sorted(path for path in (folder / "data").rglob("*") if path.is_file()):
                archive.write(path, path.relative_to(folder))
        archive.writestr("expected.json", json.dumps(expected | _results(deployment)))


if __name__ == "__main__":
    (target := Path(sys.argv[1])).mkdir()
    with tempfile.TemporaryDirectory() as work, Broker(Path(work, "kafka")) as broker:
        for spec in OTHER:
            for backend, kafka in (("embedded", None), ("kafka", broker.address)):
                with zipfile.ZipFile(target / f"{spec}-{backend}.zip", "x", zipfile.ZIP_DEFLATED) as archive:
                    _record(archive, spec, Path(work, spec, backend), kafka)
