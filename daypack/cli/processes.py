"""Runs a service in several processes, which start and stop together, and can query each other's health."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait
from typing import Any, cast

from daypack.projections.errors import DaypackError

_ANSWER_WITHIN_S = 3.0


class ChildProcess:
    """A child process's link to its siblings. Questions and answers go through the parent."""

    def __init__(self, asks: Connection, answers: Connection) -> None:
        self._asks = asks
        self._answers = answers
        self._asking = threading.Lock()

    def join(self, answer: Callable[[Any], Any]) -> None:
        """Starts a thread that replies to each `ask_all` with `answer(question)`, and exits if the parent dies."""

        def listen() -> None:
            with suppress(EOFError, OSError):
                while True:
                    question = self._answers.recv()
                    try:
                        reply = answer(question)
                    except Exception:
                        reply = None
                    self._answers.send(reply)
            os._exit(1)

        threading.Thread(target=listen, name="daypack-child", daemon=True).start()

    def ask_all(self, question: Any) -> list[Any]:
        """Asks every child process, this one included. One that is starting, stuck or failing answers None."""
        with self._asking:
            self._asks.send(question)
            answers: list[Any] = self._asks.recv()
            return answers

    def fail(self, error: DaypackError) -> None:
        """Sends the error to the parent process, so that it is printed once and not by every child."""
        with self._asking:
            self._asks.send(DaypackError(str(error)))


def _run(service: Callable[[ChildProcess], None], asks: Connection, answers: Connection) -> None:
    child = ChildProcess(asks, answers)
    try:
        service(child)
    except DaypackError as error:
        child.fail(error)
        sys.exit(1)
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)  # Our hook omits the message: it may quote data.
        sys.exit(1)


class _Child:
    def __init__(self, service: Callable[[ChildProcess], None]) -> None:
        # A forked child would hold the parent's ends of its siblings' pipes, and they would never see it die.
        context = get_context("spawn")
        (self.asks, its_asks), (self._answers, its_answers) = context.Pipe(), context.Pipe()
        self.process = context.Process(target=_run, args=[service, its_asks, its_answers])
        self.process.start()
        its_asks.close()
        its_answers.close()
        self._has_unanswered = self._is_asked = False

    def ask(self, question: Any) -> None:
        self._is_asked = False
        with suppress(EOFError, OSError):
            if self._has_unanswered and self._answers.poll():
                self._answers.recv()  # Discard the late answer to an earlier question.
            elif self._has_unanswered:
                return
            self._answers.send(question)
            self._has_unanswered = self._is_asked = True

    def answer(self, deadline: float) -> Any:
        with suppress(EOFError, OSError):
            if self._is_asked and self._answers.poll(max(deadline - time.monotonic(), 0)):
                self._has_unanswered = False
                return self._answers.recv()
        return None


def run_several(count: int, service: Callable[[ChildProcess], None]) -> None:
    """Runs `service` in `count` processes until SIGTERM or SIGINT. If one ends, stops the rest and raises its error."""
    children: list[_Child] = []
    failure: DaypackError | None = None
    is_stopping = False

    def stop(*_: object) -> None:
        nonlocal is_stopping
        is_stopping = True
        for child in children:
            child.process.terminate()

    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop_signal, stop)
    while len(children) < count and not is_stopping:
        children.append(_Child(service))
    if is_stopping:
        stop()
    running = {child.asks: child for child in children}
    while running:
        for asks in cast(list[Connection], wait(list(running))):
            try:
                message = asks.recv()
            except (EOFError, OSError):
                (process := running.pop(asks).process).join()
                if not is_stopping or process.exitcode not in (0, -signal.SIGTERM):
                    failure = failure or DaypackError(f"Process {process.pid} ended with status {process.exitcode}.")
                stop()
                continue
            if isinstance(message, DaypackError):
                failure = failure or message
            else:
                with suppress(OSError):
                    asks.send(_answers(children, message))
    if failure:
        raise failure


def _answers(children: list[_Child], question: Any) -> list[Any]:
    for child in children:
        child.ask(question)
    deadline = time.monotonic() + _ANSWER_WITHIN_S
    return [child.answer(deadline) for child in children]
