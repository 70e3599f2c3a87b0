"""Files as people, Windows and spreadsheets save them."""

import codecs
import gc
import io
import json
import tracemalloc

import pytest

from daypack import BadEvents, BadRequest, Daypack, Item, Spec, source
from daypack.importing.importer import from_file
from daypack.specs.study import open_gaps
from tests.support.events import answer, gaps, json_lines

BOM = codecs.BOM_UTF8
HEADER, FIRST, SECOND = b"user_id,qid,sequence_id,log_id,correct\n", b"7,2,1,60,0.25\n", b"7,3,1,90,1\n"
CSV = HEADER + FIRST + SECOND
RECORDS = [
    {"user_id": 7, "qid": 2, "sequence_id": 1, "log_id": 60, "correct": 0.25},
    {"user_id": 7, "qid": 3, "sequence_id": 1, "log_id": 90, "correct": 1},
]
EVENTS = gaps("ada", 2, reason="Café\u2028語")
LINES = json_lines(EVENTS)

GOOD_TABLES = {
    "plain": CSV,
    "Windows": BOM + CSV.replace(b"\n", b"\r\n"),
    "old Mac": CSV.replace(b"\n", b"\r"),
    "decimal comma": CSV.replace(b",", b";").replace(b".", b","),
    "tabs": CSV.replace(b",", b"\t"),
    "spaces and quotes": HEADER + b'"7", "2", 1 , 60, "0.25"\n' + SECOND.strip(),
    "title": b"sep=,\nQuiz results, term 1\n\n" + CSV,
    "names as words": b"User ID,QID,Sequence ID,Log ID,Correct \n" + FIRST + SECOND,
    "other columns": b"correct,note,log_id,sequence_id,qid,user_id,\n0.25,x,60,1,2,7,\n1,,90,1,3,7,\n",
    "empty rows": HEADER + FIRST + b"\n  \n,,,,\n" + SECOND,
    "numbers spelled otherwise": HEADER + b"7.0,2.0,1,60,2.5E-1\n" + SECOND,
    "two exports joined": BOM + HEADER + FIRST + BOM + HEADER + SECOND,
    "JSON Lines": json_lines(RECORDS),
    "JSON array": BOM + json.dumps(RECORDS, indent=2).encode(),
}
BAD_TABLES = {
    "line 1: user_id: this column is missing": b"",
    "line 1: correct: this column is missing": CSV.replace(b"correct", b"score"),
    "line 1: qid: two columns have this name": b"QID," + CSV,
    "line 4: correct: is required": CSV + b"7,4,1,99\n",
    "line 4: correct: Input should be a finite number": CSV + b"7,4,1,99,NaN\n",
    "line 4: sequence_id: Input should be less than or equal to 10, got '11'": CSV + b"7,4,11,99,1\n",
    "line 4: has 6 cells, but the header has 5": CSV + b"7,4,1,99,0,5\n",
    "line 4: log_id: '1,000' could have a decimal comma or a thousands separator": CSV + b'7,4,1,"1,000",1\n',
    "line 2: correct: '1.000' could have a decimal point": (HEADER + b"7,4,1,9,1.000").replace(b",", b";"),
    "line 3: not valid CSV": b"Title\n" + HEADER + b'"' + FIRST + SECOND,
    "the file is not UTF-8 text": CSV.decode().encode("utf-16"),
}
GOOD_EVENT_FILES = {
    "lines": LINES,
    "Windows": BOM + LINES.replace(b"\n", b"\r\n"),
    "blank lines": b"\n" + LINES.replace(b"\n", b"\n  \n").strip(),
    "two files joined": BOM + json_lines(EVENTS[:1]) + BOM + json_lines(EVENTS[1:]),
    "objects in a row": LINES.replace(b"\n", b""),
    "indented objects": "".join(json.dumps(one, indent=2) for one in EVENTS).encode(),
    "an array a line": json_lines([EVENTS[:1], [], EVENTS[1:]]),
    "array": json.dumps(EVENTS).encode(),
    "indented array": BOM + b"\n" + json.dumps(EVENTS, indent="\t").encode(),
}
BAD_EVENT_FILES = {
    "line 1: not valid UTF-8 JSON": b'{"type": \n' + LINES,
    "line 3: not valid UTF-8 JSON": LINES + LINES[:30],
    "line 4: not valid UTF-8 JSON": b"[\n" + LINES.replace(b"\n", b",\n") + b"]",
    "line 1: not valid UTF-8 JSON (Expecting ',' or ']')": json.dumps(EVENTS).encode()[:-1],
    "line 2: not valid UTF-8 JSON (Expecting value)": b'{\n "type": ,\n "subject": "ada"\n}\n' + LINES,
    "line 3: not valid UTF-8 JSON (": LINES + b'{"type": "caf\xe9"}',
    "line 3: an event must be a JSON object": LINES + b"7\n",
    "event 3: data.score: is required": json.dumps([*EVENTS, answer("ada", score=None)]).encode(),
}


