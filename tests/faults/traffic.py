"""Publishers that retry until they are acknowledged, and readers that check all that they see."""

import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import count
from random import Random

import httpx
import orjson

from daypack.builder.packets.receipts import receipt_in
from tests.support.events import START
from tests.support.inbox import Inbox

_RETRY_S = 0.05
_READ_EVERY_S = 0.01


class Violation(AssertionError):
    """A guarantee was broken."""


def balance_in(body):
    """Returns a packet's count of transfers and their total, on which its sections must agree."""
    packet = orjson.loads(body)
    [balance] = packet["debits"] or [{"transfers": 0, "total": 0}]
    listed = next((cut["total"] for cut in packet["truncated"] if cut["field"] == "recent"), len(packet["recent"]))
    if packet["debits"] != packet["credits"] or listed != balance["transfers"]:
        raise Violation(f"A read shows half an event: {packet}")
    return balance["transfers"], balance["total"]


class Traffic:
    def __init__(self, fleet, seed, users):
        self.fleet = fleet
        self.seed = seed
        self.users = [f"user-{number}" for number in range(users)]
        self.transfers, self.totals = Counter(), Counter()
        """The publishers' own tally of what was acknowledged."""
        self.reads = defaultdict(set)
        """For each user, the receipts' offsets with the balances that came with them."""
        self.counts = Counter()
        self.furthest_offset = 0
        self.inbox_ends = {}
        self._latest = None
        self._numbers = count()
        self._lock = threading.Lock()
        self._http = httpx.Client(timeout=httpx.Timeout(30, connect=1), trust_env=False)
        self._threads = ThreadPoolExecutor(16)
        self._publishers, self._readers = [], []
        self._enough, self._closed = threading.Event(), threading.Event()

    def events_for(self, users, random):
        return [
            {
                "id": f"e{number}",
                "type": "transfer.made",
                "subject": user,
                "time": (START + timedelta(seconds=number + random.randrange(5000))).isoformat(),
                "data": {"book": "main", "amount": random.randrange(1, 1000)},
            }
            for user, number in zip(users, self._numbers, strict=False)
        ]

    def try_to_publish(self, events, random):
        """Returns the position, if the events are acknowledged."""
        if response := self._request(random.choice(self.fleet.builders), "/v1/events", content=orjson.dumps(events)):
            self._acknowledged(events, position := response.json()["position"])
            return position
        self.counts["retries"] += 1
        return None

    def _publish(self, events, random):
        while not self.try_to_publish(events, random) and not self._closed.wait(_RETRY_S):
            pass

    def _acknowledged(self, events, position=None):
        with self._lock:
            for event in events:
                self.transfers[event["subject"]] += 1
                self.totals[event["subject"]] += event["data"]["amount"]
            self.counts["events"] += len(events)
            if position:
                user = events[0]["subject"]
                self._latest = user, position, sum(event["subject"] == user for event in events)

    def _request(self, builder, path, **options):
        """Returns None if the builder is away, or says that it cannot answer now."""
        method = "POST" if "content" in options else "GET"
        try:
            response = self._http.request(method, f"http://127.0.0.1:{builder.port}{path}", **options)
        except httpx.TransportError:
            return None
        if response.status_code == 503 and "retry-after" in response.headers:
            return None
        if not response.is_success:
            raise Violation(f"{builder.process.log_path} answered {response.status_code}: {response.text}")
        return response

    def get(self, builder, user, after=None):
        return self._request(builder, f"/v1/users/{user}/packet", params={"after": after} if after else {})

    def start_publishing(self, events, seconds):
        """Past that many events it slows down, so that a slow machine is not buried."""
        ways = [self._publish, self._publish, self._send_to_inbox() if self.fleet.kafka else self._publish]
        for number, way in enumerate(ways):
            random = Random(f"{self.seed} publisher {number}")
            self._publishers.append(
                self._threads.submit(self._keep_publishing, way, events, seconds * len(ways), random)
            )

    def _send_to_inbox(self):
        inbox = Inbox(self.fleet, log_level=0, **{"reconnect.backoff.max.ms": 500})

        def send(events, _):
            self.inbox_ends |= inbox.send(events)
            self._acknowledged(events)

        return send

    def _keep_publishing(self, publish, target, seconds, random):
        due = time.monotonic()
        while not self._enough.wait(max(due - time.monotonic(), 0)):
            events_per_s = target / seconds / (1 if self.counts["events"] < target else 10)
            size = random.randint(1, max(int(events_per_s / 4), 1))
            events = self.events_for(random.choices(self.users, k=size), random)
            publish(events, random)
            due += size / events_per_s

    def start_reading(self):
        for number, builder in enumerate(self.fleet.builders):
            random = Random(f"{self.seed} reader {number}")
            self._readers.append(self._threads.submit(self._keep_reading, builder, random))

    def _keep_reading(self, builder, random):
        seen = Counter()
        while not self._closed.wait(_READ_EVERY_S):
            waits = self._latest and random.random() < 0.02
            user, after, least = self._latest if waits else (random.choice(self.users), None, 0)
            if not (response := self.get(builder, user, after)):
                continue
            transfers, total = balance_in(response.content)
            offset = receipt_in(response.headers["daypack-receipt"]).offset
            if transfers < seen[user]:
                raise Violation(f"A builder went back in time: {user} had {seen[user]} events, then {transfers}.")
            if transfers < least:
                raise Violation(f"A read of {user} after {after} lacks events of that position.")
            seen[user] = transfers
            with self._lock:
                self.reads[user].add((offset, transfers, total))
                self.furthest_offset = max(self.furthest_offset, offset)
                self.counts["reads"] += 1

    def check(self):
        """Raises what any publisher or reader has."""
        for thread in self._publishers + self._readers:
            if thread.done():
                thread.result()

    def stop_publishing(self):
        """Those that are still retrying go on until they are acknowledged."""
        self._enough.set()

    @property
    def is_publishing(self):
        return not all(thread.done() for thread in self._publishers)

    def close(self):
        self._enough.set()
        self._closed.set()
        self._threads.shutdown()
        self._http.close()
