"""One user's load stops nobody else, even in the same partition."""

import pytest

from daypack import FloorError
from daypack.projections.events.envelope import user_key
from tests.support.events import event

VAULT = """
from typing import Annotated
from daypack import EVERY, Clip, Collection, Id, Item, Spec

class Note(Item):
    id: Id
    text: Annotated[str, Clip(100_000)]

notes = Collection("notes", Note, key="id", put_on="note.saved", show=EVERY, structural=True)
spec = Spec("vault", budget=10_000, sections=[notes])
"""

SLOW = """
import os, time
from daypack import Collection, Id, Item, Put, Spec

class Note(Item):
    id: Id

notes = Collection("notes", Note, key="id", show=1)

@notes.on("note.saved")
def save(note: Note):
    if os.path.exists({gate!r}):
        time.sleep(0.001)
    if note.id == "29999":
        open({gate!r} + ".last", "w").close()
    return Put(note)

spec = Spec("slow", budget=10_000, sections=[notes])
"""


def test_enormous_protected_sections_fail_only_their_own_user(deployment):
    deployment.settings |= {"spec": deployment.folder / "vault.py", "partitions": 1}
    deployment.settings["spec"].write_text(VAULT)
    with deployment.with_workers().open() as pack:
        pack.publish(event("hoarder", "note.saved", n, id=str(n), text="😀" * 50_000) for n in range(150))
        position = pack.publish(event("ada", "note.saved", id="1", text="Hello")).position
        assert pack.packet("ada", after=position).data["notes"] == [{"id": "1", "text": "Hello"}]
        with pytest.raises(FloorError):
            pack.packet("hoarder", after=position)
        assert max(map(len, pack.backend.read(user_key("hoarder"), None, 60).views.values())) < 10_000_000


@pytest.mark.slow
def test_others_are_served_while_one_users_backlog_is_folded(deployment):
    gate = deployment.folder / "gate"
    deployment.settings |= {"spec": deployment.folder / "slow.py", "partitions": 2}
    deployment.settings["spec"].write_text(SLOW.format(gate=str(gate)))
    gate.touch()
    other = next(user for user in "abcdefgh" if user_key(user)[3] % 2 != user_key("hoarder")[3] % 2)
    api = deployment.with_workers().serve()
    with deployment.open(spec="study") as importer:  # Publishing under the slow spec would run its handler.
        backlog = importer.publish(event("hoarder", "note.saved", n, id=str(n)) for n in range(30_000)).position
    for number in range(2):
        position = api.publish(event(other, "note.saved", number, id=f"mine-{number}"))
        assert api.get(other, after=position).json()["notes"] == [{"id": f"mine-{number}"}]
    assert not (deployment.folder / "gate.last").exists(), "the other user waited for the whole backlog"
    gate.unlink()
    assert api.get("hoarder", after=backlog).json()["notes"] == [{"id": "29999"}]
    assert (deployment.folder / "gate.last").exists()
