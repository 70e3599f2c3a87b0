"""Writes a section of each stored kind, with the writes that a user might send to it."""

from dataclasses import dataclass, field, replace

from tests.generated import fields, handlers, scalars
from tests.generated.items import Item


@dataclass
class Section:
    name: str
    kind: str
    item: Item | None
    paths: dict
    """What steps may cut, by the tuple of names that leads to it."""
    writes: list = field(default_factory=list)
    """Each is an event's type and data."""
    keys: list = field(default_factory=list)
    pins: list = field(default_factory=list)
    is_list: bool = True
    is_structural: bool = False
    shows_every_item: bool = False
    has_days: bool = False
    is_patched: bool = False
    has_handlers: bool = False
    inputs: list | None = None


def record(rng, lines, name, others):
    item = Item(rng, lines, name.upper())
    item.add_details(2)
    item.add_scalar("flag")
    item.add_scalar("zone", [scalars.ZONE])
    section = Section(name, "Record", item, {}, is_list=False)
    options = _writable(rng, section)
    counted = [one.name for one in others if one.kind in ("Collection", "Groups", "Totals")]
    if counted and rng.random() < 0.4:
        options["counts"] = f"{{'count': {rng.choice(counted)}}}"
    _declare(lines, section, options | _structural(rng, section))
    _add_writes(rng, lines, section, options, rng.randrange(7))
    return section


def collection(rng, lines, name, others):
    item = Item(rng, lines, name.upper())
    section, options = Section(name, "Collection", item, {}), {}
    if rng.random() < 0.1:
        section.keys, section.has_days = [item.add_scalar("id", [scalars.DATE], required=True, may_hide=False)], True
    elif rng.random() < 0.85:
        _add_keys(rng, section)
    item.add_details(2)
    if rng.random() < 0.7:
        options["order"] = _order(rng, item) if rng.random() < 0.7 else rng.choice(["'newest'", "'oldest'"])
    options["show"] = rng.choice(["EVERY", *[show(rng)] * 7])
    section.shows_every_item = options["show"] == "EVERY"
    if options["show"].isdigit() and rng.random() < 0.35:
        pinned, section.pins = item.add_scalar("pin"), ["first", "second"][: rng.randint(1, 2)]
        pins = [f"Pin('{pin}', pin=[{value}])" for pin, value in zip(section.pins, pinned.literals, strict=False)]
        if rng.random() < 0.3:
            other = item.add_scalar("pin2")
            pins[-1] = f"{pins[-1][:-1]}, pin2=[{', '.join(other.literals[:2])}])"
        options["pins"] = f"[{', '.join(pins)}]"
    if not section.shows_every_item and rng.random() < 0.3:
        options["keep"] = rng.choice([5, 6, 50])
    if len(section.keys) == 1 and not section.has_days and rng.random() < 0.1:
        section.keys[0].is_nullable, section.keys[0].options["default"] = True, "None"
    options |= _writable(rng, section)
    _declare(lines, section, options)
    _add_writes(rng, lines, section, options, rng.randrange(3, 18))
    return section


def latest(rng, lines, name, others):
    item, list_name = Item(rng, lines, name.upper()), rng.choice(["items", "plan"])
    item.add_details()
    if rng.random() < 0.2:
        item.add(fields.event_time("at"))
    section = Section(name, "Latest", item, item.write().paths())
    _declare(lines, section, {"put_on": f"'{name}.put'", "show": show(rng), "field": repr(list_name)})
    section.writes = [(f"{name}.put", {list_name: [item.data() for _ in range(rng.randrange(6))]}) for _ in range(3)]
    return section


def groups(rng, lines, name, others):
    item, entry = Item(rng, lines, name.upper()), Item(rng, lines, f"{name.upper()}Entry")
    section, options = Section(name, "Groups", item, {}), {"put_on": f"'{name}.put'", "show": show(rng)}
    _add_keys(rng, section)
    entry.add_details()
    if rng.random() < 0.3:
        entry.add(fields.event_time("at"))
    entry_keys = [entry.add_scalar("part", required=True, may_hide=False)] if rng.random() < 0.5 else []
    if entry_keys:
        entry_keys[0].paths = {}
        options |= {"entry_key": "'part'", "delete_on": f"'{name}.delete'"}
    bound, cuttable = fields.list_bound(rng)
    paths = {(): cuttable} | entry.write().paths()
    item.fields["entries"] = fields.Field("entries", f"Annotated[list[{entry.name}], {bound}]", list, paths=paths)
    section.paths = item.write(has_model_validators=False).paths()
    _declare(lines, section, options)
    keys, parts = _some_keys(section.keys, 4), _some_keys(entry_keys, 5)
    for _ in range(rng.randrange(3, 16)):
        deletes = entry_keys and rng.random() < 0.2
        key, rest = item.data(rng.choice(keys), only=()), entry.data(rng.choice(parts), only=() if deletes else None)
        section.writes.append((f"{name}.{'delete' if deletes else 'put'}", key | rest))
    return section


