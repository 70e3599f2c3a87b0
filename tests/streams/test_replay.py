import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from daypack.specs import study
from tests.support.events import event
from tests.support.waiting import wait_until

USERS = [f"user-{number}" for number in range(12)]


def succeed(deployment, *arguments, **changes):
    result = deployment.run(*arguments, "--json", **changes)
    assert result.returncode == 0, result.stderr.decode()
    return json.loads(result.stdout)


def generations(deployment, **changes):
    return {found.pop("name"): found for found in succeed(deployment, "status", **changes)["generations"]}


def changed_study(deployment):
    """It shows fewer gaps and topics, and handles one more type of event."""
    text = Path(study.__file__).read_text()
    for old, new in [("show=6", "show=3"), ('"mean_score", show=20', '"mean_score", show=2')]:
        assert old in text
        text = text.replace(old, new)
    path = deployment.folder / "changed.py"
    path.write_text(text.replace('patch_on="state.updated"', 'patch_on=["state.updated", "goal.set"]'))
    return path


def round_of(number):
    for user in USERS:
        yield event(user, "gap.opened", number, gap_id=f"g{number}", topic="t")
        yield event(user, "answer.recorded", number, topic=f"t{number % 5}", question_id="q", score=1)


class Traffic:
    """Publishes and reads without pause, through whichever builder is `api` at the time."""

    def __init__(self, api):
        self.api = api
        self.position = api.publish([made for number in range(200) for made in round_of(number)])
        self.seen = []
        self._stop = threading.Event()
        self._threads = ThreadPoolExecutor(2)

    def _publish(self):
        for number in count(200):
            if self._stop.wait(0.02):
                return
            self.position = self.api.publish(list(round_of(number)))

    def _read(self):
        while not self._stop.wait(0.01):
            packet = json.loads(self.api.packet(USERS[0], after=self.position))
            self.seen.append(
                (len(packet["open_gaps"]), len(packet["progress"]), packet["current_state"]["open_gap_count"])
            )

    def go_on(self):
        reads = len(self.seen)
        wait_until(lambda: len(self.seen) > reads + 10 or any(job.done() for job in self._jobs), "more reads")

    def __enter__(self):
        self._jobs = [self._threads.submit(self._publish), self._threads.submit(self._read)]
        self.go_on()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for job in self._jobs:
            job.result()  # No request failed.
        totals = [total for _, _, total in self.seen]
        assert totals == sorted(totals)


@pytest.mark.slow
def test_a_changed_cap_is_replayed_and_switched_to_under_traffic(deployment):
    old = deployment.with_workers().builder().wait_until_ready()
    old.publish([event(USERS[0], "goal.set", 1, goal="only the new spec handles this")])
    changed = changed_study(deployment)
    with Traffic(old) as traffic:
        generation = succeed(deployment, "replay", spec=changed)["generation"]
        if deployment.kafka:
            deployment.worker(spec=changed)
        traffic.api = new = deployment.builder(spec=changed).wait_until_ready()
        traffic.go_on()
        traffic.api = old  # Going back is using the old version.
        traffic.go_on()
    assert {(gaps, topics) for gaps, topics, _ in traffic.seen} == {(6, 5), (3, 2)}
    assert b"only the new spec" in new.packet(USERS[0])
    assert b"only the new spec" not in old.packet(USERS[0])
    assert generations(deployment, spec=changed)[generation]["current"]


@pytest.mark.slow
def test_a_replay_of_the_same_spec_gives_the_same_bytes_and_running_processes_move_over(deployment):
    api = deployment.with_workers().builder().wait_until_ready()
    [first] = generations(deployment)
    wait_until(lambda: b'"in_use": true' in deployment.run("status", "--json").stdout, "a process to join its group")
    refused = deployment.run("retire", first)
    assert (refused.returncode, b"is in use" in refused.stderr) == (1, True)

    with Traffic(api) as traffic:
        second = succeed(deployment, "replay")["generation"]
        traffic.go_on()
    before = {user: api.packet(user, after=traffic.position) for user in USERS}
    third = succeed(deployment, "replay")["generation"]

    def only_the_third_is_in_use():
        api.packet(USERS[0])
        return {name for name, found in generations(deployment).items() if found["in_use"]} == {third}

    assert len({first, second, third}) == 3
    wait_until(only_the_third_is_in_use, "the processes to move over")
    for name in (first, second):
        assert succeed(deployment, "retire", name) == {"retired": name}
    assert generations(deployment) == {third: {"lag": 0, "in_use": True, "current": True}}
    assert {user: api.packet(user) for user in USERS} == before
    assert b"g9999" in api.packet("ada", after=api.publish([event("ada", "gap.opened", 1, gap_id="g9999", topic="t")]))


@pytest.mark.slow
def test_a_retired_generation_is_rebuilt_when_its_spec_is_used_again(deployment):
    with deployment.open() as pack:
        pack.publish(round_of(1))
    succeed(deployment, "replay")
    before = deployment.run("packet", USERS[0]).stdout
    wait_until(lambda: not any(found["in_use"] for found in generations(deployment).values()), "none to be in use")
    for generation in generations(deployment):
        succeed(deployment, "retire", generation)
    assert generations(deployment) == {}
    assert b"There is no generation" in deployment.run("retire", generation).stderr
    succeed(deployment, "replay")
    assert deployment.run("packet", USERS[0]).stdout == before != b""
    assert b"records" in deployment.run("status").stdout


@pytest.mark.slow
@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_replay_can_be_run_again(deployment, interrupt):
    with deployment.open() as pack:
        pack.publish(made for number in range(800) for made in round_of(number))
    replaying = deployment.start("replay", spec=(changed := changed_study(deployment)))
    before = set(deployment.settings["data"].rglob("*.sqlite"))
    wait_until(lambda: set(deployment.settings["data"].rglob("*.sqlite")) - before, "the replay to begin")
    replaying.send_signal(interrupt)
    assert replaying.wait(60) != 0
    assert "Traceback" not in replaying.log
    succeed(deployment, "replay", spec=changed)
    assert json.loads(deployment.run("packet", USERS[0], spec=changed).stdout)["current_state"]["open_gap_count"] == 800


@pytest.mark.slow
def test_two_replays_that_start_at_once_both_end_on_the_same_generation(cluster):
    with cluster.with_workers().open() as pack, cluster.open() as other, ThreadPoolExecutor() as threads:
        pack.packet(USERS[0], after=pack.publish(list(round_of(0))).position)
        before = pack.operations.replay()
        replays = [threads.submit(each.operations.replay) for each in (pack, other)]
        first, second = (replay.result(60) for replay in replays)
    assert first == second != before
