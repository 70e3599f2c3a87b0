"""The private names of aiokafka and Faust are used in one module, which checks that they exist."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
from aiokafka.consumer.fetcher import Fetcher, PartitionRecords
from faust.transport.drivers import aiokafka as driver

from daypack.projections.errors import DaypackError
from daypack.streams.kafka.client import patches
from daypack.streams.kafka.client.broker import Broker
from daypack.streams.kafka.client.security import KafkaSecurity
from daypack.streams.kafka.worker.worker import Worker

PATCHES = Path(patches.__file__)
CHECKED = {name for owners in patches.PRIVATE_NAMES.values() for names in owners.values() for name in names.split()}


def foreign_private_names(source):
    """Finds private attributes of anything but `self`, and private methods of a library's subclasses."""
    tree, libraries, found = ast.parse(source), set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                if (getattr(node, "module", None) or alias.name).split(".")[0] in ("aiokafka", "faust", "mode"):
                    libraries.add(alias.asname or alias.name.split(".")[0])
                    found.add(alias.name)
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=owner, attr=name) if ast.unparse(owner) != "self":
                found.add(name)
            case ast.Call(func=ast.Name("getattr" | "setattr"), args=[_, ast.Constant(name), *_]):
                found.add(name)
            case ast.ClassDef(bases=bases) if libraries & {ast.unparse(base).split(".")[0] for base in bases}:
                found |= {inner.name for inner in node.body if hasattr(inner, "name")}
                found |= {inner.attr for inner in ast.walk(node) if isinstance(inner, ast.Attribute)}
    return {name for name in found if name in CHECKED or (name.startswith("_") and not name.endswith("__"))}


def test_no_other_module_uses_a_private_name():
    others = set(PATCHES.parents[1].rglob("*.py")) - {PATCHES}
    assert len(others) > 30
    assert {path.name: names for path in others if (names := foreign_private_names(path.read_text()))} == {}


def test_the_names_that_are_checked_are_those_that_are_used():
    assert foreign_private_names(PATCHES.read_text()) == CHECKED


@pytest.mark.parametrize("package", patches.PRIVATE_NAMES)
def test_the_installed_version_has_every_name(package):
    assert patches.require_private_names(package) is None


def test_one_error_names_all_that_aiokafka_lacks_before_any_connection(monkeypatch):
    monkeypatch.delattr(PartitionRecords, "_consumer_record")
    monkeypatch.setattr(Fetcher, "__init__", lambda self: None)
    with pytest.raises(DaypackError, match=r"aiokafka 0\.\S+, which lacks \S+\._records, \S+\._consumer_record\. Up"):
        Broker("unused", KafkaSecurity())


def test_a_worker_does_not_start_if_faust_lacks_a_name(monkeypatch):
    monkeypatch.delattr(driver.AIOKafkaConsumerThread, "_fetch_records")
    with pytest.raises(DaypackError, match=r"faust-streaming \S+, which lacks \S+\._fetch_records\. Upgrade"):
        Worker(None, None, {})


def test_importing_patches_nothing_and_only_a_worker_imports_faust():
    program = """
import sys
from aiokafka.producer import sender
before = sender.BACKOFF_OVERRIDE
import daypack.streams.kafka.backend, daypack.streams.kafka.operations
from daypack.streams.kafka.client import broker, security
broker.Broker("unused", security.KafkaSecurity())
print("faust" in sys.modules)
import daypack.streams.kafka.worker.worker
print("faust" in sys.modules, sender.BACKOFF_OVERRIDE == before)"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=60)
    assert printed.split() == ["False", "True", "True"]