def totals(rng, lines, name, others):
    added = Item(rng, lines, f"{name.upper()}Added")
    section = Section(name, "Totals", added, {})
    _add_keys(rng, section)
    amount = added.add_scalar("amount", scalars.AMOUNTS)
    added.write()
    is_whole = amount.scalar in (scalars.WHOLE, scalars.BOOL)
    figures = {
        "count": "Annotated[int, Count()]",
        "sum": f"Annotated[{'int' if is_whole else 'float'}, Sum('amount')]",
        "mean": f"Annotated[float | None, Mean('amount'{rng.choice(['', ', decimals=2', ', decimals=1'])})]",
        "whole": "Annotated[int | None, Mean('amount', decimals=0)]",
    }
    chosen = rng.sample(sorted(figures), rng.randint(1, 3))
    keys = [replace(key, marks=[m for m in key.marks if m == "Structural()"], options={}) for key in section.keys]
    lines.append(f"class {name.upper()}(Item, use_enum_values={'use_enum_values=True' in added.config}):")
    lines += [f"    {key.source()}" for key in keys]
    lines += [f"    {figure}: {figures[figure]}" for figure in chosen]
    order = rng.choice(["", "-"]) + rng.choice([*chosen, "id"])
    section.paths = {(figure,): fields.Cuttable() for figure in chosen}
    _declare(lines, section, {"of": added.name, "add_on": f"'{name}.add'", "order": repr(order), "show": show(rng)})
    keys = _some_keys(section.keys, 6)
    section.writes = [(f"{name}.add", added.data(rng.choice(keys))) for _ in range(rng.randrange(3, 14))]
    section.item = None
    return section


def given(rng, lines, name, others):
    item = Item(rng, lines, name.upper())
    item.add_details()
    options = {"show": show(rng)} | ({"order": _order(rng, item)} if rng.random() < 0.8 else {})
    section = Section(name, "Input", item, item.write().paths())
    section.inputs = [item.data() for _ in range(rng.randrange(8))]
    _declare(lines, section, options)
    return section


KINDS = [record, record, collection, collection, collection, collection, latest, groups, totals, given]


def _declare(lines, section, options):
    if section.keys:
        options = {"key": _names(key.name for key in section.keys)} | options
    arguments = "".join(f", {name}={value}" for name, value in options.items())
    lines.append(f"{section.name} = {section.kind}('{section.name}', {section.name.upper()}{arguments})")


def _names(names):
    names = list(names)
    return repr(names[0] if len(names) == 1 else tuple(names))


def show(rng):
    count = rng.randint(1, 5)
    return f"Last({count}, in_steps_of={rng.randint(1, count)})" if rng.random() < 0.25 else str(count)


def _order(rng, item):
    names = [item.add_scalar(name).name for name in ["rank", "tie"][: rng.randint(1, 2)]]
    return _names(rng.choice(["", "-"]) + name for name in names)


def _structural(rng, section):
    has_lists = any("list[" in line for line in section.item.lines)
    section.is_structural = not has_lists and rng.random() < 0.3
    return {"structural": True} if section.is_structural else {}


def _add_keys(rng, section):
    for name in ["id", "id2"][: rng.choice([1, 1, 1, 2])]:
        section.keys.append(section.item.add_scalar(name, required=True, may_hide=False))
        section.keys[-1].paths = {}


def _some_keys(keys, count):
    return [{key.name: key.value() for key in keys} for _ in range(count)]


def _writable(rng, section):
    """Finishes the item of a record or a collection. Returns the arguments that say how it is written to."""
    item, name, options = section.item, section.name, {}
    has_rows = section.kind == "Record" or section.keys
    if not section.has_days and rng.random() < 0.4:
        item.add(fields.event_time("at"))
        section.has_days = section.kind == "Collection"
    if has_rows and rng.random() < 0.3:
        options["version"] = _names(item.add_scalar(v, required=True).name for v in ["v", "v2"][: rng.randint(1, 2)])
    section.is_patched = has_rows and not any(key.is_nullable for key in section.keys) and rng.random() < 0.65
    for action, is_used in ("put", rng.random() < 0.9), ("patch", section.is_patched), ("delete", has_rows):
        if is_used or (action == "put" and not section.is_patched):
            options[f"{action}_on"] = f"'{name}.{action}'"
    for key in section.keys:
        key.paths = {}
    section.paths = item.write(is_patched=section.is_patched).paths()
    return options


def _add_writes(rng, lines, section, options, count):
    item, keys = section.item, _some_keys(section.keys, rng.randint(2, 7))
    versions = [item.fields[name] for name in ("v", "v2") if name in item.fields]
    actions = [action for action in ("put", "put", "put", "patch", "patch", "delete") if f"{action}_on" in options]
    handled = handlers.write(rng, lines, section, [*section.keys, *versions]) if rng.random() < 0.45 else {}
    section.has_handlers = bool(handled)
    for _ in range(count):
        action = rng.choice([*actions, *handled, *handled])
        values = rng.choice(keys) | _some_keys(versions, 1)[0]
        if action in handled:
            data = handled[action].data(values)
        elif action == "put" and any(key.is_nullable for key in section.keys) and rng.random() < 0.4:
            data = item.data(values | {"id": None})
        else:
            data = item.data(values, share=0.4 if action == "patch" else 0.7, only=() if action == "delete" else None)
        section.writes.append((f"{section.name}.{action}", data))
