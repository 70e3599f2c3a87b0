"""Read-your-writes: remembers the log positions of a publisher's events, so that its reads can wait for them."""

import threading
from collections import OrderedDict
from collections.abc import Iterable

from daypack.projections.events.positions import later_of

_MAX_USERS = 10_000


class OwnWrites:
    """The log position of each recent user's last write. To bound memory, older users share one position."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_user: OrderedDict[bytes, str] = OrderedDict()
        self._everyone: str | None = None

    def note(self, users: Iterable[bytes], position: str, events: int) -> None:
        with self._lock:
            if events > _MAX_USERS:
                self._everyone = later_of(self._everyone, position)
                return
            for user in set(users):
                self._by_user[user] = later_of(self._by_user.pop(user, None), position)
                if len(self._by_user) > _MAX_USERS:
                    self._everyone = later_of(self._everyone, self._by_user.popitem(last=False)[1])

    def after(self, user: bytes, given: str | None = None) -> str | None:
        """Returns the position that a read must wait for: the later of `given` and this user's last write."""
        with self._lock:
            own = self._by_user.get(user)
            own = later_of(self._everyone, own) if own else self._everyone
        return later_of(own, given) if given else own

    def forget(self) -> None:
        with self._lock:
            self._by_user.clear()
            self._everyone = None
