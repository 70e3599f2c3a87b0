"""A support agent: the account, its open tickets, the last conversations and recent activity.

Try it with: daypack check --spec examples/support.py
"""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from daypack import (
    CapItems,
    CapList,
    Clip,
    ClipText,
    Collection,
    Debezium,
    Delete,
    DropField,
    DropItems,
    DropSection,
    EventTime,
    Groups,
    Hidden,
    Id,
    Item,
    Last,
    Put,
    Record,
    Segment,
    Spec,
    source,
)

Label = Annotated[str, Clip(100)]


class Account(Item):
    name: Label | None = None
    email: Label | None = None
    company: Label | None = None
    plan: Label | None = None


class Activity(Item):
    at: EventTime
    event: Label
    detail: Annotated[str, Clip(200)] | None = None


class TicketChange(Item):
    """The database's log position orders changes. Their times do not: many share one, and clocks drift."""

    id: Id
    log_file: Annotated[Id, Hidden()]
    log_position: Annotated[int, Hidden()]
    log_row: Annotated[int, Hidden()]


class Ticket(TicketChange):
    title: Label
    status: Label = "open"
    description: Annotated[str, Clip(600)] | None = None


class Turn(Item):
    role: Literal["customer", "agent"]
    text: Annotated[str, Clip(800)]


class Conversation(Item):
    conversation_id: Id
    # Old turns leave four at a time, so the start of the packet changes rarely and prompt caches keep hitting.
    turns: Annotated[list[Turn], Last(12, in_steps_of=4)]


account = Record("account", Account, patch_on="account.identified", structural=True)
activity = Collection("activity", Activity, put_on="activity.tracked", show=20)
conversations = Groups("conversations", Conversation, key="conversation_id", put_on="turn.added", show=Last(3))
open_tickets = Collection(
    "open_tickets",
    Ticket,
    key="id",
    version=("log_file", "log_position", "log_row"),
    order=("-log_file", "-log_position", "-log_row"),
    delete_on="ticket.deleted",
    show=10,
)


@open_tickets.on("ticket.changed")
def keep_while_open(ticket: Ticket) -> Put | Delete:
    return Delete(ticket.model_dump()) if ticket.status.casefold() in ("solved", "closed") else Put(ticket)


@source("segment")
def segment(message: Segment) -> Iterator[dict[str, Any]]:
    for call in message.calls:
        if call.type == "identify":
            company = call.traits.get("company")  # Segment's own form of it is an object.
            named = {"company": company.get("name")} if isinstance(company, dict) else {}
            yield call.to_event("account.identified", call.traits | named)
        elif call.type == "track":
            detail = ", ".join(f"{name}: {value}" for name, value in sorted(call.properties.items()))
            yield call.to_event("activity.tracked", {"event": call.event, "detail": detail or None})
        else:
            yield call.to_event(f"segment.{call.type}", call.properties)  # Logged, and reported as unhandled.


@source("debezium")
def debezium(message: Debezium) -> Iterator[dict[str, Any]]:
    """Reads a table of tickets. One that has no `customer_id` needs --user."""
    for change in message.changes:
        row, customer = change.row, change.row.get("customer_id")
        ticket = {**row, "title": row.get("title", row.get("name")), **change.position}
        yield change.to_event("ticket.deleted" if change.is_delete else "ticket.changed", ticket, customer)
        if (former := change.former("customer_id")) not in (None, customer):
            yield change.to_event("ticket.deleted", {"id": row["id"], **change.position}, former)


spec = Spec(
    "support",
    budget=4000,
    unit="tokens",
    sections=[account, open_tickets, conversations, activity],
    sources=[segment, debezium],
    ladder=[
        CapItems(activity, to=5, why="the last few clicks explain most questions"),
        ClipText(open_tickets, "description", to=150, why="the start of a description says what is wrong"),
        DropItems(conversations, down_to=1, why="the present conversation matters most"),
        DropItems(open_tickets, down_to=3, why="the tickets that changed last are the live ones"),
        CapList(conversations, "turns", to=4, why="the newest turns hold the question"),
        DropSection(activity, why="the customer can say what they did"),
        DropField(open_tickets, "description", why="a title is enough to refer to a ticket"),
        ClipText(conversations, "turns.text", to=200, why="the gist of each turn beats none"),
        DropItems(open_tickets, why="truncated still counts them"),
        DropSection(conversations, why="the account alone is the floor"),
    ],
)
