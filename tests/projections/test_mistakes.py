"""Each mistake in a spec is refused when it is declared, with its place and its remedy."""

import ast
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import daypack
from daypack import SpecError
from daypack.spec_loader import load_spec
from daypack.testing import event, packet_from
from tests.support.checkout import copy_package

ROOT = Path(__file__).resolve().parents[2]

SPEC = """
from typing import Annotated, Any, List
from pydantic import ConfigDict, Field
from daypack import *

class Link(Item):
    title: Annotated[str, Clip(20)]
    tags: Annotated[list[Id], First(2)] = []

class Note(Item):
    id: Id
    text: Annotated[str, Clip(40)]
    links: Annotated[list[Link], First(3)] = []
    stars: int = 0

class Profile(Item):
    zone: TimeZone | None = None

profile = Record("profile", Profile, patch_on="profile.updated", structural=True)
notes = Collection("notes", Note, key="id", put_on="note.saved", show=3, pins=[Pin("best", stars=[5])])

@derived("top", needs=[notes])
def top(views: Views) -> Note | None:
    return views.get(notes, "top")

@source("rows")
def rows(note: Note):
    return []

spec = Spec(
    "notes", budget=1000, sections=[profile, notes, top], timezone="profile.zone", sources=[rows], privacy=[],
    ladder=[ClipText(notes, "links.title", to=9, why="-"), DropItems(notes, why="-")],
)
"""
TEXT, LINKS, STEP = "Annotated[str, Clip(40)]", "Annotated[list[Link], First(3)]", 'DropItems(notes, why="-")'


@pytest.fixture
def declare(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def declared(*changes):
        text = SPEC
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "mine.py").write_text(text)
        return load_spec(tmp_path / "mine.py")

    return declared


