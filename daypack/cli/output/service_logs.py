"""The logs of `serve` and `worker`: JSON lines, or text on a terminal.

The message of an exception or a warning may quote a user's data, so only its type and place are written.
"""

import json
import logging
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

logger = logging.getLogger("daypack")


def start_service_logs() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(ServiceFormatter(as_json=not sys.stderr.isatty()))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    sys.excepthook = lambda _, error, __: logger.critical("The process failed.", exc_info=error)
    threading.excepthook = lambda failed: logger.error("A thread failed.", exc_info=failed.exc_value)
    warnings.showwarning = _log_warning


def _log_warning(message: Any, category: type, filename: str, lineno: int, file: Any = None, line: Any = None) -> None:
    logger.warning("%s at %s, line %d.", category.__name__, filename, lineno)


class ServiceFormatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        errors = list(_chain(record.exc_info[1] if record.exc_info else None))
        message = record.getMessage()
        for error in errors:
            if said := str(error):
                message = message.replace(said, type(error).__name__)
        if errors or record.name == "asyncio":  # asyncio's later lines show a task's arguments and result.
            message = message.partition("\n")[0]
        trace = [line for error in errors for line in _trace(error)]
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        if not self._as_json:
            return "\n  ".join([f"{time} {record.levelname} {message}", *trace])
        line = {"time": time, "level": record.levelname, "logger": record.name, "message": message}
        return json.dumps(line | ({"traceback": trace} if trace else {}))


def _chain(error: BaseException | None, most: int = 8) -> Iterator[BaseException]:
    if error is not None and most:
        yield error
        first = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
        yield from _chain(first or error.__cause__ or error.__context__, most - 1)


def _trace(error: BaseException) -> list[str]:
    frames = traceback.extract_tb(error.__traceback__)
    return [type(error).__name__, *(f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames)]
