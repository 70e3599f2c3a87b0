"""One user's load stops nobody else, even in the same partition."""

import json

import pytest

from daypack import FloorError
from tests.support.events import answer, event

VAULT = """
from typing import Annotated
from daypack import EVERY, Clip, Collection, Id, Item, Spec

class Note(Item):
    id: Id
    text: Annotated[str, Clip(100_000)]

notes = Collection("notes", Note, key="id", put_on="note.saved", show=EVERY, structural=True)
spec = Spec("vault", budget=10_000, sections=[notes])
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


def test_others_are_served_while_one_users_backlog_is_folded(deployment):
    """A handler holds the backlog for as long as the test likes, so nothing here depends on speed."""
