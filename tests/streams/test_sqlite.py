"""Where SQLite's own rules could lose events or hold up publishers."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import apsw
import pytest

from tests.support.deployment import ENVIRONMENT
from tests.support.events import gaps
from tests.support.waiting import wait_until

FORKING = """
import os, sys
from daypack import Daypack, DaypackError

data, use = sys.argv[1:]
pack, (parent_closed, tell) = Daypack("study", data=data), os.pipe()
if use == "closed first":
    pack.close()
if os.fork() == 0:
    os.close(tell)
    try:
        own = pack if use == "inherited" else Daypack("study", data=data)
        os.read(parent_closed, 1)
        own.publish({"type": "gap.opened", "subject": "ada", "data": {"gap_id": "g1", "topic": "Forks"}})
    except DaypackError as error:
        print(error, flush=True)
    os._exit(0)
pack.close()
os.write(tell, b".")
os.wait()
print(len(Daypack("study", data=data).packet("ada").data["open_gaps"]), "stored")
"""


@pytest.mark.parametrize(
    ("use", "result"),
    [("inherited", "after the fork"), ("opened again", "after the fork"), ("closed first", "1 stored")],
)
def test_a_forked_process_never_acknowledges_an_event_that_it_would_lose(tmp_path, use, result):
    command = [sys.executable, "-c", FORKING, tmp_path, use]
    assert result in subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=60).stdout


def test_a_log_that_was_restored_from_a_backup_gets_its_wal_back(embedded, pack, tmp_path):
    pack.publish(gaps("ada", 2))
    restored = tmp_path / "restored" / embedded.namespace / "log.sqlite"
    restored.parent.mkdir(parents=True)
    with closing(apsw.Connection(str(pack.backend.log_path))) as db:
        db.execute("VACUUM INTO ?", (str(restored),))
    with embedded.open(data=tmp_path / "restored") as again, closing(apsw.Connection(str(restored))) as reader:
        assert again.packet("ada").body == pack.packet("ada").body
        assert reader.pragma("journal_mode") == "wal"


@pytest.mark.slow
def test_an_erasure_that_waits_for_a_backup_says_so_and_holds_up_no_publisher(pack, caplog):
    pack.publish(gaps("ada", 1, recall_prompt="a secret"))
    path = pack.backend.log_path
    with ThreadPoolExecutor() as threads, closing(apsw.Connection(str(path))) as backup:
        backup.execute("BEGIN; SELECT count(*) FROM log").fetchall()
        erasing = threads.submit(pack.erase, "ada")
        wait_until(lambda: "Waiting for" in caplog.text, "the erasure to say that it waits", 30)
        assert threads.submit(pack.publish, gaps("bob", 1)).result(30).accepted == 1
        assert not erasing.done()
    assert erasing.result().records == 1
    pack.close()
    assert not any(b"a secret" in file.read_bytes() for file in path.parent.glob("log.*"))
