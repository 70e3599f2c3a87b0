"""What the builder needs of a log and its views. `streams` has the two implementations."""

from collections.abc import Iterable
from concurrent.futures import Future
from typing import Protocol

from daypack.projections.events import Entry


class Backend(Protocol):
    generation: str

    def append(self, entries: Iterable[Entry]) -> Future[str]:
        """Gives the position after the entries once they are durable, or fails with `Unavailable`."""

    def visible(self, after: str | None, timeout_s: float) -> Future[None] | None:
        """Returns None if the views may be read now. Otherwise wait for the future, which may be `Unavailable`."""

    def views(self, user: bytes) -> dict[str, bytes]: ...

    def end(self) -> str:
        """Returns the position after all that is in the log. It may block."""

    def lag(self) -> int:
        """Returns how many records of the log the views lack. It may block."""

    def ready(self) -> bool:
        """Whether the views have caught up with the log as it was at the start."""

    def close(self) -> None: ...