@pytest.mark.parametrize("variant", GOOD_TABLES)
def test_a_table_gives_the_same_packet_however_it_was_saved(pack, variant):
    assert pack.publish_file(io.BytesIO(GOOD_TABLES[variant]), source="forget-se").accepted == 4
    packet = pack.packet("7").data
    assert packet["progress"] == [{"topic": "Git", "answers": 2, "mean_score": 0.63}]
    assert packet["open_gaps"] == [{"gap_id": "2", "topic": "Git"}]


@pytest.mark.parametrize("message", BAD_TABLES)
def test_a_bad_table_is_refused_whole_with_its_line_and_cause(pack, message):
    with pytest.raises(BadEvents) as raised:
        pack.publish_file(io.BytesIO(BAD_TABLES[message]), source="forget-se")
    assert str(raised.value).startswith(message)
    assert pack.packet("7").data["progress"] == []


@pytest.mark.parametrize("variant", GOOD_EVENT_FILES)
def test_events_give_the_same_packet_however_they_were_saved(pack, variant):
    assert pack.publish_file(io.BytesIO(GOOD_EVENT_FILES[variant])).accepted == 2
    assert pack.packet("ada").data["open_gaps"] == [one["data"] for one in EVENTS[::-1]]


@pytest.mark.parametrize("message", BAD_EVENT_FILES)
def test_a_bad_file_of_events_is_refused_whole_with_its_line_and_cause(pack, message):
    with pytest.raises(BadEvents) as raised:
        pack.publish_file(io.BytesIO(BAD_EVENT_FILES[message]))
    [problem] = raised.value.problems
    assert str(problem).startswith(message)
    assert pack.packet("ada").data["open_gaps"] == []


def test_one_event_may_span_lines(pack):
    assert pack.publish_file(io.BytesIO(json.dumps(EVENTS[0], indent=2).encode())).accepted == 1


class Repeating(io.RawIOBase):
    """A start, and then one piece over and over. It counts what was read."""

    def __init__(self, start, piece, max_bytes):
        self.waiting, self.piece, self.max_bytes, self.given = start, piece, max_bytes, 0

    def read(self, size):
        if self.given < self.max_bytes and len(self.waiting) < size:
            self.waiting += self.piece * (size // len(self.piece) + 1)
        data, self.waiting = self.waiting[:size], self.waiting[size:]
        self.given += len(data)
        return data


@pytest.mark.parametrize(
    ("start", "piece", "source_name"),
    [(LINES + b'{"a": "', b"x", None), (b'\n\n[{"a": [', b"1,\n", None), (HEADER + FIRST, b"7,", "forget-se")],
)
def test_an_endless_record_is_refused_without_being_read(pack, start, piece, source_name):
    file = Repeating(start, piece, 100 << 20)
    with pytest.raises(BadEvents, match=r"^line 3: .*does not end within"):
        pack.publish_file(file, source=source_name)
    assert file.given < 8 << 20


@pytest.mark.parametrize(("start", "between"), [(b"", b"\n"), (b"[", b",\n")])
def test_a_large_file_is_split_in_bounded_memory_and_its_last_line_is_named(pack, start, between):
    record = json.dumps({"text": "語" * 3001}, ensure_ascii=False).encode()
    file = io.BytesIO(start + (record + between) * 5000 + b"{")
    tracemalloc.start()
    try:
        found = [where if raw != record else None for where, raw in from_file(pack.spec, file, None)]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found == [None] * 5000 + ["line 5001"]
    assert peak < len(file.getvalue()) / 2


def test_the_callers_file_is_left_open(pack):
    file = io.BytesIO(CSV)
    pack.publish_file(file, source="forget-se")
    gc.collect()
    assert not file.closed


class Topic(Item):
    name: str


@source("topics")
def topics(row: Topic):
    if row.name == "?":
        raise ValueError("unknown topic")
    yield {"id": row.name, "type": "gap.opened", "data": {"gap_id": row.name, "topic": row.name}}


def test_a_file_that_names_no_user_needs_one_given(tmp_path):
    with Daypack(Spec("gaps", budget=999, sections=[open_gaps], sources=[topics]), data=tmp_path) as pack:
        with pytest.raises(BadRequest, match="--user"):
            pack.publish_file(io.BytesIO(b"name\nDNS\n"), source="topics")
        with pytest.raises(BadEvents, match="line 3: the source 'topics' cannot read it: unknown topic"):
            pack.publish_file(io.BytesIO(b"name\nTLS\n?\n"), source="topics", user="ada")
        with pytest.raises(BadRequest, match="user: applies only with a source"):
            pack.publish_file(io.BytesIO(LINES), user="ada")
        pack.publish_file(io.BytesIO(b"name\nDNS\n"), source="topics", user="ada")
        assert pack.packet("ada").data["open_gaps"] == [{"gap_id": "DNS", "topic": "DNS"}]
