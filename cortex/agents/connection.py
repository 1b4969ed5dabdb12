"""What a `Run` needs of the place where it lives. It is used only on the background loop."""

from collections.abc import AsyncGenerator
from typing import Protocol

from shared.core.errors import CortexError
from shared.llm.conversation import Json


class Connection(Protocol):
    """Bodies, runs and events have the shapes of `/v1/runs`. A refusal is a `CortexError`."""

    async def start(self, body: Json) -> Json: ...

    async def get(self, run: str) -> Json: ...

    async def pending(self, entity: str | None, user: str | None) -> list[Json]: ...

    async def answer(self, run: str, pending: str, body: Json) -> Json: ...

    async def cancel(self, run: str) -> Json: ...

    async def rate(self, run: str, score: float, comment: str | None) -> Json: ...

    async def prompts(self, run: str) -> list[Json]: ...

    async def read_file(self, run: str, name: str) -> bytes: ...

    async def settled(self, run: str) -> Json:
        """The run, once it has ended or waits for an answer."""

    def events(self, run: str, after: int) -> AsyncGenerator[Json, None]:
        """All but the first `after`, until the run has ended or waits for an answer."""


async def waiting_runs(to: Connection, entity: str | None, user: str | None) -> list[Json]:
    """The views of those that wait for a person, newest first."""
    views = []
    for run in {item["run"] for item in await to.pending(entity, user)}:
        try:
            views.append(await to.get(run))
        except CortexError as error:
            if error.code != "run_not_found":  # It may have just been deleted.
                raise
    return sorted(views, key=lambda view: view["created_at"], reverse=True)
