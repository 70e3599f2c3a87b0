import os
import secrets
import signal

import pytest

from tests.support import vocabularies as tiktoken_files
from tests.support.broker import Broker, missing_tools
from tests.support.deployment import ENVIRONMENT, Deployment
from tests.support.fitness import ZONE
from tests.support.requirements import BACK_ENDS, unavailable


def pytest_configure():
    # A run in the background ignores SIGINT, and so would the processes that tests send it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ["TIKTOKEN_CACHE_DIR"] = ENVIRONMENT["TIKTOKEN_CACHE_DIR"] = str(tiktoken_files.FOLDER)


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects by marker.
def pytest_collection_modifyitems(items):
    """Gives each test the markers `kafka` and `browser` by the fixtures that it uses."""
    for item in items:
        if "java" in item.fixturenames:
            item.add_marker("kafka")
        if "browser" in item.fixturenames:
            item.add_marker("browser")


@pytest.fixture(scope="session")
def vocabularies():
    """Whatever counts in `o200k_base` or `cl100k_base` uses this, in this process or in another."""
    try:
        tiktoken_files.fetch()
    except OSError as error:
        unavailable(f"tiktoken's vocabularies cannot be fetched: {error}")


@pytest.fixture(scope="session")
def gpt2():
    from tokenizers import Tokenizer

    try:
        return Tokenizer.from_pretrained("openai-community/gpt2")
    except Exception as error:
        unavailable(f"the tokenizer openai-community/gpt2 cannot be downloaded: {error}")


@pytest.fixture(scope="session")
def java():
    if missing := missing_tools():
        unavailable(f"the Kafka tests need Java and Maven, and this machine lacks {' and '.join(missing)}")


@pytest.fixture(scope="session")
def broker(java, tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka")) as started:
        yield started


@pytest.fixture(scope="session", params=BACK_ENDS)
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
        made.wait_until_shared_by(2)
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


@pytest.fixture
def coach(embedded):
    with embedded.open(spec="coach") as pack:
        pack.publish({"type": "profile.updated", "subject": "ada", "data": {"timezone": ZONE}})
        yield pack
