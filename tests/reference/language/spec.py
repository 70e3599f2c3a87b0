"""A spec: it puts events in order, hands them to its sections, withholds, and passes the result to the packer."""

from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from tests.reference import packer
from tests.reference.language.comparing import comparable
from tests.reference.language.items import Last, allows_none, caps_of, event_time, shown
from tests.reference.language.reading import ABSENT, defaults, model_of, read
from tests.reference.language.rows import Record
from tests.reference.language.sections import Content


class Is:
    def __init__(self, record, **wanted):
        self.record, self.wanted = record, wanted

    def holds(self):
        values = self.record.values()
        usual = defaults(self.record.item, has_time=False)
        return all(
            values[name] is ABSENT
            or comparable(values[name]) == comparable(wanted)
            or (values[name] is None and (usual[name] is ABSENT or comparable(usual[name]) == comparable(wanted)))
            for name, wanted in self.wanted.items()
        )


class Withhold:
    def __init__(self, *targets, when=None):
        self.paths, self.when = [getattr(target, "name", target) for target in targets], when


class Spec:
    def __init__(self, name, *, budget, unit, sections, ladder, timezone=None, privacy=(), packets=None):
        self.budget, self.unit, self.ladder, self.timezone = budget, unit, ladder, timezone
        self.sections = {section.name: section for section in sections}
        self.privacy, self.packets = privacy, packets or {}

    def fold(self, events, received):
        """Returns why each refused event was refused, by its id."""

        def order(event):
            return min(datetime.fromisoformat(event["time"]), received), int(event.get("sequence", -1))

        refused = {}
        for rank, event in enumerate(sorted({event["id"]: event for event in events}.values(), key=order)):
            event_time.set(time := datetime.fromisoformat(event["time"]).astimezone(UTC))
            [section] = [section for section in self.sections.values() if event["type"] in section.readers]
            try:
                section.writes += [(write, rank, time) for write in section.readers[event["type"]](event["data"])]
            except Exception as error:
                refused[event["id"]] = repr(error)
        return refused

    def valid_inputs(self, name, items, now):
        def is_valid(item):
            try:
                return bool(read(self.sections[name].item, item, fills_time=False))
            except Exception:
                return False

        event_time.set(now)
        return list(filter(is_valid, items))

    def states(self, now, inputs, packet_name):
        """Returns every body that the ladder passes through."""
        private = {path for rule in self.privacy if rule.when.holds() for path in rule.paths}
        left_out = set(self.packets.get(packet_name, Withhold()).paths)
        open_request, request = Request(self, now, inputs, set()), Request(self, now, inputs, private)
        sections, withheld = {}, []
        for name, section in self.sections.items():
            sections[name] = request.packed(section, left_out)
            if private or left_out:
                withheld += _missing(section, open_request.packed(section, set()), sections[name])
        return packer.states(sections, self.ladder, withheld)


def _missing(section, whole, packed):
    """Names what a section would show, and does not."""
    fails_anyway = whole.dropped and packed.dropped and not packed.withheld
    if fails_anyway or not (whole.dropped or packer.holds_something(whole.value)):
        return []
    if packed.withheld or packed.dropped or packed.value in (None, []):
        return [section.name]
    missing = _filled_fields(section, whole) - _filled_fields(section, packed)
    names = [*section.item.model_fields, *getattr(section, "counts", ())]
    return [f"{section.name}.{name}" for name in names if name in missing]


def _filled_fields(section, packed):
    items = (
        packed.value[: max(packed.show, section.most_shown)] if isinstance(packed.value, list) else [packed.value or {}]
    )
    return {name for item in items for name, value in item.items() if packer.holds_something(value)}


class Request:
    """The contents of each section for one clock and one set of inputs. `private` is what privacy withholds."""

    def __init__(self, spec, now, inputs, private):
        self.now, self.inputs, self.zone = now, inputs, UTC
        if spec.timezone:
            record, field = spec.timezone.split(".")
            zone = spec.sections[record].values()[field]
            self.zone = ZoneInfo(zone) if isinstance(zone, str) else UTC
        self.today = now.astimezone(self.zone).date()
        touched = {path.split(".")[0] for path in private}
        days = [section for section in spec.sections.values() if getattr(section, "per", None) == "day"]
        self.private = private | {day.name for day in days if any(need.name in touched for need in day.needs)}

    def visible(self, section):
        """Returns a section as derived sections see it."""
        if section.name in self.private:
            return Content([])
        content = section.content(self)
        items = [self.without_private(section, item) for item in content.items]
        if isinstance(section, Record):
            items = [item for item in items if any(value is not None for value in vars(item).values())]
        return replace(content, items=items)

    def without_private(self, section, item):
        """A field that is withheld has no value if it allows that, and else its default."""
        names = [name for name in vars(item) if f"{section.name}.{name}" in self.private]
        blank = {name: defaults(section.item, has_time=False)[name] for name in names}
        blank = {name: None if allows_none(section.item, name) or v is ABSENT else v for name, v in blank.items()}
        return model_of(section.item, vars(item) | blank)

    def packed(self, section, left_out):
        content, left_out = section.content(self), left_out | self.private
        value, show = shown(content.items), max(section.most_shown, sum(content.pinned))
        value = [{name: v for name, v in one.items() if f"{section.name}.{name}" not in left_out} for one in value]
        if isinstance(section, Record):
            counted = {name: one for name, one in section.counts.items() if one.name not in self.private}
            value = (value[0] if value else {}) | {name: len(one.content(self).items) for name, one in counted.items()}
        elif not section.is_list:
            value = value[0] if value else None
        elif isinstance(section.show, Last):
            show = packer.in_steps(len(value), show, section.show.in_steps_of)
        flags = {"dropped": content.has_failed, "withheld": section.name in left_out, "partial": content.is_partial}
        return packer.Section(
            value, show, caps_of(section.item), content.pinned, isinstance(section.show, Last), **flags
        )
