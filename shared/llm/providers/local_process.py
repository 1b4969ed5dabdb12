"""The parent's side of `local_worker`."""

import asyncio
import itertools
import logging
import os
import sys
from collections.abc import AsyncGenerator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import orjson

from shared.core.errors import ModelError
from shared.core.fairness import FairSemaphore
from shared.llm.codecs.failures import provider_failure
from shared.llm.conversation import Json

logger = logging.getLogger("cortex.models")
WORKER = Path(__file__).with_name("local_worker.py")
NOT_INSTALLED = (
    "The local model needs the local extra: pip install 'cortex-control-plane[local]'. "
    "Or set OPENAI_API_KEY, or name another model with DEFAULT_MODEL_NAME=PROVIDER/MODEL."
)


def is_installed() -> bool:
    return find_spec("mistralrs") is not None


class LocalProcess:
    """Jobs wait while the model downloads and loads. The next job replaces a dead process."""

    def __init__(self, weights: str) -> None:
        self._weights = weights
        self._ids = itertools.count()
        self._jobs: dict[int, asyncio.Queue[Json]] = {}
        self._input: asyncio.Queue[bytes] = asyncio.Queue()
        self._turns = FairSemaphore(1)  # The worker does one job at a time.
        self._finished: dict[int, asyncio.Event] = {}
        self._supervisor: asyncio.Task[None] | None = None

    def start(self) -> None:
        if is_installed() and not self._supervisor:
            self._supervisor = asyncio.create_task(self._supervise())

    async def close(self) -> None:
        if supervisor := self._supervisor:
            supervisor.cancel()
            await asyncio.wait([supervisor])

    async def generate(self, job: Json, timeout: float) -> AsyncGenerator[Json, None]:
        """Yield `{text}` replies, then one `{finish, usage}`."""
        if not is_installed():
            raise ModelError(NOT_INSTALLED, status=503, code="local_model_missing")
        self.start()
        job_id = next(self._ids)
        replies = self._jobs[job_id] = asyncio.Queue()
        self._finished[job_id] = asyncio.Event()
        turn = asyncio.create_task(self._submit(job_id, job))
        try:
            while True:
                reply = await asyncio.wait_for(replies.get(), timeout)
                if "error" in reply:
                    message = f"The local model failed: {reply['error']}"
                    if reply["refused"]:
                        raise provider_failure(400, message)
                    raise ModelError(message, status=503, transient=True)
                yield reply
                if "finish" in reply:
                    return
        except TimeoutError:
            message = f"The local model was silent for {timeout:g} s; it may still be downloading."
            raise ModelError(message, status=504, transient=True) from None
        finally:
            turn.cancel()
            del self._jobs[job_id], self._finished[job_id]
            self._input.put_nowait(orjson.dumps({"id": job_id}))

    async def _submit(self, job_id: int, job: Json) -> None:
        """The turn ends when the worker has finished, however slowly the answer is read."""
        async with self._turns.place():
            self._input.put_nowait(orjson.dumps({"id": job_id, "job": job}))
            await self._finished[job_id].wait()

    async def _supervise(self) -> None:
        cause = "its process ended, perhaps for lack of memory"
        process = None
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", WORKER, self._weights),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                env={"RUST_LOG": "error", "HF_HUB_DISABLE_TELEMETRY": "1", **os.environ},
                start_new_session=True,  # Ctrl-C is for the server, which then ends this.
            )
            assert process.stdin
            assert process.stdout
            async with asyncio.TaskGroup() as group:
                sending = group.create_task(self._send(process.stdin))
                cause = await self._receive(process.stdout) or cause
                sending.cancel()
            logger.error("The local model failed: %s", cause)
        finally:
            self._supervisor = None
            self._input = asyncio.Queue()
            for replies in self._jobs.values():
                replies.put_nowait({"error": cause, "refused": False})
            if process:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.communicate()

    async def _send(self, stdin: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError, RuntimeError):  # The reader reports a dead process.
            while line := await self._input.get():
                stdin.write(line + b"\n")
                await stdin.drain()

    async def _receive(self, stdout: asyncio.StreamReader) -> str | None:
        async for line in stdout:
            reply = orjson.loads(line)
            if "failed" in reply:
                return f"{self._weights} could not be loaded: {reply['failed']}"
            if "ready" in reply:
                logger.info("%s is loaded.", self._weights)
            elif replies := self._jobs.get(reply["id"]):
                replies.put_nowait(reply)
                if "text" not in reply:
                    self._finished[reply["id"]].set()
        return None
