"""The public names. Import them from `daypack`."""

from daypack.builder.packet import Packet
from daypack.builder.published import Published
from daypack.pack import Daypack
from daypack.projections.errors import (
    BadEvents,
    BadRequest,
    DaypackError,
    FloorError,
    SpecError,
    StoreError,
    Unavailable,
)
from daypack.projections.items import (
    Clip,
    EventTime,
    First,
    Hidden,
    Id,
    Item,
    Last,
    Name,
    Structural,
    TimeZone,
)
from daypack.projections.ladder import CapItems, CapList, ClipText, DropField, DropItems, DropSection
from daypack.projections.sections.collection import EVERY, Collection, Pin
from daypack.projections.sections.input import Input
from daypack.projections.sections.keyed import Delete, Patch, Put
from daypack.projections.sections.latest import Latest
from daypack.projections.sections.record import Record
from daypack.projections.sections.totals import Count, Mean, Sum, Totals
from daypack.projections.sources import source
from daypack.projections.spec import Spec

__all__ = [
    "EVERY",
    "BadEvents",
    "BadRequest",
    "CapItems",
    "CapList",
    "Clip",
    "ClipText",
    "Collection",
    "Count",
    "Daypack",
    "DaypackError",
    "Delete",
    "DropField",
    "DropItems",
    "DropSection",
    "EventTime",
    "First",
    "FloorError",
    "Hidden",
    "Id",
    "Input",
    "Item",
    "Last",
    "Latest",
    "Mean",
    "Name",
    "Packet",
    "Patch",
    "Pin",
    "Published",
    "Put",
    "Record",
    "Spec",
    "SpecError",
    "StoreError",
    "Structural",
    "Sum",
    "TimeZone",
    "Totals",
    "Unavailable",
    "source",
]
