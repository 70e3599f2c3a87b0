"""Loading a spec, and changing it."""

import sys

import pytest

from daypack import SpecError
from daypack.spec_loader import load_spec
from tests.support.events import event

NOTES = '''
from typing import Annotated
from daypack import Clip, Collection, DropItems, Id, Item, Put, Spec

SECRETS = {"password", "pin", "token", "key"}
PREFIX = "Note: "

class Note(Item):
    id: Id
    text: Annotated[str, Clip(40)]

notes = Collection("notes", Note, key="id", show=3)

def tidy(text):
    return text.strip()[: Style._WIDTH + Margin()._extra]

class Style:
    _WIDTH = 30

class Margin(Item):
    _extra: int = 5

@notes.on("note.saved")
def save(note: Note):
    """Keeps a note."""
    if note.id not in SECRETS:
        return Put(Note(id=note.id, text=PREFIX + tidy(note.text).upper()))

spec = Spec("notes", budget=1000, sections=[notes], ladder=[DropItems(notes, why="old ones matter least")])
'''


@pytest.fixture(autouse=True)
def _restore_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())


def written(path, old="", new=""):
    assert old in NOTES
    path.write_text(NOTES.replace(old, new))
    return path


def test_a_spec_is_found_by_its_name_its_file_or_its_module(tmp_path, monkeypatch):
    path = written(tmp_path / "notes_by_module.py")
    monkeypatch.chdir(tmp_path)
    names = ["notes_by_module:spec", "notes_by_module", path, f"{path}:spec", "study", "daypack.specs.study:spec"]
    specs = [load_spec(name) for name in names]
    assert [spec.name for spec in specs] == ["notes"] * 4 + ["study"] * 2
    assert len({spec.fingerprint for spec in specs}) == 2


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing.py", "There is no spec 'missing.py', looking from /"),
        ("no_such_module:spec", "There is no spec 'no_such_module'"),
        ("stduy", "Did you mean 'study'"),
        ("daypack.specs.other", "No module named 'daypack.specs.other'"),
        ("daypack.settings", "has no Spec. End it with spec = "),
        ("daypack.specs.study:other", "has no Spec named 'other'. It has: spec"),
    ],
)
def test_a_spec_that_is_not_there_is_named(name, message):
    with pytest.raises(SpecError, match=message):
        load_spec(name)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Annotated[str, Clip(40)]", "str", "line 12: Section 'notes': field 'text' has no bound. Add Clip"),
        ("Annotated[str, Clip(40)]", "list[int]", "field 'text' has no bound. Add First"),
        ("Annotated[str, Clip(40)]", "dict[str, int]", "field 'text' has no bound"),
        (", show=3", "", "Section 'notes': it has no bound"),
        ('key="id"', 'key="name"', "'name', which is not a field of Note"),
        ("show=3", "structural=True", "'notes' is structural"),
        ('"Note: "', "undefined", "line 6: NameError"),
        ("def tidy(text):", "def tidy(text)", "SyntaxError.*line 14"),
    ],
)
def test_a_mistake_in_a_spec_is_refused_when_it_is_declared(tmp_path, old, new, message):
    with pytest.raises(SpecError, match=message):
        load_spec(written(tmp_path / "notes.py", old, new))


def test_a_changed_spec_is_never_served_from_old_views(deployment):
    deployment.settings["spec"] = path = written(deployment.folder / "notes.py")
    with deployment.with_workers().open() as old:
        position = old.publish(event("ada", "note.saved", id="n1", text="Hello")).position
        assert old.packet("ada", after=position).data["notes"] == [{"id": "n1", "text": "Note: HELLO"}]
        written(path, ".upper()", ".lower()")
        with deployment.with_workers().open() as new:
            assert new.packet("ada").data["notes"] == [{"id": "n1", "text": "Note: hello"}]
            position = new.publish(event("ada", "note.saved", 1, id="n1", text="Bye")).position
        assert old.packet("ada", after=position).data["notes"] == [{"id": "n1", "text": "Note: BYE"}]


def test_an_event_whose_handler_raises_changes_nothing_until_the_spec_is_corrected(embedded):
    events = [event("ada", "note.saved", second, id=text, text=text) for second, text in enumerate(["one", "7"])]
    with embedded.open(spec=written(embedded.folder / "faulty.py", "text.strip()", "str(int(text))")) as faulty:
        faulty.publish(events)
        assert [note["id"] for note in faulty.packet("ada").data["notes"]] == ["7"]
    with embedded.open(spec=written(embedded.folder / "corrected.py")) as corrected:
        assert [note["id"] for note in corrected.packet("ada").data["notes"]] == ["7", "one"]
