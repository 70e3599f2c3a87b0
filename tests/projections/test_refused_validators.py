"""Validators and serializers that Daypack could not run as pydantic does are refused when declared."""

from datetime import datetime
from typing import Annotated

import pytest
from pydantic import (
    AfterValidator,
    Field,
    PlainSerializer,
    create_model,
    field_serializer,
    field_validator,
    model_validator,
)

from daypack import (
    Count,
    Id,
    Item,
    SpecError,
    Sum,
    Totals,
)
from tests.support.one_section import ByModelValidator, Euros, Meal, in_utc, rows_of


class FillsIn(Item):
    id: Id
    marketing: bool = True

    @model_validator(mode="before")
    @classmethod
    def from_opt_out(cls, data):
        return {"marketing": not data.get("optOut"), **data}


def with_a_local_import():
    import time as clock

    return create_model("Row", __base__=Item, id=Id, at=(int, Field(default_factory=lambda: int(clock.time()) // 99)))


class DatedByValidator(Item):
    id: Id
    at: Annotated[datetime | None, AfterValidator(lambda at: at or in_utc())] = Field(None, validate_default=True)


class WithSerializer(Item):
    id: Id

    @field_serializer("id")
    def repeated(self, key):
        return key * 1000


class ReadsAnotherField(Item):
    id: Id
    low: int = 0
    high: int = 9

    @field_validator("high")
    @classmethod
    def above(cls, high, info):
        return max(high, info.data["low"])


class Spent(Item):
    id: Id
    payments: Annotated[int, Count()]
    eur: Annotated[Euros, Sum("kcal")]


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: rows_of(WithSerializer), "has a serializer"),
        (lambda: rows_of(create_model("Row", __base__=Item, id=Annotated[Id, PlainSerializer(str)])), "a serializer"),
        (lambda: rows_of(FillsIn), r"FillsIn\.from_opt_out needs a whole item"),
        (lambda: rows_of(with_a_local_import()), "differs from run to run"),
        (lambda: rows_of(DatedByValidator), "differs from run to run"),
        (lambda: rows_of(ByModelValidator), r"ByModelValidator\.lowered needs a whole item"),
        (lambda: rows_of(ReadsAnotherField), "the validator of 'high' needs a whole item"),
        (lambda: Totals("t", Spent, of=Meal, add_on="a", key="id", order="id", show=1), "'eur' would never run"),
    ],
)
def test_code_that_could_not_be_run_as_pydantic_runs_it_is_refused(declare, message):
    with pytest.raises(SpecError, match=message):
        declare()
