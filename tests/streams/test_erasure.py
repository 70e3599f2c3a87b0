import json
from contextlib import closing
from datetime import UTC, datetime

import pytest

from daypack.projections.events.commands import Erase, Lift, record_of
from daypack.projections.events.envelope import user_key
from daypack.projections.fold.fold import Fold
from daypack.projections.storage import row_store
from daypack.projections.storage.sqlite import connect
from daypack.specs import study
from daypack.streams import registry
from daypack.streams.embedded import operations as embedded_operations
from daypack.streams.kafka.topics import log_writer as kafka_log
from daypack.streams.purge_local import purge_local_files
from tests.support.broker import Broker
from tests.support.deployment import Deployment
from tests.support.events import event
from tests.support.inbox import Inbox, last_values
from tests.support.requirements import BACK_ENDS
from tests.support.waiting import wait_until

MARK = "zq7xerasedmark"
ADA = f"ada-{MARK}"
EMPTY = {"current_state": {"open_gap_count": 0}, "progress": [], "curriculum": [], "open_gaps": [], "citations": []}
OTHERS = [f"other-{number}" for number in range(40)]

OTHER_SPEC = """
from typing import Annotated
from daypack import Clip, Collection, Id, Item, Spec

class Gap(Item):
    gap_id: Id
    recall_prompt: Annotated[str, Clip(900)]

gaps = Collection("gaps", Gap, key="gap_id", put_on="gap.opened", show=1200)
spec = Spec("other", budget=10**7, sections=[gaps])
"""

# A broker that looks for work every moment, where by default it would every few minutes.
EAGER = {
    "log.cleaner.backoff.ms": 100,
    "log.retention.check.interval.ms": 200,
    "log.initial.task.delay.ms": 0,
    "log.segment.delete.delay.ms": 0,
}


def gap(user, number, text, **more):
    made = event(user, "gap.opened", number, gap_id=f"{text}-{number}", topic=text, recall_prompt=f"{text} " * 40)
    return made | {"id": f"{text}-{number}"} | more


def history():
    """Ada's events lie between other users', so that they share pages and segments."""
    return [
        made for number in range(1100) for made in (gap(ADA, number, MARK), gap(OTHERS[number % 40], number, "kept"))
    ]


def files_with_mark(*folders):
    found = []
    for path in (path for folder in folders for path in folder.rglob("*")):
        try:
            if path.is_file() and MARK.encode() in path.read_bytes():
                found.append(path)
        except FileNotFoundError:
            found.append(path)  # It was being replaced. Look again.
    return found


def succeed(deployment, *arguments, **changes):
    result = deployment.run(*arguments, "--json", **changes)
    assert result.returncode == 0, result.stderr.decode()
    return json.loads(result.stdout)


def sections(packet):
    return {name: value for name, value in json.loads(packet).items() if name != "truncated"}


@pytest.fixture(params=BACK_ENDS)
def eager(request, tmp_path):
    """A deployment with a broker of its own, and the folders that may hold data."""
    if request.param == "embedded":
        with Deployment(tmp_path / "daypack") as deployment:
            yield deployment, [deployment.settings["data"]]
        return
    request.getfixturevalue("java")
    with Broker(tmp_path / "kafka", EAGER) as broker, Deployment(tmp_path / "daypack", broker.address) as deployment:
        deployment.settings["erase_within_s"] = 4
        yield deployment, [deployment.settings["data"], broker.folder]


@pytest.mark.slow
def test_an_erased_user_is_in_no_file_and_stays_erased_through_a_replay(eager):
    deployment, folders = eager
    api = deployment.with_workers().builder().wait_until_ready()
    events = history()
    if deployment.kafka:
        inbox = Inbox(deployment)
        poison = [{"subject": ADA, "data": MARK}, gap(ADA, 5000, MARK, data={"gap_id": MARK})]
        inbox.position_after(inbox.send([*events[:600], *poison]))
    position = api.publish(events)
    before = {user: api.packet(user, after=position) for user in OTHERS}
    # A second generation, whose views take several records, is left with no workers.
    (other := deployment.folder / "other.py").write_text(OTHER_SPEC)
    succeed(deployment, "replay", spec=other)
    assert MARK.encode() in deployment.run("packet", ADA, spec=other).stdout
    assert all(files_with_mark(folder) for folder in folders)

    erased = succeed(deployment, "erase", ADA, "--yes")

    assert erased["records"] >= 1100
    assert (
        datetime.fromisoformat(erased["deadline"]) >= datetime.now(UTC).replace(microsecond=0) or not deployment.kafka
    )
    wait_until(lambda: sections(api.packet(ADA)) == EMPTY, "an empty packet")
    try:
        wait_until(lambda: not files_with_mark(*folders), "the mark to leave every file", timeout_s=90)
    except TimeoutError:
        pytest.fail(f"The mark is still in {files_with_mark(*folders)}")
    assert {user: api.packet(user) for user in OTHERS} == before
    assert sections(deployment.run("packet", ADA, spec=other, wait_s=1).stdout) == {"gaps": []}

    succeed(deployment, "replay")
    undated = [{name: value for name, value in made.items() if name != "time"} for made in events[:2]]
    reply = api.http.post("/v1/events", json=[events[2], *undated]).json()
    assert (reply["accepted"], reply["erased"]) == (1, 2)
    assert sections(api.packet(ADA, after=reply["position"])) == EMPTY
    assert {user: api.packet(user) for user in OTHERS} == before


