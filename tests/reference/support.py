"""The `support` spec as its description reads."""

from datetime import UTC, datetime

from tests.reference import packer
from tests.reference.packer import Section, cap_items, drop_field, drop_items, drop_section, tighten
from tests.reference.study import _chars, _in_order, _only

LADDER = [
    cap_items("activity", 5),
    tighten("open_tickets", "description", max_chars=150),
    drop_items("conversations", down_to=1),
    drop_items("open_tickets", down_to=3),
    tighten("conversations", "turns", max_items=4),
    drop_section("activity"),
    drop_field("open_tickets", "description"),
    tighten("conversations", "turns.text", max_chars=200),
    drop_items("open_tickets"),
    drop_section("conversations"),
]


def states(events):
    """Returns every body that the ladder passes through, for one user's events."""
    account, activity, turns, changes = {}, [], {}, []
    for event in _in_order(events):
        data = event["data"]
        match event["type"]:
            case "account.identified":
                account |= data
            case "activity.tracked":
                at = datetime.fromisoformat(event["time"]).astimezone(UTC).isoformat().replace("+00:00", "Z")
                activity.insert(0, {"at": at, **_only(data, "event", "detail")})
            case "turn.added":
                turns[data["conversation_id"]] = [*turns.pop(data["conversation_id"], []), _only(data, "role", "text")]
            case "ticket.changed" | "ticket.deleted":
                changes.append(data)
    tickets = {}
    for change in sorted(changes, key=lambda change: (change["log_file"], change["log_position"], change["log_row"])):
        tickets.pop(change["id"], None)
        if change.get("status") in ("open", "pending"):
            tickets[change["id"]] = _only(change, "id", "title", "status", "description")
    conversations = [{"conversation_id": name, "turns": said} for name, said in reversed(turns.items())]
    turn_caps = {"turns": {"max_items": 12, "from_end": True, "in_steps_of": 4}, "turns.text": {"max_chars": 800}}
    sections = {
        "account": Section(_only(account, "name", "email", "company", "plan"), caps=_chars(name=100, plan=100)),
        "open_tickets": Section(list(tickets.values())[::-1], 10, _chars(title=100, description=600)),
        "conversations": Section(conversations, 3, turn_caps, from_end=True),
        "activity": Section(activity, 20, _chars(event=100, detail=200)),
    }
    return packer.states(sections, LADDER)
