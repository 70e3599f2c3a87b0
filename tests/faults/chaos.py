"""The faults. None waits for recovery: each sets a time for its own end, so they overlap."""

import sched
import signal
import time
from collections import Counter
from functools import partial
from random import Random

from tests.faults import disks, launcher
from tests.faults.fleet import SESSION_TIMEOUT_S
from tests.support.broker import leaders_of
from tests.support.waiting import is_listening

_DAMAGE = {"deleted": disks.delete, "garbage header": disks.spoil_headers, "flipped bytes": disks.flip_bytes}


class Chaos:
    def __init__(self, fleet, brokers):
        self.fleet = fleet
        self.brokers = brokers
        self.struck = Counter()
        """A trap counts once it has sprung, and any other fault if it found something to strike."""
        self._timers = sched.scheduler()
        self._armed = {}
        self._frozen = set()
        self.faults = self._kafka_faults() if brokers else self._embedded_faults()

    def _kafka_faults(self):
        workers, builders = self.fleet.workers, self.fleet.builders
        steps = [
            *launcher.TAKE_OVER_STEPS,
            launcher.CATCHING_UP,
            *launcher.COMMIT_STEPS,
            *launcher.OTHER_WORKER_STEPS,
            *launcher.BUILDER_STEPS,
        ]
        return {
            "broker: kill -9" if len(self.brokers) == 1 else "leader: kill -9": self._kill_broker,
            "worker: SIGSTOP past its time-out": partial(self._pause, workers),
            "worker: leaves, and joins later": partial(self._leave, workers),
            f"worker: {launcher.FREEZE}": partial(self._arm, launcher.FREEZE),
            **self._faults_of("worker", workers),
            **self._faults_of("builder", builders),
            **{f"crash {step}": partial(self._arm, step) for step in steps},
        }

    def _embedded_faults(self):
        return {
            "process: SIGSTOP": partial(self._pause, self.fleet.builders),
            "process: leaves, and joins later": partial(self._leave, self.fleet.builders),
            **self._faults_of("process", self.fleet.builders),
            **{f"crash {step}": partial(self._arm, step) for step in launcher.EMBEDDED_STEPS},
        }

    def _faults_of(self, role, nodes):
        return {
            f"{role}: kill -9": partial(self._kill, nodes),
            f"{role}: full disk": partial(self._fill_disk, nodes),
            f"{role}: stale store": partial(self._set_back, nodes),
            **{f"{role}: store {name}": partial(self._damage, nodes, how) for name, how in _DAMAGE.items()},
        }

    def schedule(self, seed):
        """Yields every kind of fault before any comes again. Each has random numbers of its own."""
        random, (first, *others) = Random(seed), self.faults
        while True:
            deck = random.sample(others, len(others))
            for at in range(2, len(deck), 8 if len(self.brokers) > 1 else 20):
                deck.insert(at, first)
            for name in deck:
                yield name, random.random()

    def strike(self, name, seed):
        self.faults[name](name, Random(seed))

    def tick(self):
        self._timers.run(blocking=False)
        for step in [step for step in self._armed if not self.fleet.is_armed(step)]:
            self.struck[self._armed.pop(step)] += 1
        for node in self.fleet.workers:
            if node.process not in self._frozen and node.is_frozen:
                self._thaw_later(node.process, SESSION_TIMEOUT_S + 3)
        self.fleet.supervise()

    def end(self):
        """Returns once every fault is over."""
        for step in list(self._armed):
            if launcher.is_sprung(self.fleet.traps / step):
                del self._armed[step]
        while True:
            time.sleep(0.1)
            self.tick()
            if self._timers.empty():
                break
        for broker in self.brokers:
            broker.wait_until_up()

    def _later(self, seconds, action, *arguments):
        self._timers.enter(seconds, 0, action, arguments)

    def _pick(self, name, nodes, random):
        node = random.choice([node for node in nodes if node.is_alive and node.wanted] or [None])
        self.struck[name] += bool(node)
        return node

    def _arm(self, step, name, _):
        self.fleet.arm(step)
        self._armed[step] = name

    def _kill(self, nodes, name, random):
        if node := self._pick(name, nodes, random):
            node.kill()

    def _pause(self, nodes, name, random):
        if node := self._pick(name, nodes, random):
            node.process.send_signal(signal.SIGSTOP)
            self._thaw_later(node.process, SESSION_TIMEOUT_S + random.uniform(0.5, 3))

    def _thaw_later(self, process, seconds):
        def thaw():
            process.send_signal(signal.SIGCONT)
            self._frozen.discard(process)

        self._frozen.add(process)
        self._later(seconds, thaw)

    def _leave(self, nodes, name, random):
        if node := self._pick(name, nodes, random):
            node.wanted = False
            node.leave()
            self._later(SESSION_TIMEOUT_S + random.uniform(1, 4), setattr, node, "wanted", True)

    def _fill_disk(self, nodes, name, random):
        """An embedded process that cannot open its log refuses to start, so it is left until it listens."""
        if node := self._pick(name, [node for node in nodes if self.brokers or is_listening(node.port)], random):
            disks.fill(node.process)
            self._later(random.uniform(1, 4), disks.make_room, node.process)

    def _stop_all_on(self, disk):
        for node in self.fleet.nodes:
            if node.data == disk:
                node.kill()

    def _damage(self, nodes, how, name, random):
        """Half of the time, the stores are in use."""
        if node := self._pick(name, [node for node in nodes if disks.stores_in(node.data)], random):
            if random.random() < 0.5:
                self._stop_all_on(node.data)
                disks.settle(node.data)
            how(node.data, random)

    def _set_back(self, nodes, name, random):
        def restore():
            self._stop_all_on(node.data)
            disks.restore(copy, node.data)

        if node := self._pick(name, [node for node in nodes if disks.stores_in(node.data)], random):
            copy = self.fleet.folder / f"copy-{random.getrandbits(32)}"
            self._stop_all_on(node.data)
            disks.save(node.data, copy)
            self._later(random.uniform(4, 8), restore)

    def _kill_broker(self, name, random):
        """One is down at a time: with more, three brokers promise nothing."""
        if not all(broker.is_up for broker in self.brokers):
            return
        broker = self.brokers[0]
        if len(self.brokers) > 1:
            leader = random.choice(leaders_of(self.fleet.kafka, f"{self.fleet.namespace}.log"))
            broker = self.brokers[leader - 1]
        broker.kill()
        self.struck[name] += 1
        self._later(random.uniform(0, 1) if len(self.brokers) == 1 else random.uniform(3, 6), broker.launch)
