"""The routes that give the inspector its data. One user's data needs the `read` scope, and all users' needs `admin`."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from threading import Event
from typing import Any, TypeVar

import msgspec

from daypack.builder.analysis.explain import explain
from daypack.builder.analysis.margins import Margins, margins
from daypack.builder.analysis.survey import Survey, SurveyOptions
from daypack.builder.fitting.declared_options import options_for
from daypack.builder.fitting.options import Options, checked_user, only, options_from
from daypack.builder.http.bodies import options_in
from daypack.builder.http.context import ServiceContext
from daypack.builder.http.inspector.schemas import DeadLetters, Lag, Outline, Users, explain_request_schema
from daypack.builder.http.limits import MAX_OPTIONS_BYTES, OPTIONS_WEIGHT
from daypack.builder.http.openapi import json_content, option_parameters, responses
from daypack.builder.http.problems import JSON, NO_STORE, Response
from daypack.builder.http.request import Request, query_values
from daypack.builder.http.routes import Route
from daypack.builder.http.schemas import TEXT, Schema
from daypack.builder.packets.history import History, Past
from daypack.projections.backend import Progress
from daypack.projections.errors import BadRequest, Unavailable, quoted
from daypack.projections.events.envelope import event_of
from daypack.projections.fold.dead_letters import DeadLetter
from daypack.projections.spec.spec import Spec
from daypack.projections.user_functions.thread_pool import SpecThreads

DEFAULT_SAMPLE = 200
MAX_USERS = 50
MAX_LETTERS = 100
MAX_LETTER_CHARS = 2000

_RECORDS_FOR_USERS = 100_000
_SAMPLE = TEXT | {"pattern": "^([1-9][0-9]*|all)$", "default": str(DEFAULT_SAMPLE)}

T = TypeVar("T")


def _figures(schema: str, text: str = "The figures.") -> Schema:
    return responses(text, json_content(schema), 422, 500, 503)


class Inspector:
    def __init__(self, context: ServiceContext) -> None:
        self._context = context
        # Reading the log can be slow, so it has its own threads, and never delays a request for a packet.
        self._read_threads = SpecThreads(4, "daypack-inspect")
        self._survey_thread = SpecThreads(1, "daypack-survey")

    @Route(
        "POST",
        "/v1/explain",
        "read",
        _figures("Explanation", "How it was fitted."),
        body=lambda spec: {"required": True, "content": json_content(explain_request_schema(spec))},
    )
    async def explain_packet(self, request: Request) -> Response:
        """Explain a user's packet, or the one that a receipt names.

        A budget below the floor is explained too.
        """
        # The user is in the body, because a browser cannot put the id `..` in a path.
        only(query_values(request.query))
        context = self._context

        async def answer(body: bytes) -> Response:
            user, receipt, options = await context.bodies.work(len(body), _parse_explain_request, body)
            if receipt is None:
                past = Past(context.spec, (await context.read_snapshot(user, options.after)).views, options)
            else:
                history = History(context.spec, context.backend.log_id, context.operations, context.tokenizers)
                past = await self._read(request, lambda go: history.read(user, options, receipt, None, go))
            return await context.bodies.work(len(body), self._explained, *past, slow=True)

        return await context.bodies.handle(request, MAX_OPTIONS_BYTES, answer, OPTIONS_WEIGHT)

    def _explained(self, spec: Spec, views: dict[str, bytes], options: Options) -> Response:
        found = explain(spec, views, options, self._context.tokenizers)
        # The packet is sent as text, because parsing would change its numbers and the order of its keys.
        text = found.packet.text if found.packet else None
        return _reply(replace(found, packet=None).to_json() | {"name": options.name, "packet": text})

    @Route("GET", "/v1/spec", "read", _figures("Outline"))
    async def get_spec(self, _: Request) -> Response:
        """Get the spec's budget, packets and inputs."""
        spec = self._context.spec
        outline = Outline(spec.name, spec.budget, spec.unit, spec.max_budget, list(spec.packets), list(spec.inputs))
        return _reply(outline)

    @Route("GET", "/v1/users", "admin", _figures("Users"))
    async def get_users(self, request: Request) -> Response:
        """Get some users from the start of the log."""
        only(query_values(request.query))
        return _reply(Users(await self._read(request, self._read_some_users)))

    def _read_some_users(self, progress: Progress) -> list[str]:
        users: dict[bytes, str] = {}
        for _, key, raw in islice(self._context.operations.records(None, progress), _RECORDS_FOR_USERS):
            if key not in users and (event := event_of(key, raw)):
                users[key] = event.subject
                if len(users) == MAX_USERS:
                    break
        return sorted(users.values())

    @Route(
        "GET",
        "/v1/margins",
        "admin",
        _figures("Margins"),
        parameters=lambda spec: {
            "sample": (_SAMPLE, "How many users to measure, or all."),
            **option_parameters(spec, "margins_route"),
        },
    )
    async def get_margins(self, request: Request) -> Response:
        """Measure users' packets from the log, for one request at a time."""
        # It reads the whole log, so one request runs at a time.
        given: Any = only(query_values(request.query), "sample", *options_for("margins_route"))
        sample = _sample_in(given.pop("sample", str(DEFAULT_SAMPLE)))

        def measure(progress: Progress) -> Margins:
            options: SurveyOptions = given | {"sample": sample, "reading": progress, "measuring": progress}
            return margins(self._context.spec, Survey(self._context.operations, self._context.tokenizers, options))[0]

        return _reply(await self._read(request, measure, self._survey_thread))

    @Route("GET", "/v1/status", "admin", _figures("Lag"))
    async def get_status(self, request: Request) -> Response:
        """Get the log's generations, and this builder's lag."""
        only(query_values(request.query))

        def status(_: Progress) -> Lag:
            found, stats = self._context.operations.status(), self._context.backend.stats()
            return Lag(found, stats.lag, stats.stale_s)

        return _reply(await self._read(request, status))

    @Route("GET", "/v1/dead-letters", "admin", _figures("DeadLetters"))
    async def get_dead_letters(self, request: Request) -> Response:
        """Get the first dead letters, with long records clipped."""
        only(query_values(request.query))

        def first(_: Progress) -> list[DeadLetter]:
            return [_clipped(raw) for _, raw in islice(self._context.operations.dead_letters(), MAX_LETTERS + 1)]

        letters = await self._read(request, first)
        return _reply(DeadLetters(letters[:MAX_LETTERS], len(letters) > MAX_LETTERS))

    async def _read(self, request: Request, work: Callable[[Progress], T], threads: SpecThreads | None = None) -> T:
        """Returns `work(progress)`, run in a thread. `progress` raises once the client leaves or the server stops."""
        is_unwanted = Event()

        def progress(_done: int, _total: int) -> None:
            if is_unwanted.is_set():
                raise Unavailable("The request was cancelled.")

        async def watch() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            is_unwanted.set()

        watching = asyncio.create_task(watch())
        try:
            return await self._context.waiting.result((threads or self._read_threads).submit(work, progress))
        finally:
            watching.cancel()
            is_unwanted.set()


def _parse_explain_request(body: bytes) -> tuple[bytes, str | None, Options]:
    given = options_in(body)
    user, receipt = checked_user(given.pop("user", None)), given.pop("receipt", None)
    if not isinstance(receipt, str | None):
        raise BadRequest(f"receipt: must be text, got {quoted(receipt)}")
    return user, receipt, options_from(given)


def _sample_in(text: str) -> int | None:
    try:
        return None if text == "all" else int(text)
    except ValueError:
        raise BadRequest(f"sample: must be a number of users, or all, got {quoted(text)}") from None


def _clipped(raw: bytes) -> DeadLetter:
    letter = msgspec.json.decode(raw, type=DeadLetter)
    if len(letter.record) > MAX_LETTER_CHARS:
        letter.record = letter.record[: MAX_LETTER_CHARS - 1] + "…"
    return letter


def _reply(value: object) -> Response:
    return 200, [JSON, NO_STORE, (b"x-content-type-options", b"nosniff")], msgspec.json.encode(value)
