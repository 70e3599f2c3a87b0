"""Edits of a spec. In each, `«old|new»` marks what is edited, and a line `--- name` starts another file."""

import re

SPEC = """
import collections, dataclasses, datetime, decimal, enum, functools, hashlib, json, logging, math, operator, os
import pathlib, re, string, struct, textwrap, threading, types, typing, uuid, zoneinfo
from typing import Annotated, Literal, NamedTuple
import pydantic
from pydantic import ConfigDict, Field, TypeAdapter, field_validator
from daypack import *

{above}

class Note(Item):
    id: Id
    text: Annotated[str, Clip(200)]
    {field}

notes = Collection("notes", Note, key="id", {options})
tags = Collection("tags", Note, key="id", put_on="tag.saved", show=5)

@notes.on("note.saved")
def save(note: Note):
    t = note.text
    return Put(Note(id=note.id, text={text}))

{below}

spec = Spec("notes", sections={sections}, {spec})
"""
DEFAULTS = {
    "above": "",
    "field": "",
    "options": "show=5",
    "text": "t",
    "below": "",
    "sections": "[notes, tags]",
    "spec": "budget=2000",
    "files": "",
}


def edit(above="", text="t", **parts):
    return SPEC.format(**DEFAULTS | parts | {"above": above, "text": text}) + parts.get("files", "")


