"""What every route starts from: the services, the caller and the body."""

from asyncio import CancelledError
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256
from typing import Any, TypeVar
from urllib.parse import quote

import orjson
from starlette.requests import Request
from starlette.responses import Response

from functions.api.http.access import authenticate, given_key
from functions.api.http.bodies import parse_object, read_body
from functions.api.http.named_user import FIELDS as USER_FIELDS
from functions.api.http.named_user import for_named_user
from functions.api.http.recheck import Recheck
from shared.core.errors import InvalidRequest, NotFound, RateLimited, Unavailable
from shared.core.fairness import computing
from shared.core.json_input import LARGE_JSON
from shared.core.principal import SYSTEM_TENANT, Principal
from shared.core.telemetry.context import current_work
from shared.files.records import ID_PREFIX
from shared.llm.conversation import Json
from shared.llm.events import StreamEvent
from shared.runs.log import RunLog
from shared.runs.retries import SdkAttempt
from shared.services import Services

T = TypeVar("T")
FILE_MARK = ID_PREFIX.encode()
NOBODY = Principal(SYSTEM_TENANT, "user", models=(), entities=())
MAX_NAMED = 30
MAX_WARNINGS_LENGTH = 1000


@dataclass(slots=True)
class Call:
    request: Request
    services: Services
    principal: Principal
    reply_headers: dict[str, str] = field(default_factory=dict)  # Sent with an error too.
    # For the request log: the model that was asked for, and the answer if bodies are kept.
    model: str | None = None
    answer: list[StreamEvent] | None = None
    rate_refusal: RateLimited | None = None  # Held back, while the request may be a stop.
    _raw: bytes | None = None
    _body: Json | None = None

    @classmethod
    async def anonymous(cls, request: Request) -> "Call":
        call = cls(request, await request.app.state.services(), NOBODY)
        request.scope["reply_headers"] = call.reply_headers
        return call

    @classmethod
    async def authenticated(cls, request: Request, counts: bool, may_stop: bool = False) -> "Call":
        call = await cls.anonymous(request)
        await call.check_key(counts, may_stop)
        return call

    async def check_key(self, counts: bool, may_stop: bool = False) -> None:
        """`counts` says whether the request counts against its key's rate."""
        try:
            self.principal = await authenticate(self.request, self.services, counts)
        except RateLimited as refusal:
            self.rate_refusal = refusal
            if not may_stop:
                self.check_rate()
            self.principal = await authenticate(self.request, self.services, counts=False)
        self.request.scope["recheck"] = Recheck(self.request, self.services, self.principal)

    def check_rate(self) -> None:
        """For a request that has turned out to do more than stop or deny."""
        if self.rate_refusal:
            self.services.retries.note_refusal(attempt_of(self.request))
            raise self.rate_refusal

    async def find_user_in_body(self) -> None:
        """Before a route does anything. What is wrong with a body is for the route to say."""
        if self.request.headers.get("content-type", "").lower().startswith("multipart/"):
            return  # `uploaded` reads a form, and finds its user.
        await self.body()
        try:
            body = await self.whole_json(may_be_empty=True)
        except InvalidRequest:
            return
        self.principal = for_named_user(self.principal, body=body)

    def take_user(self, fields: Json, own_fields: Collection[str] = ()) -> Json:
        """Act for the user that a body or a form names, and return its other fields."""
        self.principal = for_named_user(self.principal, body=fields, own_fields=own_fields)
        metadata = fields.get("metadata")
        only_names_user = isinstance(metadata, dict) and metadata.keys() == {"user_id"}
        taken = (*USER_FIELDS, "metadata") if only_names_user else USER_FIELDS
        return {k: v for k, v in fields.items() if k not in taken or k in own_fields}

    @property
    def may_use_cache(self) -> bool:
        control = self.request.headers.get("cache-control", "")
        return "no-cache" not in control and "no-store" not in control

    @property
    def mentions_files(self) -> bool:
        """Whether the body, which has been read, may name a stored file."""
        return FILE_MARK in (self._raw or b"")

    def check_rest(self) -> None:
        if not self.services.config.enable_rest:
            raise NotFound("This route is switched off (CORTEX_ENABLE_REST).", code="no_route")

    def name_in_header(self, header: str, names: Sequence[str | None], length: int = 64) -> None:
        if any(names):
            named = [name for name in dict.fromkeys(names) if name][:MAX_NAMED]
            self.reply_headers[header] = ", ".join([_header_text(name[:length]) for name in named])

    def warn(self, warnings: Sequence[str]) -> None:
        if warnings:
            text = " ".join(warnings)[:MAX_WARNINGS_LENGTH]
            self.reply_headers["x-cortex-warnings"] = quote(text, safe=" ,()'`:").strip()

    def add_reply_headers(self, response: Response) -> None:
        for name, value in self.reply_headers.items():
            response.raw_headers.append((name.encode(), value.encode("latin-1")))

    @asynccontextmanager
    async def new_run(self, body: Json, part: str = "") -> AsyncIterator[tuple[RunLog, str | None]]:
        """A log to create a run in, and the body's fingerprint if the request may be repeated.

        `part` tells apart the runs of one request.
        """
        self.check_rate()
        services = self.services
        caller = self.principal
        key = self.request.headers.get("idempotency-key")
        attempt = attempt_of(self.request)
        if key:
            fingerprint: str | None = _digest(body)
            log = await services.runs.log_for_key(caller, key + part)
        elif attempt:
            fingerprint = _digest(body)
            log = await services.retries.log_for(caller, attempt, f"{fingerprint}{part}")
        else:
            fingerprint = None
            log = services.runs.log_for(caller, None)
        try:
            yield log, fingerprint
        except (Unavailable, CancelledError):  # As at the request's deadline.
            self.name_run(log)  # It may exist.
            raise
        self.name_run(log)

    def name_run(self, log: RunLog) -> None:
        # An SDK that retried would start the work again.
        self.reply_headers |= {"x-cortex-run-id": log.ref.id, "x-should-retry": "false"}
        work = current_work()
        work.run_id = log.ref.id
        if log.state.created:
            work.thread = log.created.task.subject().thread

    async def json(self, may_be_empty: bool = False, own_fields: Collection[str] = ()) -> Json:
        """Without the fields that name the user, apart from the route's `own_fields`."""
        return self.take_user(await self.whole_json(may_be_empty), own_fields)

    async def whole_json(self, may_be_empty: bool = False) -> Json:
        """With the fields that name the user, which a provider takes too."""
        if self._body is None:
            raw = await self.body()
            if may_be_empty and not raw.strip():
                return {}
            self._body = await self.off_loop_if_large(parse_object, raw)
        return self._body

    async def off_loop_if_large(self, work: Callable[[Any], T], given: Any) -> T:
        """For work whose time grows with the body, which has been read."""
        if len(self._raw or b"") > LARGE_JSON:
            return await computing.run(work, given)
        return work(given)

    async def body(self) -> bytes:
        if self._raw is None:
            self._raw = await read_body(self.request, self.services.config)
        return self._raw


def attempt_of(request: Request) -> SdkAttempt | None:
    """OpenAI's and Anthropic's SDKs number the attempts of each request."""
    headers = request.headers
    number = headers.get("x-stainless-retry-count", "")
    if not (number.isascii() and number.isdigit() and len(number) < 4):
        return None
    try:
        timeout = float(headers.get("x-stainless-read-timeout") or headers["x-stainless-timeout"])
    except (KeyError, ValueError):
        timeout = None
    outline = (request.scope["path"], headers.get("content-length"), given_key(request))
    return SdkAttempt(int(number), timeout, hash(outline))


def _digest(body: Json) -> str:
    return sha256(orjson.dumps(body, option=orjson.OPT_SORT_KEYS)).hexdigest()


@lru_cache(1024)
def _header_text(text: str) -> str:
    return quote(text, safe="[]/:@")
