"""Writes item classes, and makes data for them."""

from tests.generated import fields, scalars

CONFIGS = (
    *("strict=True", "str_strip_whitespace=True", "str_to_lower=True", "use_enum_values=True", "extra='forbid'"),
    *("frozen=True", "validate_default=True", "validate_by_name=True", "alias_generator=str.upper"),
    *("serialize_by_alias=True", "validate_assignment=True", "revalidate_instances='always'"),
)
JUNK = ("?", [[]], {"a": {}}, 1.5)


class Item:
    """A class that is being written. `write` adds it to the spec's `lines`, after any classes that it holds."""

    def __init__(self, rng, lines, name):
        self.rng, self.lines, self.name = rng, lines, name
        self.config = [option for option in CONFIGS if rng.random() < 0.12]
        self.is_strict = "strict=True" in self.config
        self.fields, self.methods = {}, []

    def add(self, made, *, required=False, may_hide=True):
        """Adds a field, with a default, an alias, a validator and marks at random."""
        rng = self.rng
        if made.annotation != "EventTime":
            if not required:
                fields.add_default(rng, made)
            if rng.random() < 0.3:
                fields.add_validator(rng, made, self.config)
        if rng.random() < 0.25:
            fields.add_alias(rng, made)
        if may_hide and rng.random() < 0.12:
            fields.hide(rng, made)
        elif made.scalar and rng.random() < 0.05:
            made.marks.append("Structural()")
            made.paths = {}
        self.fields[made.name] = made
        return made

    def add_scalar(self, name, choices=scalars.COMPARABLE, **options):
        rng = self.rng
        scalar = scalars.AMBIGUOUS if choices is scalars.COMPARABLE and rng.random() < 0.003 else rng.choice(choices)
        return self.add(fields.plain(rng, name, scalar, self.is_strict), **options)

    def add_details(self, depth=1):
        """Adds fields of any type, which have no role in the section."""
        rng = self.rng
        for name in rng.sample("abcde", rng.randint(1, 3)):
            made, shape = fields.plain(rng, name, rng.choice(scalars.ANY), self.is_strict), rng.random()
            if depth and shape < 0.2:
                inner = Item(rng, self.lines, self.name + name.upper())
                inner.add_details(depth - 1)
                if rng.random() < 0.15:
                    inner.add(fields.event_time("at"))
                made = fields.nested(name, inner.write())
            if 0.85 < shape < 0.95:
                made = fields.with_nulls(rng, made)
            if shape > 0.9 and made.scalar is not scalars.CLIPPED:
                made = fields.map_of(rng, made)
            elif shape > 0.85 or rng.random() < 0.27:
                made = fields.list_of(rng, made)
            self.add(made)

    def write(self, *, is_patched=False, has_model_validators=True):
        if has_model_validators:
            self._add_model_validator(is_patched)
        if any("TimeZone" in made.annotation for made in self.fields.values()):
            self.config = [option for option in self.config if option != "str_to_lower=True"]
        body = [f"model_config = ConfigDict({', '.join(self.config)})"] if self.config else []
        body += [made.source() for made in self.fields.values()]
        body += [line for made in self.fields.values() for line in made.methods] + self.methods
        self.lines += [f"class {self.name}(Item):", *(f"    {line}" for line in body)]
        return self

    def _add_model_validator(self, is_patched):
        rng = self.rng
        shifting = [name for name, made in self.fields.items() if made.scalar and made.scalar.shifts]
        numbers = [
            name for name in shifting if self.fields[name].scalar in (scalars.INT, scalars.FLOAT, scalars.NUMBER)
        ]
        if shifting and rng.random() < (0.01 if is_patched else 0.15):
            name = rng.choice(shifting)
            change = f"vars(self).update({name}=shift(self.{name})) or self"
            self.methods += ["@model_validator(mode='after')", f"def after(self): return {change}"]
        if numbers and not self.is_strict and rng.random() < 0.15:
            change = f"shift_in(data, '{rng.choice(numbers)}')"
            self.methods += ["@model_validator(mode='before')", f"def before(cls, data): return {change}"]
        if shifting and rng.random() < 0.002:
            self.methods += [f"@field_serializer('{shifting[0]}')", "def text(self, value): return str(value)"]

    def paths(self):
        shown = [made for made in self.fields.values() if not made.is_hidden]
        return {(made.name, *path): cuttable for made in shown for path, cuttable in made.paths.items()}

    def data(self, given=None, share=0.7, only=None):
        """Returns an event's data: the values `given` by field, and about a `share` of the other fields.

        A few are null, junk, or under a name that the class does not take.
        """
        rng, data, given = self.rng, {}, given or {}
        for name, made in self.fields.items():
            if name in given:
                value = given[name]
            elif only is not None or rng.random() > (0.99 if made.is_required and share > 0.5 else share):
                continue
            elif rng.random() < (0.15 if made.is_nullable or not made.is_required or share <= 0.5 else 0.005):
                value = None
            else:
                value = rng.choice(JUNK) if rng.random() < 0.005 else made.value()
            self._place(data, made, value)
        if rng.random() < (0.02 if "extra='forbid'" in self.config else 0.2):
            data["undeclared"] = 1
        return data

    def _place(self, data, made, value):
        places = made.places or [(made.name.upper() if "alias_generator=str.upper" in self.config else made.name,)]
        if self.rng.random() < (0.4 if "validate_by_name=True" in self.config else 0.005 * (value is not None)):
            places = [(made.name,)]
        match self.rng.choice(places):
            case (name,):
                data[name] = value
            case (name, 0):
                data[name] = [value]
            case (name, inner):
                data.setdefault(name, {})[inner] = value
