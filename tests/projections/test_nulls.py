"""A null gives the same result wherever it stands, whatever validators its field has and whatever is beside it."""

from datetime import datetime
from typing import Annotated

import pytest
from pydantic import AfterValidator, AliasPath, BeforeValidator, Field, PlainValidator, create_model

from daypack import BadEvents, Item, Name, Record, Spec
from daypack.testing import event, packet_from

NOW = "2026-03-03T12:00:00Z"
PassesNull = Annotated[int, PlainValidator(lambda value: value)]


def record_after(field, *events, **config):
    item = create_model("Row", __base__=Item, __cls_kwargs__=config, value=field, other=(int, 1))
    record = Record("record", item, put_on="put", patch_on="patch")
    return packet_from(Spec("s", budget=999, sections=[record]), events, now=NOW).data["record"]


@pytest.mark.parametrize("other", [{}, {"other": None}])
@pytest.mark.parametrize("write", ["put", "patch"])
@pytest.mark.parametrize(
    ("kind", "alias", "given", "null"),
    [
        (PassesNull, None, {"value": 9}, {"value": None}),
        (int, AliasPath("values", 0), {"values": [9]}, {"values": [None, 3]}),
        (int, AliasPath("box", "value"), {"box": {"value": 9}}, {"box": {"value": None}}),
    ],
)
def test_null_gives_the_default_past_a_validator_and_along_an_alias_path(kind, alias, given, null, write, other):
    events = event("put", **given), event(write, **null, **other)
    assert record_after((kind, Field(5, validation_alias=alias)), *events, extra="forbid") == {"value": 5, "other": 1}


@pytest.mark.parametrize("other", [{}, {"other": None}])
def test_a_null_that_a_map_allows_or_a_required_fields_validator_mends_does_not_depend_on_its_neighbours(other):
    scores = Annotated[dict[Name, int | None], Field(max_length=3)]
    assert record_after(scores, event("put", value={"a": None}, **other))["value"] == {"a": None}
    mended = Annotated[int, BeforeValidator(lambda value: value or 0)]
    assert record_after(mended, event("put", value=None, **other))["value"] == 0


def test_null_in_a_patch_gives_a_default_of_the_present_the_patchs_time():
    events = event("put", "2026-03-01T12:00:00Z"), event("patch", "2026-03-02T12:00:00Z", value=None)
    assert record_after((datetime, Field(default_factory=datetime.now)), *events)["value"] == "2026-03-02T12:00:00"


@pytest.mark.parametrize("write", ["put", "patch"])
@pytest.mark.parametrize("default", [..., 5])
def test_a_validator_that_returns_none_where_that_is_not_allowed_refuses_the_event(default, write):
    forgets_to_return = Annotated[int, AfterValidator(lambda value: None)]
    with pytest.raises(BadEvents, match=r"data\.value: its validator returned None"):
        record_after((forgets_to_return, default), event(write, value=9))