@pytest.mark.parametrize(
    ("old", "new", "where", "remedy"),
    [
        (TEXT, "str | None", "'notes': field 'text'", "Add Clip"),
        (TEXT, "Id | str", "'notes': field 'text'", "Keep one"),
        (TEXT, "Any", "'notes': field 'text'", "Use text"),
        (TEXT, "bytes", "'notes': field 'text'", "Use text"),
        (TEXT, "set[int]", "'notes': field 'text'", "Use text"),
        (TEXT, "Annotated[List, First(2)]", "field 'text': each value", "Use text"),
        (TEXT, "Annotated[list[str], First(2)]", "field 'text': each value", "Add Clip"),
        (TEXT, "Annotated[dict[str, int], Field(max_length=2)]", "field 'text'", "dict[Name"),
        (TEXT, "Annotated[int, Clip(2)]", "field 'text'", "Remove it"),
        (TEXT, "Annotated[str, First(2)]", "field 'text'", "use Clip"),
        (TEXT, "Annotated[str, Clip(2), Hidden]", "field 'text'", "Write Hidden()"),
        (TEXT, "Annotated[str, Clip(2), Structural]", "field 'text'", "Write Structural()"),
        (TEXT, "Annotated[list[Annotated[Id, Hidden()]], First(2)]", "field 'text'", "on the whole field"),
        (TEXT, "Annotated[str, Clip(0)]", "Clip(n)", "at least 1"),
        (TEXT, 'Annotated[list["Note"], First(2)]', "field 'text' holds Note inside itself", "a class of its own"),
        ("Annotated[str, Clip(20)]", '"Note | None"', "field 'links.title' holds Note", "a class of its own"),
        ("Annotated[str, Clip(20)]", "str", "field 'links.title'", "Add Clip"),
        ("stars: int = 0", 'model_config = ConfigDict(extra="allow")', "'notes': Note", "Declare each"),
        (LINKS, "Annotated[list[Link], First(3), Structural()]", "field 'links' is structural", "max_length"),
        (LINKS, "Annotated[Link, Structural()]", "field 'links.tags' is structural", "max_length"),
        (LINKS, "Annotated[list[Link], First(3), Hidden()]", "step 1 (ClipText)", "Choose from: id, text, stars."),
        ("show=3,", "", "Section 'notes'", "Add show=n"),
        ('key="id"', 'key="text"', "'notes': 'text' names a row", "Use Id"),
        ("show=3", 'show=3, order="-date"', "'notes': order names 'date'", "Choose from: id"),
        ("stars=[5]", "score=[5]", "the pin 'best' names 'score'", "Choose from: id"),
        (' put_on="note.saved",', "", "Section 'notes'", "Add put_on"),
        ('"profile", Profile', '"notes", Profile', "Section 'notes'", "Rename one"),
        ('"profile", Profile', '"truncated", Profile', "Section 'truncated'", "Rename"),
        ('"profile", Profile', '"profile", dict', "Section 'profile'", "daypack.Item"),
        ("notes, top]", "notes, top, notes]", "Section 'notes'", "Remove one"),
        ("notes, top]", "Note, top]", "entry 2 of sections", "Collection()"),
        ("[profile, notes, top]", "notes", "sections is not a list", "sections=[...]"),
        ("needs=[notes]", 'needs=["top"]', "Section 'top'", "cycle"),
        ("needs=[notes]", "needs=notes", "Section 'top'", "Write [notes]"),
        ("spec = Spec(", "notes.need([top])\nspec = Spec(", "notes needs top needs notes", "Remove one"),
        (" -> Note | None", "", "Section 'top'", "Add -> Thing"),
        ("[rows]", '[rows, source("rows")(rows.events)]', "Source 'rows'", "Rename one"),
        ("[rows]", "[rows.events]", "entry 1 of sources", "@source"),
        ("profile.zone", "profile.tz", "timezone", "profile.timezone"),
        ("privacy=[]", "privacy=[Withhold(notes)]", "Withhold", "when=Is"),
        ("privacy=[]", 'packets={"short": [notes]}', "packets is", "Withhold(...)"),
        ("privacy=[]", 'packets={"short": Withhold("notes.body")}', "'notes' has no field 'body'", "Choose from: id"),
        (STEP, '"drop notes"', "entry 2 of ladder", "DropItems()"),
        (STEP, 'DropItems(Note, why="-")', "step 2 (DropItems)", "the section itself"),
        (STEP, 'DropItems("note", why="-")', "step 2 (DropItems)", "Choose from: profile, notes, top"),
        (STEP, 'DropItems(top, why="-")', "step 2 (DropItems): 'top'", "Use DropSection"),
        (STEP, 'DropItems(notes, pinned="worst", why="-")', "step 2 (DropItems)", "Choose from: best"),
        (STEP, 'DropItems(notes, pinned="best", why="-")', "step 2 (DropItems)", "in an earlier step"),
        (STEP, 'DropSection(profile, why="-")', "step 2 (DropSection): 'profile' is structural", "Remove the step"),
        (STEP, 'DropField(notes, "id", why="-")', "field 'id' of 'notes' is structural", "Remove the step"),
        (STEP, 'DropField(notes, "body", why="-")', "step 2 (DropField)", "Choose from: id, text"),
        (STEP, 'ClipText(notes, "text", to=40, why="-")', "field 'text' of 'notes'", "a smaller number"),
        (STEP, 'ClipText(notes, "stars", to=4, why="-")', "field 'stars' of 'notes'", "DropField"),
        (STEP, 'CapList(notes, "text", to=4, why="-")', "field 'text' of 'notes'", "Use ClipText"),
        ('@source("rows")', '@notes.on\ndef save(note: Note): ...\n@source("rows")', "'notes'", "@notes.on('thing"),
        ("privacy=[]", "privacy=[Withhold(notes, when=Is(profile, zone=False))]", "'zone' is never False", "its type"),
        ("\n)\n", '\n)\n@notes.on("note.moved")\ndef move(note: Note): ...\n', "'notes'", "above Spec(...)"),
        ("show=3", "show=EVERY", "step 2 (DropItems): 'notes'", "Cut its fields"),
    ],
)
def test_a_mistake_is_refused_with_its_place_and_its_remedy(declare, old, new, where, remedy):
    with pytest.raises(SpecError, match=r"mine\.py, line \d+: ") as raised:
        declare(old, new)
    assert where in str(raised.value)
    assert remedy in str(raised.value)


def test_a_pin_on_a_value_that_its_field_cannot_have_is_refused(declare):
    changes = "Any, List", "Literal", "stars: int = 0", "stars: Literal['Few', 'Many'] = 'Few'", "stars=[5]"
    assert declare(*changes, "stars=['many']").layouts["notes"].pins
    with pytest.raises(SpecError, match=r"wants 'mnay', which 'stars' never is\. Choose from: Few, Many"):
        declare(*changes, "stars=['mnay']")


def test_a_handler_that_leaves_out_the_key_is_blamed_in_place_of_the_event(declare):
    handler = '@notes.on("note.gone")\ndef gone(note: Note):\n    return Delete({"idd": note.id})\nspec = Spec('
    with pytest.raises(AssertionError, match=r"dead letter: .* Delete lacks the key 'id'"):
        packet_from(declare("spec = Spec(", handler), [event("note.gone", id="a", text="-")])


def test_an_item_may_name_a_class_that_is_defined_below_it(declare):
    spec = declare(TEXT, '"Profile"')
    packet = packet_from(spec, [event("note.saved", id="a", text={"zone": "UTC"})])
    assert packet.data["notes"][0]["text"] == {"zone": "UTC"}


def test_an_alias_does_not_get_a_field_past_its_bound(declare):
    config = "model_config = ConfigDict(serialize_by_alias=True)\n    stars: int"
    spec = declare(TEXT, f'{TEXT} = Field(alias="body")', "stars: int", config)
    packet = packet_from(spec, [event("note.saved", id="a", body="x" * 99)])
    assert packet.data["notes"][0]["text"] == "x" * 39 + "…"


