"""Validates a request's events and appends them to the log."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from daypack.builder.http.bodies import SingleEvent
from daypack.builder.http.context import ServiceContext
from daypack.builder.http.limits import SMALL_BYTES, TooSlowForTheLoop, call_on_loop, limit_events
from daypack.projections.backend import Appended
from daypack.projections.errors import BadEvents, DaypackError
from daypack.projections.events.envelope import Entry
from daypack.projections.ingest.result import Published
from daypack.projections.ingest.validate import EventValidator, Placed
from daypack.projections.user_functions.time_limits import TimedOut


class Publisher:
    """Validates and stores requests' events. Concurrent one-event requests are validated together, to save time."""

    def __init__(self, context: ServiceContext) -> None:
        self._context = context
        self._group: list[tuple[str, bytes | BadEvents]] = []
        self._storing: asyncio.Task[list[Future[Appended]]]

    async def publish(self, body: bytes, events_in: Callable[[bytes], Placed], slow: bool) -> Published:
        """Appends `events_in(body)` to the log, or none if any is bad (`BadEvents`). `slow` parses them in a thread."""
        context = self._context
        if not slow and len(body) <= SMALL_BYTES and isinstance(one := events_in(body), SingleEvent):
            place = len(self._group)
            if not place:
                self._storing = asyncio.create_task(self._store_group())
            self._group.append(one[0])
            if appends := await asyncio.shield(self._storing):  # Other requests wait for the same task.
                position, erased = appends[place].result()
                return Published(1 - erased, position, {}, erased)

        def admit() -> tuple[EventValidator, list[Entry]]:
            validator = EventValidator(context.spec)
            return validator, list(validator.admit(limit_events(events_in(body))))

        try:
            validator, entries = await context.bodies.work(len(body), admit, slow=slow)
        except TimedOut as error:
            raise error.as_refusal() from None
        return Published.of(validator, await asyncio.wrap_future(context.backend.append(entries)))

    async def _store_group(self) -> list[Future[Appended]]:
        """Stores the events of the waiting one-event requests, and returns a completed future for each event.

        If any event is bad, slow to check or unhandled, stores nothing and returns []. Each request then retries alone.
        """
        group, self._group = self._group, []
        validator = EventValidator(self._context.spec)
        try:
            entries = call_on_loop(lambda: list(validator.admit(group)))
        except TimedOut as error:
            if len(group) == 1:
                raise error.as_refusal() from None
            return []
        except (BadEvents, TooSlowForTheLoop):
            return []
        appends = [] if validator.unhandled else [self._context.backend.append([entry]) for entry in entries]
        for appending in reversed(appends):
            if not appending.done():
                with suppress(DaypackError):  # The request that sent this event will raise the error.
                    await asyncio.wrap_future(appending)
        return appends
