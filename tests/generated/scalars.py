"""The plain types that a field may have, each with a few values that tie, or that sort otherwise as text."""

from dataclasses import dataclass

from tests.support.events import CHARACTERS


@dataclass(frozen=True)
class Scalar:
    """`values` are as an event has them. `literals` are Python source, for defaults, pins and conditions."""

    annotation: str
    values: tuple
    literals: tuple
    lax: tuple = ()
    """Values that only pydantic's lax mode takes."""
    parser: str | None = None
    """A function for a plain validator."""
    shifts: bool = True
    """Whether `shift` keeps a value in the type."""
    is_structural: bool = False
    max_chars: int | None = None

    def value(self, rng, strict):
        if self.max_chars and rng.random() < 0.6:
            text = "".join(rng.choices(CHARACTERS, k=rng.randrange(25)))
            return text if "Clip" in self.annotation else text[: self.max_chars - rng.choice((0, 2, 2, 2))]
        return rng.choice(self.lax if self.lax and rng.random() < (0.01 if strict else 0.2) else self.values)


def _enum(name, *values):
    return Scalar(name, values, (f"{name}.A", f"{name}.B", f"{name}.C"), parser=name)


def _text(annotation, **options):
    values = ("a", "A", " a ", "b", "10", "9", "é", "Straße", "\uffff", "😀", 'q"\\', "a\x00b", "a b")
    return Scalar(annotation, values, ("'a'", "'b'", "'10'", "'STRASSE'"), (10, ""), parser="str", **options)


def _union(annotation, *parts, shifts=True):
    values = tuple(value for part in parts for value in part.values[:5])
    literals = tuple(part.literals[0] for part in parts)
    return Scalar(annotation, values, literals, shifts=shifts, is_structural=any(p.is_structural for p in parts))


ID, NAME = _text("Id", is_structural=True), _text("Name", is_structural=True)
CLIPPED, LIMITED = _text("Annotated[str, Clip(14)]", max_chars=14), _text("constr(max_length=20)", max_chars=20)
INT = Scalar("int", (1, 10, 9, -2, 0, -10, 2**53, 2**53 + 1, 1 - 2**63), ("1", "10", "0"), ("10", 9.0, True), "int")
UNSIGNED = [
    Scalar(f"Annotated[int, Field(ge=0, {top})]", (2**63, 2**64 - 1, 0, 7, 2**63 - 1), ("2**63", "7"), ("7", 2**64))
    for top in ("le=2**64 - 1", "lt=2**64")
]
FLOAT = Scalar("float", (1.0, 10, 9.5, -0.25, 1, 0.1, 0.0, -0.0, 12.5), ("1.0", "9.5", "0.0"), ("9.5",), "float")
BOOL = Scalar("bool", (True, False), ("True", "False"), ("yes", 0))
DATE = Scalar(
    "date",
    ("2026-03-10", "2026-03-09", "2026-03-11", "2026-03-01", "2026-02-27", "0999-12-31"),
    ("date(2026, 3, 10)", "date(2026, 3, 9)"),
    ("2026-03-09T00:00:00Z",),
    "date.fromisoformat",
)
TIME = Scalar(
    "time",
    ("09:30:00", "09:30:00.5", "10:30:00+01:00", "09:30:00Z", "23:00:00", "11:00:00+05:30"),
    ("time(9, 30)", "time(23)"),
    ("09:30",),
)
DATETIME = Scalar(
    "datetime",
    (
        *("2026-03-01T12:00:00Z", "2026-03-01T21:00:00+09:00", "2026-03-01T12:00:00.5Z", "2026-03-01T12:00:00"),
        *("2026-03-01T08:00:00-05:00", "2026-03-01T17:00:00+05:30", "1969-12-31T23:59:59Z"),
    ),
    ("datetime(2026, 3, 1, 12, tzinfo=UTC)", "datetime(2026, 3, 1, 13)"),
    (1772366400,),
    "datetime.fromisoformat",
)
UUIDS = Scalar(
    "UUID",
    tuple(f"00000000-0000-0000-0000-0000000000{end}" for end in ("0a", "0A", "09", "10", "ff")),
    ("UUID(int=10)", "UUID(int=9)"),
    ("0" * 31 + "a",),
)
WORDS = Scalar("Literal['low', 'High', 'mid']", ("low", "High", "mid"), ("'low'", "'High'"), shifts=False)
MIXED = Scalar("Literal[10, 9, 'x']", (10, 9, "x"), ("10", "'x'"), shifts=False)
ZONE = Scalar(
    "TimeZone",
    ("Asia/Tokyo", "America/Los_Angeles", "UTC", "Pacific/Kiritimati", "Asia/Kolkata"),
    ("'Asia/Tokyo'", "'UTC'"),
    shifts=False,
    is_structural=True,
)
ENUMS = [
    _enum("Colour", "red", "Green", "blue"),
    _enum("Mood", "sad", "glad", "10"),
    _enum("Level", 10, 9, -1),
    _enum("Rate", 10.5, 2.0, 0.25),
]
NUMBER = _union("int | float", INT, FLOAT)
UNIONS = [
    NUMBER,
    _union("int | Id", INT, ID),
    _union("float | datetime", FLOAT, DATETIME),
    _union("Literal['low', 'High', 'mid'] | int", WORDS, INT, shifts=False),
    _union("Name | float", NAME, FLOAT),
]
AMBIGUOUS = Scalar(
    "datetime | Name",
    ("2026-03-01T12:00:00.5Z", "2026-03-01T12:00:00+00:00", *NAME.values),
    NAME.literals,
    is_structural=True,
)
"""Its JSON does not tell its types apart, so it cannot be compared. No text here is just as a time is written."""

COMPARABLE = [
    ID,
    ID,
    NAME,
    LIMITED,
    INT,
    *UNSIGNED,
    FLOAT,
    BOOL,
    DATE,
    TIME,
    DATETIME,
    DATETIME,
    UUIDS,
    WORDS,
    MIXED,
    ZONE,
]
COMPARABLE += [*ENUMS, *UNIONS]
ANY = [*COMPARABLE, AMBIGUOUS, *[CLIPPED] * 6]
WHOLE = Scalar("int", (1, 10, 9, -2, 0, 3, 10**12, 10**12 - 1), ("1",), ("10", 10**12 + 1), "int")
DECIMAL = Scalar("float", (0.285, 0.1, 0.2, 0.1000004, 1.005, -7.25, 3), ("0.5",), ("0.3",), "float")
AMOUNTS = [WHOLE, DECIMAL, DECIMAL, BOOL, _union("int | float", WHOLE, DECIMAL)]
