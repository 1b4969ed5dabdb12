"""Starting and finding an agent's runs, wherever the agent is."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Generic, Unpack

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from cortex.agents.background import await_for, wait_for
from cortex.agents.connection import Connection, waiting_runs
from cortex.agents.run import Output, Run, RunStream
from cortex.agents.stand_ins import StandInModel, StandInStore
from shared.config import Config, ConfigSource
from shared.core.errors import NotFound
from shared.core.validation import did_you_mean
from shared.llm.conversation import Json

Input = str | Sequence[Mapping[str, Any]]  # Text, or messages as Chat Completions has them.


class Where(TypedDict, total=False):
    """Where an agent in this process keeps its runs. A server's agent takes none of these."""

    tenant: str
    """The tenant whose runs they are. By default it is `default`."""
    config: Config | ConfigSource
    """A config or its file. By default it is what `cortex serve` would read here."""
    store: StandInStore
    """An `InMemoryStore` from `cortex.testing`, in place of the config's store."""
    model: str | StandInModel
    """The name of a model to use in place of the agent's, or a `ScriptedModel`, which brings a
    store in memory and needs no config.
    """


class RunArguments(Where, total=False):
    user: str | None
    """Whom the run is for. Memory, threads and files are kept for each user."""
    thread: str | None
    """Runs with the same thread are one conversation."""
    files: list[str]
    """The ids of stored files to attach."""
    metadata: dict[str, str | float | bool]
    """Labels that the run can be found by. No model sees them."""


class Runner(ABC, Generic[Output]):
    name: str
    """The agent's id."""
    _output: TypeAdapter[Any] | None

    @abstractmethod
    def _connection(self, where: Where) -> Connection: ...

    async def run(self, prompt: Input, **options: Unpack[RunArguments]) -> Run[Output]:
        """Run until the run has ended or waits for a person. Cancelling this cancels the run.

        `prompt` is text, or a list of messages as Chat Completions has them. A run that fails is
        returned too, with its `error`. One that cannot begin, as when a guardrail blocks the
        prompt, raises `CortexError`.
        """
        return await await_for(self._run(self._connected(options), prompt, options))

    def run_sync(self, prompt: Input, **options: Unpack[RunArguments]) -> Run[Output]:
        """The form of `run` for code that is not async. It works in a notebook too."""
        return wait_for(self._run(self._connected(options), prompt, options))

    def stream(self, prompt: Input, **options: Unpack[RunArguments]) -> RunStream[Output]:
        """Like `run`, but gives the run's events as they come, to `for` or `async for`."""
        return RunStream(partial(self._start, self._connected(options), prompt, options))

    def start(self, prompt: Input, **options: Unpack[RunArguments]) -> Run[Output]:
        """Return as soon as the run is stored. `run.wait()` or `await run` gets its result."""
        return wait_for(self._start(self._connected(options), prompt, options))

    async def start_async(self, prompt: Input, **options: Unpack[RunArguments]) -> Run[Output]:
        """The async form of `start`."""
        return await await_for(self._start(self._connected(options), prompt, options))

    def get(self, run: str, **where: Unpack[Where]) -> Run[Output]:
        """Get one of its runs, by its id. Another process may have started it."""
        return wait_for(self._get(self._connected(where, Where), run))

    async def get_async(self, run: str, **where: Unpack[Where]) -> Run[Output]:
        """The async form of `get`."""
        return await await_for(self._get(self._connected(where, Where), run))

    def waiting(self, user: str | None = None, **where: Unpack[Where]) -> list[Run[Output]]:
        """List its runs that wait for an approval or an answer, newest first.

        With `user`, it lists only that user's.
        """
        return wait_for(self._waiting(self._connected(where, Where), user))

    async def waiting_async(
        self, user: str | None = None, **where: Unpack[Where]
    ) -> list[Run[Output]]:
        """The async form of `waiting`."""
        return await await_for(self._waiting(self._connected(where, Where), user))

    def _connected(self, options: Where, shape: type = RunArguments) -> Connection:
        if unknown := options.keys() - shape.__annotations__.keys():
            fix = did_you_mean(min(unknown), shape.__annotations__)
            raise TypeError(f"'{min(unknown)}' is not an option.{fix}")
        return self._connection(options)

    async def _start(self, to: Connection, prompt: Input, options: RunArguments) -> Run[Output]:
        body: Json = {name: options.get(name) for name in ("user", "thread", "files", "metadata")}
        model = options.get("model")
        if isinstance(model, str):
            body["model"] = model
        body = {name: value for name, value in body.items() if value is not None}
        body["entity"] = self.name
        body["input"] = prompt if isinstance(prompt, str) else [dict(each) for each in prompt]
        return Run(to, await to.start(body), self._output)

    async def _run(self, to: Connection, prompt: Input, options: RunArguments) -> Run[Output]:
        run = await self._start(to, prompt, options)
        try:
            return Run(to, await to.settled(run.id), self._output)
        except asyncio.CancelledError:  # Its caller never learns its id.
            await to.cancel(run.id)
            raise

    async def _get(self, to: Connection, run: str) -> Run[Output]:
        view = await to.get(run)
        if view["entity"] != self.name:
            message = f"{view['id']} is not a run of '{self.name}'."
            raise NotFound(message, code="run_not_found")
        return Run(to, view, self._output)

    async def _waiting(self, to: Connection, user: str | None) -> list[Run[Output]]:
        views = await waiting_runs(to, self.name, user)
        return [Run(to, view, self._output) for view in views]
