import os
import secrets
import signal

import pytest

from tests.support import vocabularies as tiktoken_files
from tests.support.broker import missing_tools, shared_broker
from tests.support.deployment import ENVIRONMENT, Deployment
from tests.support.fitness import ZONE
from tests.support.requirements import BACK_ENDS, unavailable


def pytest_configure():
    # A run in the background ignores SIGINT, and so would the processes that tests send it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ["TIKTOKEN_CACHE_DIR"] = ENVIRONMENT["TIKTOKEN_CACHE_DIR"] = str(tiktoken_files.FOLDER)


def pytest_itemcollected(item):
    """Marks each test by the fixtures that it uses. The tests of one `xdist_group` run in the same process."""
    if "java" in item.fixturenames:
        item.add_marker("kafka")
    if "browser" in item.fixturenames:
        item.add_marker("browser")
    if item.get_closest_marker("kafka") and {"running", "running_cluster"} & {*item.fixturenames}:
        item.add_marker(pytest.mark.xdist_group("running_cluster"))
    elif shared := {"browser", "secured", "athlete", "packets"} & {*item.fixturenames}:  # Each is slow to set up.
        item.add_marker(pytest.mark.xdist_group(min(shared)))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Puts the long work first, so that all processes end at about the same time."""

    def rank(item):
        markers = {marker.name for marker in item.iter_markers()}
        return "slow" not in markers, "xdist_group" not in markers, "kafka" not in markers

    items.sort(key=rank)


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
def broker(java, tmp_path_factory, worker_id):
    """One broker for the whole run. A test that stops or configures a broker starts its own."""
    own = tmp_path_factory.getbasetemp()
    with shared_broker(own if worker_id == "master" else own.parent) as shared:
        yield shared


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
