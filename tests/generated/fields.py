"""Writes one field of an item: its type, marks, validators, alias and default. Also makes its values."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from tests.generated import scalars


@dataclass
class Cuttable:
    """What a step of the ladder may do at a path. It can always drop it."""

    max_chars: int | None = None
    max_items: int | None = None
    least_items: int = 1


@dataclass
class Field:
    name: str
    annotation: str
    value: Callable
    """Makes a value for an event."""
    literals: tuple = ()
    scalar: scalars.Scalar | None = None
    paths: dict = field(default_factory=dict)
    """A `Cuttable` for the field and each one inside it, by the tuple of names below the field."""
    marks: list = field(default_factory=list)
    options: dict = field(default_factory=dict)
    """The arguments of pydantic's `Field`, as source."""
    methods: list = field(default_factory=list)
    places: list = field(default_factory=list)
    """Where an event may put the value, if the field has an alias."""
    is_nullable: bool = False
    is_hidden: bool = False

    @property
    def is_required(self):
        return not self.options.keys() & {"default", "default_factory"}

    @property
    def type(self):
        return f"{self.annotation} | None" if self.is_nullable else self.annotation

    def source(self):
        annotation = f"Annotated[{self.type}, {', '.join(self.marks)}]" if self.marks else self.type
        if list(self.options) == ["default"]:
            return f"{self.name}: {annotation} = {self.options['default']}"
        options = ", ".join(f"{name}={value}" for name, value in self.options.items())
        return f"{self.name}: {annotation}" + (f" = Field({options})" if options else "")


def plain(rng, name, scalar, strict=False):
    paths = (
        {}
        if scalar.is_structural
        else {(): Cuttable(max_chars=scalar.max_chars if scalar is scalars.CLIPPED else None)}
    )
    return Field(name, scalar.annotation, lambda: scalar.value(rng, strict), scalar.literals, scalar, paths)


def event_time(name):
    """A sender sometimes gives a time of its own, which counts only inside a nested item or a `Latest` list."""
    return Field(name, "EventTime", lambda: "2026-03-05T10:00:00+02:00")


def nested(name, item):
    paths = {(): Cuttable()} | item.paths()
    return Field(name, item.name, item.data, paths=paths)


def list_bound(rng):
    """Returns a list's mark, and how a step may cut the list."""
    count = rng.randint(1, 4)
    step = rng.randint(1, count)
    return rng.choice(
        [(f"First({count})", Cuttable(None, count)), (f"Last({count}, {step})", Cuttable(None, count, step))]
    )


def with_nulls(rng, inner):
    """For the values of a list or a map."""
    return replace(inner, annotation=f"{inner.annotation} | None", value=lambda: rng.choice([None, inner.value()]))


def list_of(rng, inner):
    bound, cuttable = list_bound(rng) if rng.random() < 0.8 else ("Field(max_length=5)", Cuttable(None, 5))
    paths = inner.paths | {(): replace(cuttable, max_chars=inner.paths.get((), Cuttable()).max_chars)}

    def value():
        return [inner.value() for _ in range(rng.choice([0, 1, 2, 2, 3, 3, 4, 5] * 4 + [6]))]

    literals = ("[]", *(f"[{literal}]" for literal in inner.literals[:1]))
    paths = {} if inner.scalar and inner.scalar.is_structural else paths
    return Field(inner.name, f"Annotated[list[{inner.annotation}], {bound}]", value, literals, paths=paths)


def map_of(rng, inner):
    def value():
        return {key: inner.value() for key in rng.sample(["z", "A", "é.", "1"], rng.choice([0, 1, 2, 3] * 8 + [4]))}

    return Field(inner.name, f"Annotated[dict[Name, {inner.annotation}], Field(max_length=3)]", value, ("{}",))


def add_default(rng, made):
    """Leaves the field required, or makes it nullable, or gives it a default, or both."""
    made.is_nullable = rng.random() < 0.55
    choices = [*made.literals[:2], *["None"] * 4 * made.is_nullable]
    if not choices or rng.random() < 0.2:
        return
    default = rng.choice(choices)
    if made.scalar is scalars.DATETIME and rng.random() < 0.4:
        made.options["default_factory"] = rng.choice(["datetime.now", "utc_now"])
    elif made.scalar is scalars.UUIDS and rng.random() < 0.02:
        made.options["default_factory"] = "uuid4"
    elif rng.random() < 0.25:
        made.options["default_factory"] = f"lambda: {default}"
    else:
        made.options["default"] = default


def add_alias(rng, made):
    name, box = made.name, "keys" if made.name.startswith("id") else "box"
    option, source, made.places = rng.choice(
        [
            ("alias", f"'{name}-in'", [(f"{name}-in",)]),
            ("validation_alias", f"'{name}In'", [(f"{name}In",)]),
            ("validation_alias", f"AliasChoices('{name}1', '{name}')", [(f"{name}1",), (name,)]),
            ("validation_alias", f"AliasPath('{box}', '{name}')", [(box, name)]),
            ("validation_alias", f"AliasPath('{name}s', 0)", [(f"{name}s", 0)]),
            (
                "validation_alias",
                f"AliasChoices('{name}1', AliasPath('{box}', '{name}'))",
                [(f"{name}1",), (box, name)],
            ),
            ("serialization_alias", f"'{name}Out'", []),
        ]
    )
    if made.annotation == "EventTime" and "AliasPath" in source:
        made.places = []
    else:
        made.options[option] = source


def add_validator(rng, made, config):
    """Before and wrap validators turn JSON into Python, where strict pydantic takes no text for a date or an enum.

    A validator that sees the field's default always takes it.
    """
    scalar, strict, sees_default = made.scalar, "strict=True" in config, "validate_default=True" in config
    shifts = not scalar or (scalar.shifts and not (scalar in scalars.ENUMS and "use_enum_values=True" in config))
    change = "shift" if shifts or (rng.random() < 0.05 and not sees_default) else "tidy"
    choices = [("after", change), ("after", change), ("after", "tidy"), ("after", "tidy" if sees_default else "picky")]
    if not sees_default and not made.name.startswith("id") and rng.random() < 0.2:
        choices.append(("after", "forgetful"))
    if not strict or scalar in (scalars.ID, scalars.CLIPPED, scalars.INT, scalars.FLOAT, scalars.BOOL):
        choices += [("before", "tidy"), ("wrap", f"lambda value, handler: {change}(handler(value))")]
        if scalar:
            choices.append(("wrap", f"lambda value, handler: fallback(value, handler, {scalar.literals[0]})"))
    if scalar in (scalars.ID, scalars.CLIPPED, scalars.LIMITED, scalars.INT, scalars.FLOAT):
        choices.append(("before", "shift"))
    if scalar and scalar.parser and not sees_default:
        choices.append(("plain", f"lambda value: None if value is None else {change}({scalar.parser}(value))"))
    mode, function = rng.choice(choices)
    if rng.random() < 0.5:
        made.marks.append(f"{mode.title()}Validator({function})")
        return
    arguments = "value, handler" if mode == "wrap" else "value"
    made.methods += [
        f"@field_validator('{made.name}', mode='{mode}')",
        f"def check_{made.name}(cls, {arguments}): return ({function})({arguments})",
    ]


def hide(rng, made):
    made.is_hidden = True
    if rng.random() < 0.5:
        made.marks.append("Hidden()")
    else:
        made.options["exclude"] = "True"
