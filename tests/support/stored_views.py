"""Every stored table, for a fixed history over every kind of section, as the present `VIEWS_FORMAT` writes it.

After raising `VIEWS_FORMAT`, record them again: python -m tests.support.stored_views
After changing only this spec or its history, delete `tests/stored/views.json` first.
"""

import json
import sys
import tempfile
from contextlib import closing
from datetime import UTC, date, datetime
from math import fsum
from pathlib import Path
from typing import Annotated
from unittest.mock import patch

import apsw
import msgspec
from cramjam import lz4

from daypack import (
    Bucket,
    CapList,
    Clip,
    ClipText,
    Collection,
    Count,
    Daypack,
    Delete,
    DropField,
    DropItems,
    DropSection,
    EventTime,
    First,
    Groups,
    Hidden,
    Id,
    Item,
    Last,
    Latest,
    Mean,
    Name,
    Pin,
    Put,
    Record,
    Spec,
    Sum,
    TimeZone,
    Totals,
    Views,
    buckets,
    derived,
)
from daypack.builder import sheets
from daypack.projections.spec.spec import VIEWS_FORMAT

FILE = Path(__file__).parents[1] / "stored" / "views.json"
NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)


class Profile(Item):
    name: Name | None = None
    timezone: TimeZone | None = None
    born: date | None = None


class Note(Item):
    id: Id
    text: Annotated[str, Clip(12)]
    tags: Annotated[list[Name], First(2)] = []
    urgent: Annotated[bool, Hidden()] = False


class Ticket(Item):
    id: int
    due: datetime
    score: float
    changed: datetime


class Step(Item):
    title: Name


class Turn(Item):
    id: Id
    text: Annotated[str, Clip(12)]


class Chat(Item):
    chat: Id
    turns: Annotated[list[Turn], Last(2)]


class Drink(Item):
    at: EventTime
    kind: Name
    litres: float


class Drunk(Item):
    kind: Name
    count: Annotated[int, Count()]
    litres: Annotated[float, Sum("litres")]
    mean: Annotated[float, Mean("litres", decimals=2)]


class Litres(Item):
    litres: float


notes = Collection("notes", Note, key="id", patch_on="note.edited", show=2, keep=3, pins=[Pin("urgent", urgent=True)])
profile = Record("profile", Profile, patch_on="profile.edited", counts={"note_count": notes})
tickets = Collection("tickets", Ticket, key="id", put_on="ticket.saved", order="-due", version="changed", show=2)
plan = Latest("plan", Step, put_on="plan.made", show=2)
chats = Groups("chats", Chat, key="chat", entry_key="id", put_on="turn.added", delete_on="turn.deleted", show=2)
drinks = Collection("drinks", Drink, put_on="drink.logged", order="oldest", show=Last(2))
drunk = Totals("drunk", Drunk, of=Drink, add_on="drink.logged", key="kind", order="-litres", show=2)


@notes.on("note.saved")
def save(note: Note) -> list[Put | Delete]:
    return [Delete({"id": "gone"}), Put(note, layer=int(note.urgent))]


@buckets("daily", per="day", last=14, of=[drinks])
def daily(day: Bucket) -> Litres:
    return Litres(litres=fsum(drink.litres for drink in day[drinks]))


@buckets("weekly", per="week", last=2, of=[daily])
def weekly(week: Bucket) -> Litres:
    return Litres(litres=fsum(day.litres for day in week[daily]))


@derived("today", needs=[daily])
def today(views: Views) -> Litres | None:
    return views.days(daily).get(views.today)


SPEC = Spec(
    "kinds",
    budget=20_000,
    sections=[profile, notes, tickets, plan, chats, drinks, drunk, daily, weekly, today],
    timezone="profile.timezone",
    tokenizers=["unused.json"],  # A sheet is also measured in each of these that another test has loaded.
    ladder=[
        ClipText(chats, "turns.text", to=4, why="a shape"),
        CapList(notes, "tags", to=1, why="a shape"),
        DropField(notes, "tags", why="a shape"),
        DropItems(tickets, why="some states"),
        DropSection(plan, why="a state"),
    ],
)
_DATA = [
    ("profile.edited", {"name": "Ada", "timezone": "Asia/Tokyo"}),
    ("profile.edited", {"name": None, "born": "1815-12-10"}),
    *(("note.saved", {"id": f"n{n}", "text": '"é語😀\n' * n, "tags": ["a"] * n, "urgent": n == 1}) for n in range(5)),
    ("note.edited", {"id": "n4", "tags": None}),
    ("note.edited", {"id": "unfinished", "tags": ["b"]}),
    *(
        ("ticket.saved", {"id": n - 1, "due": f"2026-04-0{n + 1}T09:00:00+02:00", "score": n / 3, "changed": NOW})
        for n in range(3)
    ),
    ("plan.made", {"items": [{"title": title} for title in "abc"]}),
    *(("turn.added", {"chat": f"c{n // 4}", "id": f"t{n}", "text": "word " * n}) for n in range(9)),
    ("turn.deleted", {"chat": "c1", "id": "t7"}),
    *(("drink.logged", {"kind": ("tea", "milk", "water")[n % 3], "litres": n / 10}) for n in range(7)),
]
HISTORY = [
    {"id": f"e{n}", "type": kind, "subject": "ada", "time": f"2026-03-{1 + n // 3:02}T0{n % 2}:30:00Z", "data": data}
    | ({"sequence": str(n)} if n % 3 else {})
    for n, (kind, data) in enumerate(_DATA)
]


class _Frozen(datetime):
    @classmethod
    def now(cls, tz=None):
        return NOW


def generation_in(data):
    [path] = Path(data).glob("*/generations/*.sqlite")
    return closing(apsw.Connection(str(path)))


def _without_tag(sheet):
    """A sheet starts with a fingerprint, which can change while the format stays."""
    _, *rest = msgspec.msgpack.decode(lz4.decompress_block(sheet))
    return msgspec.msgpack.encode(rest)


def recorded(data):
    """Folds the history into a new data folder. Each row is written as Python's text for it."""
    with patch.object(sheets, "datetime", _Frozen), Daypack(SPEC, data=data) as pack:
        pack.publish(HISTORY)
        packet = pack.packet("ada", now=NOW).text
    tables = {}
    with generation_in(data) as db:
        for name, schema in db.execute("SELECT name, sql FROM sqlite_schema WHERE type = 'table'").fetchall():
            rows = db.execute(f"SELECT * FROM {name}")
            rows = [(*row[:2], _without_tag(row[2])) if row[1:2] == ("#",) else row for row in rows]
            tables[name] = [schema, *sorted(map(ascii, rows))]
    return {"views_format": VIEWS_FORMAT, "packet": packet, "tables": tables}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        new = recorded(folder)
    old = json.loads(FILE.read_text()) if FILE.exists() else new
    if old["views_format"] == VIEWS_FORMAT and old["tables"] != new["tables"]:
        sys.exit("The stored tables have changed. Raise VIEWS_FORMAT first, or old views would be read in the new way.")
    FILE.write_text(json.dumps(new, indent=1) + "\n")
