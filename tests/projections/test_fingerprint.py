"""A fingerprint never misses a change, is the same in every process, and does not change without need."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import daypack
from daypack import SpecError
from daypack.spec_loader import load_apart, load_spec
from tests.support.checkout import copy_package
from tests.support.edits import CHANGE_NOTHING, CHANGE_ONLY_PACKETS, NEED_A_REPLAY, edit, installed, write

EDITS = NEED_A_REPLAY | CHANGE_ONLY_PACKETS | CHANGE_NOTHING
PRINT = """
import json, sys
from daypack.spec_loader import load_apart
print(json.dumps([[spec.fingerprint, spec.packet_fingerprint] for spec in map(load_apart, sys.argv[1:])]))
"""


@pytest.fixture(autouse=True)
def _restore_the_process(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv("NOTE_WIDTH", "")


def both_sides(folder, name):
    return [load_apart(write(folder / str(side), EDITS[name], side)) for side in (0, 1)]


def printed(names, python=sys.executable, cwd=None, **environment):
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    return json.loads(subprocess.check_output([python, "-c", PRINT, *map(str, names)], cwd=cwd, env=environment))


@pytest.mark.parametrize("name", NEED_A_REPLAY)
def test_an_edit_that_could_change_a_view_changes_the_fingerprint(tmp_path, name):
    old, new = both_sides(tmp_path, name)
    assert old.fingerprint != new.fingerprint
    assert old.packet_fingerprint != new.packet_fingerprint


@pytest.mark.parametrize("name", CHANGE_ONLY_PACKETS)
def test_an_edit_of_how_views_are_read_changes_only_the_packet_fingerprint(tmp_path, name):
    old, new = both_sides(tmp_path, name)
    assert old.fingerprint == new.fingerprint
    assert old.packet_fingerprint != new.packet_fingerprint


@pytest.mark.parametrize("name", CHANGE_NOTHING)
def test_prose_unrelated_code_and_what_has_been_cached_change_no_fingerprint(tmp_path, name):
    old, new = both_sides(tmp_path, name)
    assert (old.fingerprint, old.packet_fingerprint) == (new.fingerprint, new.packet_fingerprint)


def test_the_bundled_specs_keep_their_fingerprints():
    """A new value makes every user of the spec replay their log. It is the same on every version of Python."""
    assert {name: load_spec(name).fingerprint for name in ("study", "coach")} == {
        "study": "2183e0ff0372",
        "coach": "5303ecfe2bf7",
    }


@pytest.mark.slow
def test_fingerprints_are_the_same_under_any_hash_seed_folder_and_file_name(tmp_path):
    def fingerprints(seed):
        files = [write(tmp_path / str(seed) / str(at), edited, 0) for at, edited in enumerate(EDITS.values())]
        names = [file.rename(file.with_name(f"spec_{seed}.py")) for file in files]
        found = printed([*names, "study", "coach"], cwd=tmp_path / str(seed), PYTHONHASHSEED=seed)
        return dict(zip([*EDITS, "study", "coach"], found, strict=True))

    assert fingerprints(1) == fingerprints(2)


def test_fingerprints_are_the_same_wherever_daypack_and_the_specs_packages_are_installed(tmp_path):
    own = "--- app/__init__.py\n--- app/spec.py\n" + edit("import lib", "lib.f(t)")
    library = "--- lib/__init__.py\ndef f(t): return t\n"
    version = "python{}.{}".format(*sys.version_info)
    target, user = tmp_path / "target", tmp_path / "user" / "lib" / version / "site-packages"
    for folder in (target, user):
        write(folder, installed("app", own) + installed("lib", library), 0)
    write(tmp_path / "checkout", f"{own}{library}\n", 0)
    editable = '--- lib-1.0.dist-info/direct_url.json\n{"dir_info": {"editable": true}}\n'
    write(tmp_path / "editable", editable + installed("lib", ""), 0)
    copy_package(target)
    (user / "others.pth").write_text(f"{sysconfig.get_path('purelib')}\n{Path(daypack.__file__).parent.parent}\n")

    names, outside_the_venv = ["study", "coach", "app.spec"], sys._base_executable
    expected = printed(names, cwd=tmp_path / "checkout", PYTHONPATH=tmp_path / "editable")
    path = f"{target}{os.pathsep}{sysconfig.get_path('purelib')}"
    assert printed(names, outside_the_venv, tmp_path, PYTHONPATH=path) == expected
    assert printed(names, outside_the_venv, tmp_path, PYTHONUSERBASE=tmp_path / "user") == expected


def test_a_helper_that_was_edited_after_its_import_does_not_pass_for_the_new_one(tmp_path):
    edited = EDITS["a helper, imported by name"]
    load_spec(write(tmp_path / "running", edited, 0))
    try:
        with_old_helper = load_spec(write(tmp_path / "running", edited + "# Longer.", 1))
    finally:
        del sys.modules["wording"]
    assert with_old_helper.fingerprint != load_apart(write(tmp_path / "restarted", edited, 1)).fingerprint


def test_a_value_with_neither_readable_contents_nor_a_source_is_refused(tmp_path):
    factory = """
def add_handler(salt):
    hasher = hashlib.sha256(salt)
    @notes.on("note.hashed")
    def hashed(note: Note): return Put(Note(id=note.id, text=hasher.hexdigest()))
add_handler(b"salt")
"""
    with pytest.raises(SpecError, match=r"uses a HASH in 'add_handler.<locals>.hashed'.*Assign it to a name"):
        load_spec(write(tmp_path, edit(below=factory), 0))
