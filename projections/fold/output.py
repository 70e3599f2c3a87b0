"""The changes that the fold yields, for its back end to store or publish."""

from dataclasses import dataclass, field

from daypack.projections.storage.view_store import ChangedView


@dataclass
class Output:
    """Some of the changes of one batch. The fold yields several, so that memory stays bounded."""

    views: list[ChangedView] = field(default_factory=list)
    """The changed views. Those of an erased user are empty."""
    dead: list[tuple[bytes, str, bytes]] = field(default_factory=list)
    """Each new dead letter's user, its origin (the topic, partition and offset of its record) and its JSON."""
    resolved: list[tuple[bytes, str]] = field(default_factory=list)
    """The user and origin of each dead letter that was removed, because it was resolved or its user was erased."""
    erased: list[tuple[bytes, int, int]] = field(default_factory=list)
    """For each erase command in the batch: the erased user, the command's log offset, and its time in microseconds."""
    late: list[int] = field(default_factory=list)
    """The offsets of erased users' old events that arrived after the erasure. They must be deleted from the log."""
