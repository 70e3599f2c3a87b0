"""Compressed data, `NaN` and `Infinity` are refused by name, on every way in."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib

import cramjam
import pytest

from daypack import BadEvents, BadRequest
from daypack.operations.erasure_file import take_erasures
from tests.support.events import answer, json_lines

CSV = b"user_id,qid,sequence_id,log_id,correct\n7,4,1,99,1\n"
BINARY_MODE = {"ce-type": "answer.recorded", "ce-subject": "ada", "content-type": "application/json"}
ROUTES = [
    ("/v1/events", {}),
    ("/v1/events", BINARY_MODE),
    ("/v1/sources/forget-se", {}),
    ("/v1/users/ada/packet", {}),
    ("/v1/explain", {}),
]


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("events", data)
    return file.getvalue()


COMPRESSORS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zip": zipped,
    "zlib": zlib.compress,
    "zstd": cramjam.zstd.compress,
    "lz4": cramjam.lz4.compress,
    "snappy": cramjam.snappy.compress,
}


@pytest.mark.parametrize("name", COMPRESSORS)
def test_a_compressed_file_gets_one_error_that_names_its_format(pack, name):
    events, table = (bytes(COMPRESSORS[name](data)) for data in (json_lines([answer("ada")] * 50), CSV))
    for read in (
        lambda: pack.publish_file(io.BytesIO(events)),
        lambda: pack.publish_file(io.BytesIO(table), source="forget-se"),
        lambda: pack.resend(io.BytesIO(events)),
    ):
        with pytest.raises(BadEvents, match=f"compressed with {name}") as raised:
            read()
        assert len(raised.value.problems) == 1
    with pytest.raises(BadRequest, match=f"compressed with {name}"):
        take_erasures(io.BytesIO(events), pack.operations)


@pytest.mark.parametrize(("path", "headers"), ROUTES)
def test_a_gzip_body_is_named_with_or_without_its_header(running_embedded, path, headers):
    http, body = running_embedded.api.http, gzip.compress(json_lines([answer("ada")]))
    undeclared = http.post(path, content=body, headers=headers)
    declared = http.post(path, content=body, headers=headers | {"content-encoding": "gzip"})
    assert (undeclared.status_code, declared.status_code, declared.headers["accept-encoding"]) == (422, 415, "identity")
    assert "compressed with gzip" in undeclared.text and "compressed with gzip" in declared.text


def test_a_content_encoding_that_names_no_compression_is_ignored(running_embedded, user):
    response = running_embedded.api.http.post("/v1/events", json=answer(user), headers={"content-encoding": "utf-8"})
    assert response.status_code == 202


@pytest.mark.parametrize("number", ["NaN", "Infinity", "-Infinity"])
@pytest.mark.parametrize(("path", "headers"), ROUTES)
def test_a_number_that_json_lacks_is_named_in_a_body(running_embedded, path, headers, number):
    response = running_embedded.api.http.post(path, content=f'{{"a": "NaN", "score": {number}}}', headers=headers)
    assert (response.status_code, f"JSON has no {number}." in response.text) == (422, True)


def test_nan_in_a_file_is_named_with_its_line_and_nan_in_a_text_is_not(pack):
    events = json_lines([answer("ada"), answer("ada", 1, float("nan"))]) + b'{"a": "\\": NaN", "b": "\xff"}'
    with pytest.raises(BadEvents) as raised:
        pack.publish_file(io.BytesIO(events))
    named = [(problem.where, "NaN" in problem.cause) for problem in raised.value.problems]
    assert named == [("line 2", True), ("line 3", False)]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [(b'{"citations": [{"score": NaN}]}', b"no NaN"), (gzip.compress(b"{}"), b"with gzip")],
    ids=["NaN", "gzip"],
)
def test_a_file_of_inputs_gets_the_same_errors(embedded, inputs, cause):
    assert cause in embedded.run("packet", "ada", "--inputs=-", stdin=inputs).stderr
