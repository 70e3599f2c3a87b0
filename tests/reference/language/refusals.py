"""The documented reasons to refuse a spec, of those that a generated one can have."""

from datetime import datetime
from uuid import uuid4

from tests.reference.language.computed import Derived
from tests.reference.language.items import event_time_fields, field_types


def reasons_to_refuse(spec):
    compared = [(rule.when.record.item, name) for rule in spec.privacy for name in rule.when.wanted]
    for section in spec.sections.values():
        compared += section.compared_fields()
        for item in _classes_in(section.item) + _classes_in(getattr(section, "added", section.item)):
            if any(field.default_factory is uuid4 for field in item.model_fields.values()):
                yield "a default that differs from run to run"
            if item.__pydantic_decorators__.field_serializers:
                yield "a serializer"
        modes = [validator.info.mode for validator in section.item.__pydantic_decorators__.model_validators.values()]
        if getattr(section, "is_patched", False) and "after" in modes:
            yield "an after model validator on an item that is patched"
    for item, name in compared:
        if {one.base for one in field_types(item)[name]} >= {datetime, str}:
            yield "a compared union whose JSON does not tell its types apart"
    read = {need.name for section in spec.sections.values() if isinstance(section, Derived) for need in section.needs}
    for rule in spec.privacy:
        record = rule.when.record
        required = {name for name, field in record.item.model_fields.items() if field.is_required()}
        if (record.is_patched or record.has_handlers) and required - {*record.version, *event_time_fields(record.item)}:
            yield "a condition on a patched record with a required field"
        for name, _, field in (path.partition(".") for path in rule.paths):
            if field and name in read and spec.sections[name].item.model_fields[field].is_required():
                yield "a withheld required field that a derived section reads"


def _classes_in(item):
    firsts = [types[0] for types in field_types(item).values()]
    inner = [
        first.inner[0] if hasattr(first.base, "__origin__") and first.base.__origin__ is list else first
        for first in firsts
    ]
    return [item, *(found for one in inner if one.is_item for found in _classes_in(one.base))]
