"""Whether a session may begin: its size, its provider's key, and the caps on sessions at once."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from hashlib import sha256
from math import ceil
from typing import TypeVar

from shared.agents.task import AgentTask
from shared.config import Config
from shared.config.llm_access import DEFAULT, model_key
from shared.core.errors import Forbidden, InvalidRequest, TooLarge, Unavailable
from shared.core.fairness import has_room
from shared.core.principal import SYSTEM_TENANT, Principal
from shared.features.planning.errors import SessionLimit
from shared.features.planning.folder_choice import chosen_folder
from shared.llm.conversation import File, Image, Json, Part, Text
from shared.llm.tokens import is_guessed_over
from shared.runs.log import RunLog, RunRef
from shared.runs.runs import Runs
from shared.runs.scrubbing import scrubbed_input
from shared.storage.collection import Collection
from shared.storage.documents import Documents
from shared.storage.formats import Format

P = TypeVar("P")
FORMAT = Format("session seats")
CREATED_WITHIN_SECONDS = 30
ASSURED_SHARE = 10  # Each tenant is sure of one seat in so many.


def check_file(config: Config, name: str, mime_type: str, size: int) -> None:
    limits = config.file_input
    if size > limits.max_size_mb * 2**20:
        raise TooLarge(f"{name}: is over {limits.max_size_mb:g} MB (file_input.max_size_mb)")
    if not any(fnmatchcase(mime_type, pattern) for pattern in limits.allowed_mime_types):
        raise InvalidRequest(f"{name}: {mime_type[:100]} is not in file_input.allowed_mime_types")


@dataclass(frozen=True)
class Admission:
    config: Config
    documents: Documents
    runs: Runs

    async def admit(
        self, caller: Principal, task: AgentTask, log: RunLog, has_servers: bool
    ) -> None:
        config = self.config
        if task.caller_tools:
            raise InvalidRequest("tools: a planned agent takes only clientSideTools", field="tools")
        if has_servers and not config.user_config.allow_user_tool_servers:
            raise Forbidden(
                "mcpConfig: needs user_config.allow_user_tool_servers", field="mcpConfig"
            )
        model = config.served_models.get(model_key(DEFAULT))
        if model and model.lacks and not task.model:
            raise Unavailable(
                f"The agent's model needs the variable {model.lacks}.", code="provider_key_missing"
            )
        latest = next(message for message in reversed(task.input) if message.role == "user")
        self.checked(latest.text)
        for part in latest.parts:
            if isinstance(part, Image | File) and part.url.startswith("data:"):
                self._check_inline_file("input", part.url)
        for message in task.input:
            message.parts = [self._scrubbed(part) for part in message.parts]
        if caller.is_root:
            task.folder = await chosen_folder(config, self.documents)
        await self._seat(caller, log.ref)

    def checked(self, text: str) -> str:
        """What a user says to a session, as it may be kept."""
        most = self.config.security.max_input_tokens
        if is_guessed_over(text, most):
            raise TooLarge(
                f"input: is over {most} tokens (security.max_input_tokens)", field="input"
            )
        return scrubbed_input(self.config, text)

    def attachable(self, parts: Sequence[Part]) -> list[Part]:
        for part in parts:
            if isinstance(part, Image):
                self._check_inline_file("files", part.url)
        return [self._scrubbed(part) for part in parts]

    def _check_inline_file(self, name: str, url: str) -> None:
        mime_type = url[len("data:") : 200].partition(";")[0]
        check_file(self.config, name, mime_type, len(url) * 3 // 4)

    def _scrubbed(self, part: P) -> P | Text:
        if isinstance(part, Text):
            return replace(part, text=scrubbed_input(self.config, part.text))
        return part

    async def _seat(self, caller: Principal, ref: RunRef) -> None:
        """Nothing gives a seat back. When there is none, those whose runs rest are taken."""
        assert self.config.agent
        user = caller.user and sha256(f"{caller.tenant}\n{caller.user}".encode()).hexdigest()[:16]

        async def edit(record: Json) -> Json | None:
            seats = record["seats"]
            if ref.id in seats or (await self.runs.log(ref).refresh()).created:
                return None
            if user:
                own = [run for run, seat in seats.items() if seat["user"] == user]
                await self._make_room(seats, own, "max_concurrent_sessions_per_user", ref)
            await self._make_room(seats, list(seats), "max_concurrent_sessions", ref)
            seats[ref.id] = {"tenant": ref.tenant, "user": user, "at": time.time()}
            return record

        records = Collection(self.documents, f"{SYSTEM_TENANT}/session-seats", FORMAT, Json)
        await records.change(self.config.agent.id, edit, default=lambda: {"seats": {}})

    async def _make_room(self, seats: Json, rivals: list[str], setting: str, ref: RunRef) -> None:
        """Take the seats of those that rest, if the rivals fill this setting's cap."""
        assert self.config.agent
        cap = getattr(self.config.agent.concurrency, setting)
        if len(rivals) < cap:
            return
        resting = [run for run in rivals if not await self._is_at_work(run, seats[run])]
        working = set(rivals).difference(resting)
        own = sum(seats[run]["tenant"] == ref.tenant for run in working)
        if not has_room(cap, ceil(cap / ASSURED_SHARE), len(working), own):
            raise SessionLimit(f"{cap} sessions are running already ({setting}).")
        for run in resting:
            del seats[run]

    async def _is_at_work(self, run: str, seat: Json) -> bool:
        state = await self.runs.log(RunRef(seat["tenant"], run)).refresh()
        if not state.created:
            return bool(time.time() < seat["at"] + CREATED_WITHIN_SECONDS)
        return state.status in ("queued", "running")
