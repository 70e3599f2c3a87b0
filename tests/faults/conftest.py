from random import Random

import pytest

from tests.faults.fleet import Fleet
from tests.faults.traffic import Traffic
from tests.faults.verdict import compare, judge, wait_for


class Scene:
    """Traffic that a test sends step by step, while readers check all that they see."""

    def __init__(self, fleet):
        self.fleet = fleet
        self.traffic = Traffic(fleet, seed=1, users=12)
        self._random = Random(1)

    def start(self, workers=1, builders=1):
        for command in ["worker"] * workers + ["serve"] * builders:
            self.fleet.add(command)
        self.traffic.start_reading()
        self.settle(self.publish())
        return self

    def publish(self, users=None):
        """Sends an event for each user, and returns the position."""
        events = self.traffic.events_for(users or self.traffic.users, self._random)
        return self.wait_for(lambda: self.traffic.try_to_publish(events, self._random), "an acknowledgement")

    def wait_for(self, condition, what):
        return wait_for(self.fleet, self.traffic, condition, what)

    def settle(self, position):
        for builder in self.fleet.builders:
            self.wait_for(lambda: self.traffic.get(builder, "nobody", position), "the views")  # noqa: B023

    def compare(self):
        compare(self.fleet, self.traffic)

    def judge(self):
        judge(self.fleet, self.traffic)


@pytest.fixture
def stage(tmp_path):
    """Makes the test's scene."""
    scenes = []

    def make(kafka, **options):
        scenes.append(Scene(Fleet(tmp_path, kafka, **options)))
        return scenes[-1]

    yield make
    for scene in scenes:
        scene.fleet.__exit__()
        scene.traffic.close()
