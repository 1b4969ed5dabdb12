"""A client of a Cortex server."""

import os
from typing import Any, TypeVar, overload

from pydantic import TypeAdapter

from cortex.agents.background import await_for, wait_for
from cortex.agents.connection import Connection, waiting_runs
from cortex.agents.run import Output, Run
from cortex.agents.runner import Runner, Where

T = TypeVar("T")
LOCAL_URL = "http://127.0.0.1:4000"


class Client:
    """A client of a Cortex server. Its runs have the same methods as an `Agent`'s.

    While it follows a run, it reconnects by itself. A refused request raises `CortexError`.

    Args:
        url: The server's address. By default it is `CORTEX_URL`, or else `http://127.0.0.1:4000`.
        api_key: By default it is `CORTEX_API_KEY`.
    """

    def __init__(self, url: str | None = None, api_key: str | None = None) -> None:
        from cortex.agents.remote import RemoteConnection
        from cortex.http_client import own_key

        url = url or os.environ.get("CORTEX_URL") or LOCAL_URL
        self._remote: Connection = RemoteConnection(url, own_key() if api_key is None else api_key)

    @overload
    def agent(self, agent: Runner[T]) -> "RemoteAgent[T]": ...

    @overload
    def agent(self, agent: str, *, output: type[T]) -> "RemoteAgent[T]": ...

    @overload
    def agent(self, agent: str) -> "RemoteAgent[Any]": ...

    def agent(self, agent: Runner[Any] | str, *, output: Any = None) -> "RemoteAgent[Any]":
        """Get one of the server's agents.

        Args:
            agent: Its name, or the `Agent` that the server has too, which brings its result's type.
            output: The type to read its results as, if it is given by name.
        """
        if isinstance(agent, Runner):
            return RemoteAgent(self._remote, agent.name, agent._output)
        is_typed = output not in (None, str)
        return RemoteAgent(self._remote, agent, TypeAdapter(output) if is_typed else None)

    def get(self, run: str) -> Run[Any]:
        """Get a run of any agent, by its id."""
        return Run(self._remote, wait_for(self._remote.get(run)), None)

    async def get_async(self, run: str) -> Run[Any]:
        """The async form of `get`."""
        return Run(self._remote, await await_for(self._remote.get(run)), None)

    def waiting(self, user: str | None = None) -> list[Run[Any]]:
        """List the runs of all agents that wait for an approval or an answer, newest first.

        With `user`, it lists only that user's.
        """
        return wait_for(self._waiting(user))

    async def waiting_async(self, user: str | None = None) -> list[Run[Any]]:
        """The async form of `waiting`."""
        return await await_for(self._waiting(user))

    async def _waiting(self, user: str | None) -> list[Run[Any]]:
        views = await waiting_runs(self._remote, None, user)
        return [Run(self._remote, view, None) for view in views]


class RemoteAgent(Runner[Output]):
    """An agent on a server, which `Client.agent` returns.

    Its methods take no `tenant`, `config` or `store`, and `model` can only be a name.
    """

    def __init__(self, remote: Connection, name: str, output: TypeAdapter[Any] | None) -> None:
        self.name = name
        self._output = output
        self._remote = remote

    def _connection(self, where: Where) -> Connection:
        if local := where.keys() & {"tenant", "config", "store"}:
            raise TypeError(f"'{min(local)}' is not an option for an agent on a server.")
        if not isinstance(where.get("model", ""), str):
            raise TypeError("An agent on a server takes only the name of a model.")
        return self._remote
