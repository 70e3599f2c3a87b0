"""What a spec imports in place of `daypack`."""

from tests.reference.language.computed import Bucket, Views, buckets, derived  # noqa: F401
from tests.reference.language.items import (  # noqa: F401
    Clip,
    EventTime,
    Field,
    First,
    Hidden,
    Id,
    Item,
    Last,
    Name,
    Structural,
    TimeZone,
)
from tests.reference.language.lists import Count, Groups, Input, Latest, Mean, Sum, Totals  # noqa: F401
from tests.reference.language.rows import EVERY, Collection, Delete, Patch, Pin, Put, Record  # noqa: F401
from tests.reference.language.spec import Is, Spec, Withhold  # noqa: F401
from tests.reference.language.steps import CapItems, CapList, ClipText, DropField, DropItems, DropSection  # noqa: F401
