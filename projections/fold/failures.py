"""Tells the errors that must stop the fold from those that one event or one user is to blame for."""

import traceback

import apsw

from daypack.projections.storage import row_store
from daypack.projections.user_functions.calls import is_interrupt


def stops_the_fold(error: BaseException) -> bool:
    """Whether it is an interrupt or a failure of Daypack's own storage. No event and no user is to blame for those."""
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__))
    return is_interrupt(error) or (isinstance(error, apsw.Error) and row_store.__name__ in modules)
