"""One run of an agent, in this process or on a server."""

from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Generator,
    Iterator,
    Mapping,
)
from contextlib import aclosing
from typing import Any, Generic, Self, cast

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python
from typing_extensions import TypeVar

from cortex.agents.background import await_for, wait_for
from cortex.agents.connection import Connection
from cortex.agents.views import PendingCall, RunError, RunEvent, RunUsage, read_as
from shared.core.errors import Conflict, InvalidRequest
from shared.features.python_agents.signatures import problems_in
from shared.llm.conversation import Json
from shared.runs.state import ShownStatus
from shared.tools.sources import Source

Output = TypeVar("Output", covariant=True, default=str)
Call = PendingCall | str | None  # One of `pending`, or its id. Needed if there are several.


class Run(Generic[Output]):
    """A run as it was last seen. A method that returns it brings it up to date first.

    `approve`, `deny` and `answer` go on until the run has ended or waits again, unless
    `wait=False`. Their `call` is one of `pending` or its id, and is needed only if several are
    pending. You get a `Run` from an agent or a `Client`, and do not make one yourself.
    """

    def __init__(self, connection: Connection, view: Json, output: TypeAdapter[Any] | None) -> None:
        self._connection = connection
        self._view = view
        self._output = output
        self._events_seen = 0

    def __repr__(self) -> str:
        return f"<Run {self.id} of {self.agent}: {self._state_in_words()}>"

    @property
    def id(self) -> str:
        """Its id, which `get` and the HTTP API take."""
        return str(self._view["id"])

    @property
    def agent(self) -> str | None:
        """The name of its agent."""
        return cast(str | None, self._view["entity"])

    @property
    def user(self) -> str | None:
        """Whom it is for, if its request named anyone."""
        return cast(str | None, self._view["user"])

    @property
    def thread(self) -> str | None:
        """The conversation that it belongs to, if any."""
        return cast(str | None, self._view["thread"])

    @property
    def version(self) -> str | None:
        """The version of its agent as the run began."""
        return cast(str | None, self._view.get("version"))

    @property
    def status(self) -> ShownStatus:
        """Where it stands. It has ended once it is `completed`, `failed` or `cancelled`.

        `returned` means that it has given tool calls back to an OpenAI or Anthropic client.
        """
        return cast(ShownStatus, self._view["status"])

    @property
    def output(self) -> Output:
        """The result, as the agent's `output` type. Raises `RunError` unless the run completed."""
        if self.status != "completed":
            code = self.error.code if self.error else f"run_{self.status}"
            raise RunError(f"{self.id} has no output. It is {self._state_in_words()}", code=code)
        parsed = self._view["output_parsed"]
        if not self._output:
            return cast(Output, self._view["output"] if parsed is None else parsed)
        try:
            return cast(Output, self._output.validate_json(self._view["output"] or ""))
        except ValidationError as error:
            message = f"The output of {self.id} is not of this type: {problems_in(error, parsed)}."
            raise RunError(message, code="invalid_output") from None

    @property
    def error(self) -> RunError | None:
        """Why it failed, if it did."""
        failure = self._view["error"]
        return RunError(failure["message"], code=failure["code"]) if failure else None

    @property
    def pending(self) -> list[PendingCall]:
        """The approvals and answers that it waits for."""
        return [read_as(PendingCall, each) for each in self._view["pending"]]

    @property
    def warnings(self) -> list[str]:
        """What went wrong without failing it, such as a call whose outcome is unknown."""
        return list(self._view["warnings"])

    @property
    def usage(self) -> RunUsage:
        """The tokens and the cost of its model calls."""
        return read_as(RunUsage, self._view["usage"] | {"cost": self._view["cost"]})

    @property
    def sources(self) -> list[Source]:
        """The passages that its answer cites."""
        return [read_as(Source, each) for each in self._view.get("sources") or []]

    @property
    def files(self) -> list[str]:
        """The names of the files that it made, which `read_file` takes."""
        return [file["name"] for file in self._view["files"]]

    @property
    def feedback(self) -> dict[str, Any] | None:
        """The `score`, `comment` and `created_at` of its latest rating, if it has one."""
        return cast(Json | None, self._view["feedback"])

    def approve(
        self, call: Call = None, *, arguments: Mapping[str, Any] | None = None, wait: bool = True
    ) -> Self:
        """Let the call be made.

        `arguments` take the place of the model's of the same names, and are checked as those were.
        """
        return wait_for(self._approve(call, arguments, wait))

    async def approve_async(
        self, call: Call = None, *, arguments: Mapping[str, Any] | None = None, wait: bool = True
    ) -> Self:
        """The async form of `approve`."""
        return await await_for(self._approve(call, arguments, wait))

    def deny(self, reason: str = "", *, call: Call = None, wait: bool = True) -> Self:
        """Refuse the call. The model is told the reason, and goes on."""
        return wait_for(self._answer(call, {"approved": False, "reason": reason}, wait))

    async def deny_async(self, reason: str = "", *, call: Call = None, wait: bool = True) -> Self:
        """The async form of `deny`."""
        return await await_for(self._answer(call, {"approved": False, "reason": reason}, wait))

    def answer(self, value: Any, *, call: Call = None, wait: bool = True) -> Self:
        """Answer a tool's question with `value`, or give it as the result of a client's tool."""
        return wait_for(self._answer(call, {"result": value}, wait))

    async def answer_async(self, value: Any, *, call: Call = None, wait: bool = True) -> Self:
        """The async form of `answer`."""
        return await await_for(self._answer(call, {"result": value}, wait))

    def cancel(self) -> Self:
        """Stop the run, with any model call or tool call that is under way."""
        return self._seen_as(wait_for(self._connection.cancel(self.id)))

    async def cancel_async(self) -> Self:
        """The async form of `cancel`."""
        return self._seen_as(await await_for(self._connection.cancel(self.id)))

    def rate(self, score: float, comment: str | None = None) -> Self:
        """Give feedback, from 0, the worst, to 1. It takes the place of any earlier feedback."""
        return self._seen_as(wait_for(self._connection.rate(self.id, score, comment)))

    async def rate_async(self, score: float, comment: str | None = None) -> Self:
        """The async form of `rate`."""
        return self._seen_as(await await_for(self._connection.rate(self.id, score, comment)))

    def prompts(self) -> list[dict[str, Any]]:
        """List its model calls as `GET /v1/runs/{id}/prompts` does, each body under `request`.

        On a server, this needs a key that may read the agent's instructions.
        """
        return wait_for(self._connection.prompts(self.id))

    async def prompts_async(self) -> list[dict[str, Any]]:
        """The async form of `prompts`."""
        return await await_for(self._connection.prompts(self.id))

    def read_file(self, name: str) -> bytes:
        """Read one of its `files`."""
        return wait_for(self._connection.read_file(self.id, name))

    async def read_file_async(self, name: str) -> bytes:
        """The async form of `read_file`."""
        return await await_for(self._connection.read_file(self.id, name))

    def refresh(self) -> Self:
        """Read its present state, without waiting."""
        return self._seen_as(wait_for(self._connection.get(self.id)))

    async def refresh_async(self) -> Self:
        """The async form of `refresh`."""
        return self._seen_as(await await_for(self._connection.get(self.id)))

    def wait(self) -> Self:
        """Wait until it has ended or waits for an answer. `await run` does the same.

        In a script, this also takes up a run that a crash cut off.
        """
        return self._seen_as(wait_for(self._connection.settled(self.id)))

    def __await__(self) -> Generator[Any, None, Self]:
        view = yield from await_for(self._connection.settled(self.id)).__await__()
        return self._seen_as(view)

    def stream(self) -> "RunStream[Output]":
        """Give its events that have not been streamed yet, until it has ended or waits."""
        return RunStream(self._itself)

    async def _itself(self) -> Self:
        return self

    async def _events(self) -> AsyncGenerator[RunEvent, None]:
        async with aclosing(self._connection.events(self.id, self._events_seen)) as events:
            async for event in events:
                self._events_seen += 1
                yield RunEvent.of(event)
        self._view = await self._connection.settled(self.id)

    async def _approve(self, call: Call, edits: Mapping[str, Any] | None, wait: bool) -> Self:
        # Always sent, as the caller may have changed the call's own `arguments` in place.
        arguments = self._chosen(call).arguments | dict(edits or {})
        return await self._answer(call, {"approved": True, "arguments": arguments}, wait)

    async def _answer(self, call: Call, body: Json, wait: bool) -> Self:
        pending = self._chosen(call).id
        self._view = await self._connection.answer(self.id, pending, to_jsonable_python(body))
        return self._seen_as(await self._connection.settled(self.id)) if wait else self

    def _chosen(self, call: Call) -> PendingCall:
        """Only what its caller has been shown, so that nothing is approved unseen."""
        if isinstance(call, PendingCall):
            return call
        found = [each for each in self.pending if call in (None, each.id)]
        if not found:
            what = f"'{call}'" if call else "an answer"
            message = f"{self.id} does not wait for {what}. It is {self._state_in_words()}"
            raise Conflict(message, code="not_waiting")
        if len(found) > 1:
            raise InvalidRequest(
                f"{self.id} waits for {len(found)} answers. Name one of `run.pending` as `call`."
            )
        return found[0]

    def _seen_as(self, view: Json) -> Self:
        self._view = view
        return self

    def _state_in_words(self) -> str:
        if self.error:
            return f"failed: {self.error.message}"
        if self.status == "waiting":
            calls = (f"{each.tool} ({each.kind})" for each in self.pending)
            return f"waiting for {', '.join(calls)}."
        return f"{self.status}."


class RunStream(Generic[Output]):
    """A run's events, for `for` or `async for`. When they end, `run` has ended or waits.

    After `run.approve(wait=False)`, loop over it again for the rest.
    """

    def __init__(self, begin: Callable[[], Awaitable[Run[Output]]]) -> None:
        self._begin = begin
        self._run: Run[Output] | None = None

    @property
    def run(self) -> Run[Output]:
        """Its run, which begins when the stream is first read."""
        if not self._run:
            raise RuntimeError("The run begins when its stream is read. Loop over it first.")
        return self._run

    def __iter__(self) -> Iterator[RunEvent]:
        events = self._events()
        while event := wait_for(_next(events)):
            yield event

    async def __aiter__(self) -> AsyncIterator[RunEvent]:
        events = self._events()
        while event := await await_for(_next(events)):
            yield event

    async def _events(self) -> AsyncGenerator[RunEvent, None]:
        self._run = self._run or await self._begin()
        async with aclosing(self._run._events()) as events:
            async for event in events:
                yield event


async def _next(events: AsyncIterator[RunEvent]) -> RunEvent | None:
    return await anext(events, None)
