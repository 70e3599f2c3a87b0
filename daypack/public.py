"""The public names. Import them from `daypack`."""

from daypack.async_pack import AsyncDaypack
from daypack.builder.fit import fit
from daypack.builder.packet import Packet
from daypack.builder.published import Published
from daypack.client.remote import AsyncClient, Client
from daypack.debezium import Debezium
from daypack.instruction import INSTRUCTION
from daypack.pack import Daypack
from daypack.projections.errors import (
    BadEvents,
    BadRequest,
    DaypackError,
    Denied,
    FloorError,
    SectionFailed,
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
from daypack.projections.sections.changes import Delete, Patch, Put
from daypack.projections.sections.collection import EVERY, Collection, Pin
from daypack.projections.sections.days import Bucket
from daypack.projections.sections.derived import Views, buckets, derived
from daypack.projections.sections.groups import Groups
from daypack.projections.sections.input import Input
from daypack.projections.sections.latest import Latest
from daypack.projections.sections.record import Record
from daypack.projections.sections.totals import Count, Mean, Sum, Totals
from daypack.projections.sources import Import, source, stable_id
from daypack.projections.spec import Spec
from daypack.projections.withholding import Is, Withhold
from daypack.segment import Segment

__all__ = [
    "EVERY",
    "INSTRUCTION",
    "AsyncClient",
    "AsyncDaypack",
    "BadEvents",
    "BadRequest",
    "Bucket",
    "CapItems",
    "CapList",
    "Client",
    "Clip",
    "ClipText",
    "Collection",
    "Count",
    "Daypack",
    "DaypackError",
    "Debezium",
    "Delete",
    "Denied",
    "DropField",
    "DropItems",
    "DropSection",
    "EventTime",
    "First",
    "FloorError",
    "Groups",
    "Hidden",
    "Id",
    "Import",
    "Input",
    "Is",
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
    "SectionFailed",
    "Segment",
    "Spec",
    "SpecError",
    "StoreError",
    "Structural",
    "Sum",
    "TimeZone",
    "Totals",
    "Unavailable",
    "Views",
    "Withhold",
    "buckets",
    "derived",
    "fit",
    "source",
    "stable_id",
]