def test_new_events_start_afresh_and_lifting_lets_the_history_back_in(running, api, user):
    old = [gap(user, number, "old") for number in range(3)]
    whole = api.packet(user, after=api.publish(old))
    succeed(running, "erase", user, "--yes")
    fresh = {"type": "gap.opened", "subject": user, "data": {"gap_id": "new", "topic": "new"}}
    with running.open() as pack:
        published = pack.publish([*old, fresh])
        assert (published.accepted, published.erased) == (1, 3)
        assert [found["gap_id"] for found in pack.packet(user, after=published.position).data["open_gaps"]] == ["new"]
        assert [json.loads(raw)["data"] for _, _, raw in pack.operations.records(user_key(user)) if raw[0] != 33] == [
            fresh["data"]
        ]

    succeed(running, "erase", user, "--yes")
    succeed(running, "erase", user, "--lift")
    with running.open() as pack:
        published = pack.publish(old)
        assert (published.erased, pack.packet(user, after=published.position).body) == (0, whole)


async def append_unfiltered(namespace, entries):
    async with namespace.broker.producer() as producer:
        return await kafka_log.append(producer, namespace.topics, entries, {})


def test_a_late_event_that_reaches_the_log_is_dropped_by_the_fold_and_tombstoned(running_cluster, user):
    old = gap(user, 1, "old")
    with running_cluster.open() as pack:
        pack.publish(old)
        pack.operations.erase(user_key(user))
        # As a publisher would that has not heard of the erasure yet.
        late = [old | {"time": datetime.now(UTC).isoformat()}, gap(user, 2, "backdated")]
        entries = [(user_key(user), json.dumps(made | {"source": "daypack"}).encode()) for made in late]
        [(partition, end)] = pack.backend.submit(append_unfiltered(pack.backend.connection, entries)).result().items()
        assert sections(pack.packet(user, after=f"{pack.backend.log_id}.{partition}-{end}").body) == EMPTY
    values = [value for key, value in last_values(running_cluster, "log", partition).items() if user_key(user) in key]
    assert values.count(None) == 3
    assert not any(b"gap.opened" in value for value in values if value)


def test_erasing_asks_first_and_refuses_a_folder_with_no_log(embedded):
    assert b"Add --yes" in embedded.run("erase", "ada", stdin=b"").stderr
    result = embedded.run("erase", "ada", "--yes")
    assert result.returncode == 1
    assert b"There is no log in" in result.stderr


def test_rows_that_are_purged_ahead_of_their_worker_still_clear_dead_letters_and_drop_retries(tmp_path):
    key, old = user_key(ADA), json.dumps(gap(ADA, 1, MARK, source="app")).encode()
    with (
        closing(connect(tmp_path / "stores" / "0.sqlite", row_store.SCHEMA)) as rows,
        closing(connect(tmp_path / "registry.sqlite", registry.SCHEMA)) as notices,
    ):
        fold = Fold(study.spec, row_store.RowStore(rows), "log/0")
        list(fold.fold([(1, key, old), (2, key, MARK.encode())], 3))
        registry.Registry(notices).note(registry.Erasure(key, 0, 3, 1))
        purge_local_files(tmp_path / "stores", registry.Registry(notices))
        assert not files_with_mark(tmp_path)
        outputs = list(fold.fold([(3, key, record_of(Erase(1))), (4, key, old)], 5))
    assert [letter for output in outputs for letter in output.resolved] == [(key, "log/0/2")]
    assert [offset for output in outputs for offset in output.late] == [4]


def test_erasing_again_finishes_an_interrupted_erasure(embedded, pack, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    pack.publish(gap(ADA, 1, MARK))
    assert MARK in pack.packet(ADA).text
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(embedded_operations, "purge_local_files", interrupt)
        pack.erase(ADA)
    assert pack.operations.status().unfinished_erasures == 1
    pack.erase(ADA)
    assert pack.operations.status().unfinished_erasures == 0


@pytest.mark.slow
def test_a_worker_takes_up_an_erasure_of_which_only_the_command_was_written(cluster):
    with cluster.with_workers().open() as pack:
        pack.publish(gap(ADA, 1, MARK))
        command = record_of(Erase(int(datetime.now(UTC).timestamp() * 1e6)))
        position = pack.backend.append([(user_key(ADA), command)]).result().position
        assert MARK not in pack.packet(ADA, after=position).text
        assert pack.operations.status().unfinished_erasures == 1


def test_an_erasure_that_is_announced_again_does_not_undo_its_lifting(tmp_path):
    notices = registry.Registry(connect(tmp_path / "registry.sqlite", registry.SCHEMA))
    erasure = registry.Erasure(user_key(ADA), 0, 5, 1000)
    for notice, time_us in [(erasure, 1000), (registry.Relayed(erasure.user, Lift()), None), (erasure, None)]:
        notices.note(notice)
        assert notices.erased.time_us(erasure.user) == time_us


def test_erasing_does_not_wait_for_one_who_is_listing_dead_letters(embedded, pack):
    pack.backend.append([(user_key("bob"), b"not an event")] * 100).result()
    with closing(pack.operations.dead_letters()) as letters:
        next(letters)
        erasing = embedded.start("erase", "ada", "--yes")
        assert erasing.wait(20) == 0
        assert len(list(letters)) == 99


def test_erasing_refuses_a_namespace_with_no_log(cluster):
    result = cluster.run("erase", "ada", "--yes")
    assert (result.returncode, b"There is no log in" in result.stderr) == (1, True)
