"""The bounds that the coach's sections share."""

from typing import Annotated

from pydantic import Field

from daypack import Clip

HISTORY_MONTHS = 6
HISTORY_DAYS = 31 * HISTORY_MONTHS

Label = Annotated[str, Clip(100)]
Note = Annotated[str, Clip(500)]
Amount = Annotated[float, Field(ge=0, le=1_000_000)]
Whole = Annotated[int, Field(ge=0, le=1_000_000)]
