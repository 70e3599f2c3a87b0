"""The public names. Import them from `daypack`."""

from daypack.async_pack import AsyncDaypack
from daypack.builder.fitting.fit import fit
from daypack.builder.fitting.packet import Packet
from daypack.client.remote import AsyncClient, Client
from daypack.importing.debezium import Debezium
from daypack.importing.segment import Segment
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
from daypack.projections.ingest.result import Published
from daypack.projections.schema.items import (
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
from daypack.projections.sections.changes import Delete, Patch, Put
from daypack.projections.sections.collection import EVERY, Collection, Pin
from daypack.projections.sections.days import Bucket
from daypack.projections.sections.derived import Views, buckets, derived
from daypack.projections.sections.groups import Groups
from daypack.projections.sections.input import Input
from daypack.projections.sections.latest import Latest
from daypack.projections.sections.record import Record
from daypack.projections.sections.totals import Count, Mean, Sum, Totals
from daypack.projections.spec.ladder import CapItems, CapList, ClipText, DropField, DropItems, DropSection
from daypack.projections.spec.sources import Import, source, stable_id
from daypack.projections.spec.spec import Spec
from daypack.projections.spec.withholding import Is, Withhold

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
