import os
import secrets

import pytest

from tests.support.broker import Broker, missing_tools
from tests.support.deployment import Deployment


@pytest.fixture(scope="session")
def java():
    if missing := missing_tools():
        reason = f"the Kafka tests need Java and Maven, and this machine lacks {' and '.join(missing)}"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


@pytest.fixture(scope="session")
def broker(java, tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka")) as started:
        yield started


@pytest.fixture(scope="session", params=["embedded", "kafka"])
def kafka(request):
    """The address of the broker, or None: whatever uses this runs against both back ends."""
    return request.getfixturevalue("broker").address if request.param == "kafka" else None


@pytest.fixture
def deployment(kafka, tmp_path):
    with Deployment(tmp_path, kafka) as made:
        yield made


@pytest.fixture
def cluster(broker, tmp_path):
    with Deployment(tmp_path, broker.address) as made:
        yield made


@pytest.fixture
def embedded(tmp_path):
    with Deployment(tmp_path / "embedded") as made:
        yield made


@pytest.fixture
def pack(embedded):
    with embedded.open() as opened:
        yield opened


@pytest.fixture(scope="session")
def running_cluster(broker, tmp_path_factory):
    """Two workers and a builder. Tests share them, so each must keep to users of its own."""
    with Deployment(tmp_path_factory.mktemp("cluster"), broker.address) as made:
        made.with_workers(2).serve()
        yield made


@pytest.fixture(scope="session")
def running_embedded(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("embedded")) as made:
        made.serve()
        yield made


@pytest.fixture(scope="session")
def running(kafka, request):
    return request.getfixturevalue("running_cluster" if kafka else "running_embedded")


@pytest.fixture
def api(running):
    return running.api


@pytest.fixture
def user():
    return f"user-{secrets.token_hex(4)}"