@pytest.mark.slow
def test_a_users_spec_passes_strict_mypy_against_the_installed_package(tmp_path):
    """As in a wheel, the package is real files in site-packages, so mypy goes by its py.typed."""
    venv.create(tmp_path / "env")
    python = tmp_path / "env" / Path(sys.executable).parent.name / Path(sys.executable).name
    ask = [python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]
    installed = Path(subprocess.check_output(ask, text=True).strip())
    copy_package(installed)
    (installed / "dependencies.pth").write_text(str(Path(pytest.__file__).parents[1]))
    shutil.copy(ROOT / "examples" / "support.py", tmp_path)
    (tmp_path / "mine.py").write_text(
        "from daypack import DropItems, Item, Views, derived, fit\n"
        "from daypack.testing import event, packet_from\n"
        "from support import Ticket, open_tickets, spec\n"
        "@derived('first', needs=[open_tickets])\n"
        "def first(views: Views) -> Ticket:\n"
        "    return views[open_tickets][0]\n"
        "size: int = packet_from(spec, [event('a', id=1)], budget=9).size\n"
        "size += fit({}, 9, [DropItems(first, why='')]).size\n"
        "def wrong(views: Views) -> int:\n"
        "    return views[open_tickets][0].title\n"
        "from daypack import Daypack\n"
        "Daypack(spec, kafka='a:1', tokenizers=['gpt2'])\n"
        "Daypack(spec, kafak='a:1')\n"
    )
    command = [sys.executable, "-m", "mypy", "--strict", f"--python-executable={python}", "mine.py", "support.py"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    errors = [line for line in printed.stdout.splitlines() if ": error:" in line]
    assert [line.partition(": ")[0] for line in errors] == ["mine.py:10", "mine.py:13"], printed.stdout + printed.stderr


def wrong_declarations():
    """Yields the spec with each argument of each call in turn replaced by a value of another kind, or misspelt."""
    wrong = ["None", "EVERY", "2.5", "'x'", "[1]", "Item"]
    tree = ast.parse(SPEC.replace("spec = Spec(", f"{EVERY_KIND}\nspec = Spec(").replace("top]", "top, *more]"))
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and getattr(call.func, "id", None) in daypack.__all__:
            for place, at in [
                *((call.args, at) for at in range(len(call.args))),
                *((vars(k), "value") for k in call.keywords),
            ]:
                right = place[at]
                for text in wrong:
                    place[at] = ast.parse(text, mode="eval").body
                    yield ast.unparse(call), compile(tree, "mine.py", "exec")
                place[at] = right
            call.keywords.append(ast.keyword("misspelt", ast.Constant(1)))
            yield ast.unparse(call), compile(ast.fix_missing_locations(tree), "mine.py", "exec")
            call.keywords.pop()


EVERY_KIND = """
class Visit(Item):
    id: Id
    at: EventTime
class Tally(Item):
    id: Id
    stars: Annotated[float, Mean("stars", decimals=2), Sum("stars"), Count()]
class Thread(Item):
    id: Id
    links: Annotated[list[Link], Last(4, in_steps_of=2)]
visits = Collection("visits", Visit, key="id", put_on="a", patch_on="b", delete_on="c", order="id", version="id",
                    show=1, keep=2, user_layer=1, structural=False)
@buckets("days", per="day", last=3, of=[visits])
def days(day: Bucket) -> Profile: ...
more = [
    days, Record("state", Profile, put_on="d", counts={"visits": visits}),
    Totals("tally", Tally, of=Note, add_on="e", key="id", order="-stars", show=2),
    Groups("threads", Thread, key="id", put_on="f", show=2), Latest("plan", Link, put_on="g", field="items", show=2),
    Input("given", Link, order="title", show=2, total_chars=("title", 9)),
]
Spec("other", budget=9, unit="chars", sections=[profile, *more], tokenizers=["a"], protected_chars=9,
     privacy=[Withhold(days, when=Is(profile, zone="UTC"))], packets={"a": Withhold("plan")},
     ladder=[CapItems("plan", to=1, why="-"), CapList("threads", "links", to=2, why="-"), DropSection(days, why="-"),
             DropField("plan", "tags", why="-"), DropItems("given", down_to=1, in_steps_of=1, why="-")])
"""


@pytest.mark.slow
def test_any_wrong_argument_is_a_spec_error_or_gives_a_spec_that_works():
    refused = 0
    for call, code in wrong_declarations():
        names = {"__name__": "mine"}
        try:
            exec(code, names)
            assert "truncated" in packet_from(names["spec"], []).data
        except SpecError:
            refused += 1
        except Exception as error:
            pytest.fail(f"{call} raised {error!r}")
    assert refused > 500


def test_a_wrong_argument_is_named(declare):
    with pytest.raises(
        SpecError, match=r"Collection\('notes'\): keep is <Every.EVERY: 'every'>. Give it as int \| None"
    ):
        declare("show=3,", "show=3, keep=EVERY,")
