"""What tells a redelivery from another event that has the same id."""

import io
import json

import pytest

from daypack import Daypack
from daypack.importing.importer import converter
from daypack.projections.events.envelope import decode_envelope, digest_of, identity_of, same_content
from daypack.projections.ingest.validate import complete
from daypack.spec_loader import load_spec
from tests.support.data import shared
from tests.support.tickets import SUPPORT, change, postgres

NOON, LATER = "2026-01-01T12:00:00Z", "2026-01-01T12:00:00.000001Z"


def sent(data="{}", **attributes):
    envelope = json.dumps({"id": "e", "type": "t", "subject": "ada"} | attributes)
    return f'{envelope[:-1]}, "data": {data}}}'.encode()


def logged(raw):
    return complete(raw)[1]


def agree(first, second):
    one, other = decode_envelope(first), decode_envelope(second)
    assert identity_of(one) == identity_of(other)
    return same_content(digest_of(one), digest_of(other))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (sent('{"a": 1, "b": {"c": [100], "d": "é"}}'), sent('{"b":{"d":"\\u00e9","c":[1e2]},"a":1.0}')),
        (sent("{}"), sent("null")),
        (sent(time=NOON), sent(time="2026-01-01T13:00:00+01:00")),
        (sent(time=NOON), sent()),
        (sent(), sent(traceparent="another", daypackrevision="7")),
    ],
    ids=["spelling", "no data", "another zone", "a time in one only", "extensions"],
)
def test_the_same_content_is_known_however_it_is_written_and_after_an_export(first, second):
    assert agree(logged(first), logged(second))
    assert agree(logged(logged(second)), logged(first))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (sent('{"a": 1}'), sent('{"a": 1.5}')),
        (sent('{"a": 1}'), sent('{"a": true}')),
        (sent('{"a": 1}'), sent('{"a": "1"}')),
        (sent('{"a": null}'), sent("{}")),
        (sent("[1, 2]"), sent("[2, 1]")),
        (sent(str(2**64)), sent(str(2**64 + 1))),
        (sent(), sent(type="other")),
        (sent(time=NOON), sent(time=LATER)),
        (sent("null", data_base64="/w=="), sent("null", data_base64="/g==")),
    ],
)
def test_another_type_data_or_time_is_other_content(first, second):
    assert not agree(logged(first), logged(second))


def test_the_time_of_an_event_of_the_first_release_is_not_content_since_it_may_have_been_filled_in():
    old = sent(time=NOON, source="daypack")
    for kept in (old, logged(sent(time=NOON, daypackfirstrelease=True))):
        assert agree(kept, logged(sent(time=LATER)))
        assert not agree(kept, logged(sent("[]", time=NOON)))


CALL = {"messageId": "m", "userId": "7", "event": "Paid"}


@pytest.mark.parametrize(
    ("source", "first", "second"),
    [
        ("segment", CALL | {"receivedAt": NOON}, CALL | {"receivedAt": LATER}),
        ("segment", CALL | {"timestamp": NOON, "sentAt": NOON}, CALL | {"timestamp": LATER, "sentAt": LATER}),
        ("debezium", change("r", {"lsn": 5, "ts_ms": 1000}), change("r", {"lsn": 5, "ts_ms": 2000})),
        ("debezium", postgres("u", 110, 130), postgres("u", 140, 130)),
    ],
    ids=["received again", "sent again", "a second snapshot", "another last commit"],
)
def test_a_redelivery_through_a_source_has_the_same_content(source, first, second):
    convert = converter(load_spec(SUPPORT), source)
    [one], [other] = (convert(json.dumps(record).encode()) for record in (first, second))
    assert agree(logged(one), logged(other))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "source", "name"),
    [
        ("study", "forget-se", "forget-se/forget_se.csv"),
        ("coach", "fitbit", "fitbit/sleepDay_merged.csv"),
        ("coach", "fitbit", "fitbit/weightLogInfo_merged.csv"),
        ("coach", "strong", "strong/strong.csv"),
        ("coach", "cronometer", "cronometer/servings.csv"),
        (SUPPORT, "debezium", "debezium/mysql-no-schema.jsonl"),
        (SUPPORT, "segment", "segment/test-enqueue-track.json"),
    ],
    ids=lambda value: str(value).rpartition("/")[2],
)
def test_importing_a_real_file_twice_and_then_its_export_makes_no_dead_letter(tmp_path, spec, source, name):
    with Daypack(spec, data=tmp_path, wait_s=60) as pack:
        for _ in range(2):
            pack.publish_file(shared(name), source=source, user="ada", timezone="UTC")
        pack.export(file := io.BytesIO())
        pack.publish_file(io.BytesIO(file.getvalue()))
        assert list(pack.dead()) == []
