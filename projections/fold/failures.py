"""Separates errors that must stop the fold from errors that are caused by one event or one user."""

import traceback

import apsw

from daypack.projections.storage import row_store
from daypack.projections.user_functions.calls import is_interrupt


def stops_the_fold(error: BaseException) -> bool:
    """Whether the error is an interrupt or a failure of the row store, and so not the fault of an event or a user."""
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__))
    return is_interrupt(error) or (isinstance(error, apsw.Error) and row_store.__name__ in modules)
