"""Carries out the log's commands in the fold: erasing a user, and resolving a dead letter."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

from daypack.projections.events.commands import COMMAND_PREFIX, Erase, EraseIds, Resolve, command_in, hashed_id
from daypack.projections.events.envelope import LogRecord, envelope_in, identity_of
from daypack.projections.fold.losses import LOSSES_VIEW
from daypack.projections.fold.output import Output
from daypack.projections.spec.spec import Spec
from daypack.projections.storage.erased_users import ErasedUsers
from daypack.projections.storage.row_store import RowStore


class CommandRunner:
    def __init__(self, spec: Spec, store: RowStore) -> None:
        self._sections = [section.name for section in spec.stored if section.has_view]
        self._store = store
        self._erased = ErasedUsers(store.db)

    def apply_and_filter(
        self, records: Sequence[LogRecord], before: Output, after: list[tuple[bytes, str]]
    ) -> Sequence[LogRecord]:
        """Carries out the commands among `records`, and returns the events to fold, each user's in the log's order.

        Adds erasures to the output `before`. Adds (user, origin) to `after` for each dead letter to remove, which
        must wait until the batch is folded, because the batch may yet create that dead letter.
        """
        concerned = {user for _, user, raw in records if raw.startswith(COMMAND_PREFIX)}
        if not self._erased.is_empty():
            concerned |= {user for user in {record[1] for record in records} if self._erased.time_us(user) is not None}
        if not concerned:
            return records
        left = defaultdict[bytes, list[LogRecord]](list)
        for record in (record for record in records if record[1] in concerned):
            offset, user, raw = record
            command = command_in(raw)
            if isinstance(command, Resolve):
                after.append((user, command.origin))
            elif command is not None:
                self._erased.apply(user, command)
                if isinstance(command, Erase):
                    before.erased.append((user, offset, command.time_us))
                    self._erase(user, left.pop(user, []), before)
            elif self._erased.covers(user, raw):
                before.late.append(offset)
            else:
                left[user].append(record)
        return [*(record for record in records if record[1] not in concerned), *chain(*left.values())]

    def _erase(self, user: bytes, unfolded: list[LogRecord], output: Output) -> None:
        events = filter(None, (envelope_in(raw) for _, _, raw in unfolded))
        identities = [*self._store.identities(user), *map(identity_of, events)]
        self._erased.apply(user, EraseIds(list(map(hashed_id, identities))))
        output.views += [(user, section, b"") for section in self._sections]
        if origins := self._store.dead_origins(user):
            output.views.append((user, LOSSES_VIEW, b""))
            output.resolved += [(user, origin) for origin in origins]
        self._store.forget(user)
