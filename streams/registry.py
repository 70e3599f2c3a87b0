"""The registry: state that all generations share. It holds erasures, each spec's current generation, and imports.

Embedded, these tables are in the log's file. On Kafka they are each process's copy of the control topic.
"""

import apsw
import msgspec

from daypack.projections.backend import ImportBegan, ImportEnded
from daypack.projections.events.commands import Erase, Relayable
from daypack.projections.storage import erased_users
from daypack.projections.storage.erased_users import ErasedUsers
from daypack.projections.storage.sqlite import select

SCHEMA = f"""{erased_users.SCHEMA}
CREATE TABLE erasures(number INTEGER PRIMARY KEY, user BLOB, partition, offset, time_us, done, UNIQUE(user, offset));
CREATE TABLE succession(base TEXT PRIMARY KEY, current TEXT, next TEXT);
"""
# The table `import_runs` is not in `SCHEMA`: it is created when the first import begins.
_BEGIN_IMPORT = """
CREATE TABLE IF NOT EXISTS import_runs(run TEXT PRIMARY KEY, digest BLOB, begun_by TEXT, ended_by TEXT);
CREATE INDEX IF NOT EXISTS unfinished_imports ON import_runs(digest) WHERE ended_by IS NULL;
INSERT OR IGNORE INTO import_runs SELECT :run, :digest, coalesce(min(begun_by), :run), NULL
    FROM import_runs WHERE digest = :digest AND ended_by IS NULL
"""
_END_IMPORT = """UPDATE import_runs SET ended_by = :run
    WHERE ended_by IS NULL AND digest = (SELECT digest FROM import_runs WHERE run = :run AND ended_by IS NULL)"""


class Erasure(msgspec.Struct, tag="erasure"):
    """A user's erasure, and where its command is in the log. It is `done` once their earlier data is removed."""

    user: bytes
    partition: int
    offset: int
    time_us: int
    done: bool = False


class Relayed(msgspec.Struct, tag="order"):
    """A copy of a log command that changes which of a user's events are dropped. Publishers do not read the log."""

    user: bytes
    command: Relayable = msgspec.field(name="order")


class GenerationState(msgspec.Struct, tag="succession"):
    """The names of a spec's generations: `base` is its first, `current` is served, and a replay builds `next`."""

    base: str
    current: str
    next: str | None = None

    @property
    def generations(self) -> set[str]:
        return {self.current, self.next or self.current}


Notice = Erasure | Relayed | GenerationState | ImportBegan | ImportEnded


class Registry:
    def __init__(self, db: apsw.Connection) -> None:
        self.db = db
        self.erased = ErasedUsers(db)

    def note(self, notice: Notice) -> None:
        match notice:
            case Erasure():
                is_new = not self.knows(notice)
                self.db.execute(
                    """INSERT INTO erasures VALUES(NULL, ?, ?, ?, ?, ?)
                       ON CONFLICT DO UPDATE SET done = done OR excluded.done""",
                    msgspec.structs.astuple(notice),
                )
                if is_new:  # A repeated notice must not erase the user again: the erasure may have been lifted since.
                    self.erased.apply(notice.user, Erase(notice.time_us))
            case Relayed():
                self.erased.apply(notice.user, notice.command)
            case GenerationState():
                self.db.execute("REPLACE INTO succession VALUES(?, ?, ?)", msgspec.structs.astuple(notice))
            case ImportBegan():
                self.db.execute(_BEGIN_IMPORT, msgspec.structs.asdict(notice))
            case ImportEnded():
                self.db.execute(_END_IMPORT, msgspec.structs.asdict(notice))

    def knows(self, erasure: Erasure) -> bool:
        return bool(self.erasures("user = ? AND offset = ?", erasure.user, erasure.offset))

    def read_generation_state(self, base: str) -> GenerationState:
        found = select(self.db, "SELECT * FROM succession WHERE base = ?", base)
        return GenerationState(*found[0]) if found else GenerationState(base, base)

    def first_run(self, notice: ImportBegan | ImportEnded) -> str:
        """Returns the id of the first run (attempt) of this import to begin or, for `ImportEnded`, to end."""
        column = "begun_by" if isinstance(notice, ImportBegan) else "ended_by"
        return str(self.db.execute(f"SELECT {column} FROM import_runs WHERE run = ?", (notice.run,)).get)

    def erasures(self, where: str = "1", *bindings: object) -> dict[int, Erasure]:
        """Returns the erasures that match the SQL condition `where`, keyed by their serial numbers, oldest first."""
        found = select(self.db, f"SELECT * FROM erasures WHERE {where} ORDER BY number", *bindings)
        return {number: Erasure(*rest) for number, *rest in found}

    def erased_at(self, user: bytes) -> int:
        """Returns the log offset of the user's last erasure, or -1 if none. A later `Lift` does not change it."""
        return int(self.db.execute("SELECT coalesce(max(offset), -1) FROM erasures WHERE user = ?", (user,)).get)

    def last_number(self) -> int:
        return self.db.execute("SELECT max(number) FROM erasures").get or 0