def write(folder, edited, side):
    """Writes the old side (0) or the new (1), and returns the spec's file."""
    text = re.sub(r"«(.*?)\|(.*?)»", lambda found: found[side + 1], edited, flags=re.DOTALL)
    parts = ["spec.py", *re.split(r"^--- (.*)\n", text, flags=re.MULTILINE)]
    for name, content in zip(parts[::2], parts[1::2], strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder / "spec.py"


def from_file(above, text, **parts):
    """The spec's source stays as it is. The number that `setting()` reads from a file changes."""
    read = "def setting(): return json.loads(pathlib.Path(__file__).with_name('n').read_text())\n"
    return edit(read + above, text, files="--- n\n«20|5»", **parts)


def installed(package, files, requires=""):
    """Returns the files of a package beside the spec, as `pip install --target` leaves them."""
    record = "".join(f"{name},,\n" for name in re.findall(r"^--- (.*)", files, re.MULTILINE))
    about = f"Name: {package}\nVersion: 1.0\n" + (f"Requires-Dist: {requires}\n" if requires else "")
    return f"{files}\n--- {package}-1.0.dist-info/RECORD\n{record}--- {package}-1.0.dist-info/METADATA\n{about}"


HELPER = "--- wording.py\ndef polish(t): return t.«strip|title»()\n"
LIBRARY = installed("lib", "--- lib/__init__.py\nfrom lib.inner import *\n--- lib/inner.py\ndef f(t): return t[:«9|5»]")
STEADY_LIBRARY = installed(
    "lib",
    """--- lib/__init__.py
import functools, threading, time
WIDTH = 9
def f(t): return t[:WIDTH]
def configure(n): globals()['WIDTH'] = n
def cutter(n): return lambda t: t[:n]
def cut(n): return lambda f: functools.wraps(f)(lambda t: f(t)[:n])
class Cutter:
    def __init__(self, n): self.n = n
class Client:
    def __init__(self, n): self.n, self.lock, self.started = n, threading.Lock(), time.time()
""",
)
COUNT = "class Size(Item):\n    n: int\n@derived('size', needs=[notes])\ndef size(views) -> Size: return Size(n={})"
DAYS = (
    "class Size(Item):\n    n: int\n@buckets('size', per='day', last={}, of=[notes])\ndef size(day) -> Size: return {}"
)
LAZY = "R = None\ndef f(t):\n    global R\n    if R is None: R = re.compile({})\n    return R.sub('', t)"

NEED_A_REPLAY = {
    "a handler": edit(text="t.«upper|lower»()"),
    "a constant": edit("N = «20|5»", "t[:N]"),
    "a constant's type": edit("N = «1|1.0»", "str(N)"),
    "a constant that was None": edit("N = «None|5»", "t[:N]"),
    "a member of a set": edit("S = {'a', 'b', «'c'|'d'»}", "str(t in S)"),
    "the order of a dict": edit("D = {«'a': 1, 'b': 2|'b': 2, 'a': 1»}", "str(D)"),
    "the end of a long regex": edit("R = re.compile('x' * 300 + «'a'|'b'»)", "R.sub('', t)"),
    "a regex's flags": edit("R = re.compile('x', «0|re.I»)", "R.sub('', t)"),
    "a regex's bound method": edit("F = re.compile(«'a'|'b'»).sub", "F('', t)"),
    "a text's bound method": edit("F = «'a {}'|'b {}'».format", "F(t)"),
    "a Template": edit("T = string.Template(«'a $t'|'b $t'»)", "T.substitute(t=t)"),
    "a SimpleNamespace": edit("S = types.SimpleNamespace(n=«20|5»)", "t[:S.n]"),
    "a range": edit("R = range(«20|5»)", "str(len(t) in R)"),
    "an itemgetter": edit("G = operator.itemgetter(«0|1»)", "G(t)"),
    "a UUID": edit("U = uuid.UUID(int=«1|2»)", "str(U)"),
    "a Decimal": edit("D = decimal.Decimal(«'1.0'|'1.00'»)", "str(D)"),
    "a time zone": edit("Z = zoneinfo.ZoneInfo(«'UTC'|'Asia/Tokyo'»)", "str(Z)"),
    "a date": edit("D = datetime.datetime(2026, 1, «1|2», tzinfo=datetime.UTC)", "str(D)"),
    "a read-only dict": edit("D = types.MappingProxyType({'n': «20|5»})", "t[:D['n']]"),
    "a defaultdict's factory": edit("D = collections.defaultdict(lambda: «20|5»)", "t[:D[t]]"),
    "a partial": edit("f = functools.partial(textwrap.shorten, width=«20|5»)", "f(t)"),
    "which function is imported": edit("from «html|re» import escape", "escape(t)"),
    "which module is imported": edit("import «math|cmath» as m", "str(m.sqrt(4))"),
    "a hash's salt": edit("H = hashlib.sha256(«b'a'|b'b'»)", "H.hexdigest()"),
    "a later call on a hash": edit("H = hashlib.sha256()\nH.update(«b'a'|b'b'»)", "H.hexdigest()"),
    "a Struct": edit("S = struct.Struct(«'i'|'q'»)", "str(S.size)"),
    "a TypeAdapter": edit("A = TypeAdapter(Annotated[str, Field(max_length=«20|5»)])", "A.validate_python(t)"),
    "a later assignment": edit("D = {}\nD['n'] = «20|5»", "t[:D['n']]"),
    "the decimal context": edit("decimal.getcontext().prec = «29|28»", "str(decimal.Decimal(1) / 3)"),
    "a default argument": edit("def f(t, *, n=«20|5»): return t[:n]", "f(t)"),
    "a closure": edit("def make(n): return lambda t: t[:n]\nf = make(«20|5»)", "f(t)"),
    "two closures swapped": edit("def make(n): return lambda: n\nf, g = map(make, «(1, 2)|(2, 1)»)", "t[f():g()]"),
    "one of two lambdas on a line": edit("F = [lambda: 1, lambda: 2]\nf = F[«0|1»]", "t[f()]"),
    "a function's attribute": edit("def f(): return f.n\nf.n = «20|5»", "t[:f()]"),
    "a cached function": edit("@functools.lru_cache\ndef f(t): return t[:«20|5»]", "f(t)"),
    "a decorator": edit("def d(f): return functools.wraps(f)(lambda t: f(t)[:«9|5»])\n@d\ndef f(t): return t", "f(t)"),
    "a singledispatch": edit(
        "@functools.singledispatch\ndef f(t): return t\n@f.register\ndef _(t: str): return t[:«20|5»]", "f(t)"
    ),
    "a registered function": edit(
        "RULES = []\ndef rule(f): RULES.append(f)\n@rule\ndef a(t): return t[:«20|5»]", "RULES[0](t)"
    ),
    "a regex compiled on first use": edit("P = «'a'|'b'»\n" + LAZY.format("P"), "f(t)"),
    "a global hidden in a comprehension": edit("n = «20|5»", "str([n for n in range(n)])"),
    "a global found by its name": edit("N = «20|5»", "t[:globals()['N']]"),
    "a function with no source": edit("exec('def f(t): return t[:«20|5»]')", "f(t)"),
    "a class attribute": edit("class K:\n    model_n = «20|5»", "t[:getattr(K, 'model_n')]"),
    "a class attribute set later": edit("class K: pass\nK.n = «20|5»", "t[:K.n]"),
    "a base class": edit("class B:\n    def n(self): return «20|5»\nclass K(B): pass", "t[:K().n()]"),
    "a slot": edit("class K:\n    __slots__ = ['n']\nk = K()\nk.n = «20|5»", "t[:k.n]"),
    "a cached property": edit("class K:\n    @functools.cached_property\n    def n(s): return «20|5»", "t[:K().n]"),
    "a constant in a property": edit("N = «20|5»\nclass K:\n    n = property(lambda s: N)", "t[:K().n]"),
    "a constant in __call__": edit("N = «20|5»\nclass K:\n    def __call__(s): return N\nk = K()", "t[:k()]"),
    "a constant in a static method": edit("N = «20|5»\nclass K:\n    @staticmethod\n    def n(): return N", "K.n()"),
    "an enum's member": edit("E = enum.StrEnum('E', {'A': «'a'|'b'»})", "E.A"),
    "a dataclass": edit("@dataclasses.dataclass(slots=True, frozen=True)\nclass D:\n    n: int\nd = D(«9|5»)", "d.n"),
    "a NamedTuple": edit("class P(NamedTuple):\n    n: int = 1\np = P(«20|5»)", "t[:p.n]"),
    "a TypedDict's bound": edit(
        "N = «20|5»\nclass D(typing.TypedDict):\n    n: Annotated[int, Field(le=N)]", "str(TypeAdapter(D))"
    ),
    "a NewType": edit("N = typing.NewType('N', «int|float»)", "str(TypeAdapter(N).validate_python(t))"),
    "a hash in a class": edit("class K:\n    h = hashlib.md5()\nK.h.update(«b'a'|b'b'»)", "K.h.hexdigest()"),
    "a module in a list": edit("import cmath\nM = [«math|cmath»]", "str(M[0].sqrt(4))"),
    "a class from make_dataclass": from_file("D = dataclasses.make_dataclass('D', [('n', int, setting())])", "D().n"),
    "a private attribute": edit("N = «20|5»\nclass K(Item):\n    _n: int = N", "t[:K()._n]"),
    "a value from a file": from_file("N = setting()", "t[:N]"),
    "a value that a function sets": from_file("N = 0\ndef init():\n    global N\n    N = setting()\ninit()", "t[:N]"),
    "a value beside a lock": from_file("S = types.SimpleNamespace(n=setting(), lock=threading.Lock())", "t[:S.n]"),
    "a value added to an object": from_file(
        "class K:\n    def __init__(self): self.ns = []\n    def add(self, n): self.ns.append(n)\n"
        "k = K()\nk.add(setting())",
        "t[:k.ns[0]]",
    ),
    "a value in a table that grows": from_file("D = {'n': setting()}", "t[:D.setdefault(t, D['n'])]"),
    "a value that pickle leaves out": from_file(
        "class K:\n    def __getstate__(self): return {}\nk = K()\nk.n = setting()", "t[:k.n]"
    ),
    "a class from a factory": from_file(
        "def make(w):\n    @dataclasses.dataclass\n    class K:\n        n: int = w\n    return K\nK = make(setting())",
        "t[:K().n]",
    ),
    "a field's bound from a file": from_file("", "t", field="n: Annotated[int, Field(le=setting())] = 0"),
    "a file that is read on first use": edit(
        "@functools.cache\ndef f(): return pathlib.Path(__file__).with_name('words.txt').read_text()",
        "f()",
        files="--- words.txt\n«a|b»",
    ),
    "the environment, read by the handler": edit(
        "os.environ['NOTE_WIDTH'] = «'9'|'5'»", "__import__('os').getenv('NOTE_WIDTH')"
    ),
    "a set that a regex is made from": edit("S = {'a', 'b', «'c'|'d'»}\nR = re.compile('-'.join(S))", "R.sub('', t)"),
    "a new field": edit(field="«|stars: int = 0»"),
    "a field's default": edit("N = «0|1»", field="stars: int = N"),
    "a field's factory": edit(
        "f = datetime.datetime.«now|today»", field="at: datetime.datetime = Field(default_factory=f)"
    ),
    "a field's exclude": edit("X = «False|True»", field="stars: int = Field(0, exclude=X)"),
    "a field's alias": edit("A = pydantic.AliasChoices('a', «'b'|'c'»)", field="n: int = Field(0, validation_alias=A)"),
    "a field's pattern": edit("P = «'a'|'b'»", field="tag: Annotated[Id, Field(pattern=P)] = 'a'"),
    "a field's choices": edit("C = Literal['a', «'b'|'c'»]", field="tag: C | None = None"),
    "a field's validator": edit(
        "def f(n): return n + «1|2»", field="n: Annotated[int, pydantic.AfterValidator(f)] = 0"
    ),
    "the field that a validator checks": edit(
        "F = «'id'|'text'»", field="@field_validator(F)\n    @classmethod\n    def f(cls, t): return t.lower()"
    ),
    "a constant in a validator": edit(
        "N = «20|5»", field="@field_validator('text')\n    @classmethod\n    def f(cls, t): return t[:N]"
    ),
    "an item's config": edit("C = ConfigDict(str_to_lower=«False|True»)", field="model_config = C"),
    "a nested item": edit("class Tag(Item):\n    name: Annotated[str, Clip(«20|5»)]", field="tag: Tag | None = None"),
    "show": edit(options="show=«5|4»"),
    "keep": edit(options="show=5, keep=«9|8»"),
    "order": edit(options="show=5, order=«'id'|'-id'»"),
    "version": edit(field="n: int", options="show=5«|, version='n'»"),
    "a pin": edit(options="show=5, pins=[Pin('first', id=«'a'|'b'»)]"),
    "an event type": edit(options="show=5, delete_on=«'a'|'b'»"),
    "what an event does": edit(options="show=5, «put_on|patch_on»='a'"),
    "a step that clips": edit(spec="budget=2000, ladder=[ClipText(notes, 'text', to=«20|5», why='')]"),
    "a day's function": edit(field="at: EventTime", below=DAYS.format(7, "Size(n=«1|2»)"), sections="[notes, size]"),
    "the number of days": edit(field="at: EventTime", below=DAYS.format("«7|8»", "None"), sections="[notes, size]"),
    "a subclass in a registry": edit("class B: ...\nclass C(B):\n    n = «20|5»", "t[:B.__subclasses__()[0].n]"),
    "a docstring that is read": edit("def g():\n    '«a|b»'", "g.__doc__ + t"),
    "a helper, imported by name": edit("from wording import polish", "polish(t)", files=HELPER),
    "a helper, in its module": edit("import wording", "wording.polish(t)", files=HELPER),
    "a helper, picked from its module": edit("import wording", "getattr(wording, 'polish')(t)", files=HELPER),
    "a helper, imported late by name": edit(
        "def f():\n    from wording import polish\n    return polish", "f()", files=HELPER
    ),
    "a helper, imported late": edit("def f():\n    import wording as w\n    return w.polish", "f()(t)", files=HELPER),
    "a helper, imported by a call": edit(
        "import importlib", "importlib.import_module('wording').polish(t)", files=HELPER
    ),
    "a hash in another module": edit(
        "from salts import H", "H.hexdigest()", files="--- salts.py\nimport hashlib\nH = hashlib.md5(«b'a'|b'b'»)"
    ),
    "an installed helper": edit("from lib import f", "f(t)", files=LIBRARY),
    "an installed helper, in its module": edit("import lib", "lib.f(t)", files=LIBRARY),
    "an installed helper, imported late": edit("def f(t):\n    import lib\n    return lib.f(t)", "f(t)", files=LIBRARY),
    "what an installed package requires": edit(
        "import top", "top.f(t)", files=installed("top", "--- top.py\nfrom lib import f", "lib>=1") + LIBRARY
    ),
    "an installed package's data": edit(
        "import lib", "lib.f(t)", files=installed("lib", "--- lib/__init__.py\nf = str\n--- lib/words\n«a|b»")
    ),
    "an installed package's setting": edit("import lib\nlib.WIDTH = «20|5»", "lib.f(t)", files=STEADY_LIBRARY),
    "a call that configures an installed package": edit(
        "from lib import configure, f\nconfigure(«20|5»)", "f(t)", files=STEADY_LIBRARY
    ),
    "a call that configures a package, in the block that imports it": edit(
        "try:\n    import lib\n    lib.configure(«20|5»)\nexcept ImportError: pass", "lib.f(t)", files=STEADY_LIBRARY
    ),
    "a deeply nested value": edit("L = [«1|2»]\nfor _ in range(5000): L = [L]", "str(L)"),
    "an installed package's closure": edit("import lib\nf = lib.cutter(«20|5»)", "f(t)", files=STEADY_LIBRARY),
    "an installed package's object": edit("import lib\nc = lib.Cutter(«20|5»)", "t[:c.n]", files=STEADY_LIBRARY),
    "an installed package's client": edit("import lib\nc = lib.Client(«20|5»)", "t[:c.n]", files=STEADY_LIBRARY),
    "an installed package's decorator": edit(
        "import lib\nN = «20|5»\nf = lib.cut(N)(lambda t: t)", "f(t)", files=STEADY_LIBRARY
    ),
}

CHANGE_ONLY_PACKETS = {
    "a derived function": edit(below=COUNT.format("«1|2»"), sections="[notes, size]"),
    "the order of sections": edit(sections="«[notes, tags]|[tags, notes]»"),
    "the order of steps": edit(
        below="steps = [DropItems(notes, why=''), CapItems(tags, to=1, why='')]",
        spec="budget=2000, ladder=steps[::«1|-1»]",
    ),
    "a step that drops a section": edit(spec="budget=2000, ladder=[«|DropSection(notes, why='')»]"),
    "an input": edit(sections="[notes, Input('cited', Note, show=«5|4»)]"),
    "a named packet": edit(spec="budget=2000, packets={'short': Withhold(«notes|tags»)}"),
    "a count": edit(sections="[notes, tags, Record('me', Note, put_on='me', counts={'n': «notes|tags»})]"),
    "a privacy rule": edit(
        below="me = Record('me', Note, put_on='me')",
        sections="[notes, me]",
        spec="budget=2000, privacy=[Withhold(notes, when=Is(me, id=«'a'|'b'»))]",
    ),
}

CHANGE_NOTHING = {
    "the budget": edit(spec="budget=«2000|3000»"),
    "a step's reason": edit(spec="budget=2000, ladder=[DropItems(notes, why=«'old'|'older'»)]"),
    "a comment": edit("«|# A comment.\n\n»def f(t): return t«|  # Another.»", "f(t)"),
    "docstrings": edit("def f(t):\n    «|'Keeps it.'»\n    return t", "f(t)", field="«|'A note.'»"),
    "layout": edit("def f(t): return «t + 'a'|(\n    t\n    + \"a\"\n)»", "f(t)"),
    "an f-string's quotes": edit("def f(t): return «f'{t!r:>{9}} {t}'|f\"{t!r:>{9}} {t}\"»", "f(t)"),
    "an unused constant": edit("«|UNUSED = 1»"),
    "an unused import": edit("«|import html»"),
    "an unrelated function": edit("N = 5\ndef other(): return N + «1|2»", "t[:N]"),
    "a global that has a local's name": edit("t = «1|2»"),
    "a global that has an attribute's name": edit("def strip(): return «1|2»", "t.strip()"),
    "an unrelated helper": edit("import wording", "wording.same(t)", files=HELPER + "def same(t): return t"),
    "a source": edit(below="@source('rows')\ndef rows(row: Note): return [«|{}»]", spec="budget=2000, sources=[rows]"),
    "a script's main block": edit("H = hashlib.md5()", "str(H)", below="if __name__ == '__main__': print(H, «1|2»)"),
    "a logger": edit("log = logging.getLogger(«'a'|__name__»)", "log.info(t) or t"),
    "a lock that is held": edit("L = threading.Lock()\n«|L.acquire()»", "str(L)"),
    "a filled lru_cache": edit("@functools.lru_cache\ndef f(t): return t\n«|x = f('a')»", "f(t)"),
    "a regex that has been compiled": edit(LAZY.format("'a'") + "\n«|f('a')»", "f(t)"),
    "a filled dict": edit("C = {}\ndef f(t):\n    return C.setdefault(t, t)\n«|f('a')»", "f(t)"),
    "a filled dict in a closure": edit(
        "def memo(g):\n    c = {}\n    def h(t):\n        c[t] = g(t)\n        return c[t]\n    return h\n"
        "f = memo(str)\n«|f('a')»",
        "f(t)",
    ),
    "a filled cached_property": edit(
        "class K:\n    @functools.cached_property\n    def n(self): return 5\nk = K()\n«|k.n»", "t[:k.n]"
    ),
    "an attribute filled on first use": edit(
        "class K:\n    def __init__(self): self._n = None\n    def n(self):\n        self._n = self._n or 5\n"
        "        return self._n\nk = K()\n«|k.n()»",
        "t[:k.n()]",
    ),
    "a defaultdict that has been read": edit("D = collections.defaultdict(int, a=1)\n«|D['b']»", "t[:D[t]]"),
    "an item that has been used": edit(below="«|Note(id='a', text='b').model_dump_json()»"),
    "the clock in a factory": edit(field="at: datetime.datetime = Field(default_factory=datetime.datetime.now)"),
    "a path beside the spec": edit("HERE = pathlib.Path(__file__).parent\nTEXT = str(HERE)", "str(HERE / TEXT)"),
    "a list made from a set": edit("S = {'a', 'b', 'c', 'd', 'e'}\nL = list(S)", "str(t in L)"),
    "a pattern made from a set": edit("P = '-'.join({'a', 'b', 'c', 'd'})", field="n: Annotated[Id, Field(pattern=P)]"),
    "a set of enum members": edit("class E(enum.Enum):\n    A, B, C = 'abc'\nS = set(E)", "str(t in S)"),
    "a list that holds itself": edit("L = []\nL.append(L)", "str(L)"),
    "a library's live client": edit("import lib\nc = lib.Client(5)", "t[:c.n]", files=STEADY_LIBRARY),
}
