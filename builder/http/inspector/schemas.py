"""The types of the inspector's responses, and the JSON Schemas of its requests and responses."""

from dataclasses import dataclass, fields, make_dataclass

import msgspec

from daypack.builder.analysis.explain import Explanation
from daypack.builder.analysis.margins import Margins
from daypack.builder.http.schemas import ATTRIBUTES, TEXT, Schema, option_schemas, ref
from daypack.projections.backend import Status
from daypack.projections.fold.dead_letters import DeadLetter
from daypack.projections.spec.spec import Spec


@dataclass(frozen=True)
class Outline:
    """A summary of the spec: its name, its budget, and the packets and inputs that a request may name."""

    name: str
    budget: int
    unit: str
    max_budget: int | None
    packets: list[str]
    inputs: list[str]


@dataclass(frozen=True)
class Users:
    """Some users, from the start of the log."""

    users: list[str]


@dataclass(frozen=True)
class Lag:
    """The log's status, and how far this builder's views are behind it, in records (`lag`) and seconds (`stale_s`)."""

    log: Status
    lag: int
    stale_s: float


@dataclass(frozen=True)
class DeadLetters:
    """The first dead letters, and whether there are more."""

    letters: list[DeadLetter]
    more: bool


def inspector_schemas() -> dict[str, Schema]:
    members = {field.name: field.type for field in fields(Explanation)} | {"name": str, "packet": str | None}
    explained = make_dataclass("Explanation", members.items())
    explained.__doc__ = "`packet` is the exact text. Where no packet fits it is null, and `error` says why."
    replies = [explained, Outline, Users, Margins, Lag, DeadLetters]
    return msgspec.json.schema_components(replies, ref_template=ref("{name}")["$ref"])[1]


def explain_request_schema(spec: Spec) -> Schema:
    properties = option_schemas(spec) | {
        "user": ATTRIBUTES["subject"],
        "receipt": TEXT | {"description": "A Daypack-Receipt. With it, give only the user and the inputs."},
        "inputs": ref("PacketOptions/properties/inputs"),
    }
    return {"type": "object", "properties": properties, "required": ["user"], "additionalProperties": False}
