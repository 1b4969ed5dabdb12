"""`cortex chat`: a terminal client that streams."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import httpx
import orjson

from shared.errors import CortexError
from shared.llm.conversation import Json
from shared.sse import SseReader


@dataclass
class Chat:
    client: httpx.Client
    fields: Json
    history: list[Json] = field(default_factory=list)

    def converse(self) -> None:
        """Ctrl-C stops an answer, and Ctrl-D or an empty Ctrl-C leaves."""
        interactive = sys.stdin.isatty()
        if interactive:
            with suppress(ImportError):
                import readline  # noqa: F401  Gives input() its line editing.
            print(f"Talking to {self.fields['model']}. Ctrl-C stops an answer; Ctrl-D leaves.")
        while True:
            try:
                text = input("> " if interactive else "")
            except (EOFError, KeyboardInterrupt):
                return
            try:
                if text.strip():
                    self.say(text)
            except KeyboardInterrupt:
                continue
            except CortexError as error:
                if not interactive:
                    raise
                print(error, file=sys.stderr)

    def say(self, text: str) -> None:
        messages, answer = [*self.history, {"role": "user", "content": text}], ""
        try:
            for piece in self._stream(messages):
                answer += piece
                print(piece, end="", flush=True)
        except httpx.ConnectError:
            raise CortexError(
                f"Nothing answers at {self.client.base_url}. Start it with `cortex serve`."
            ) from None
        except httpx.HTTPError as error:
            raise CortexError(f"The connection failed: {error}") from None
        finally:
            if answer:
                print()
        self.history = [*messages, {"role": "assistant", "content": answer}]

    def _stream(self, messages: list[Json]) -> Iterator[str]:
        body = self.fields | {"messages": messages, "stream": True}
        with self.client.stream("POST", "/v1/chat/completions", json=body) as response:
            if response.is_error:
                raise CortexError(_complaint(response))
            reader = SseReader()
            try:
                for data in (d for chunk in response.iter_bytes() for d in reader.feed(chunk)):
                    if data == b"[DONE]":
                        return
                    if "error" in (event := orjson.loads(data)):
                        raise CortexError(event["error"]["message"])
                    for choice in event["choices"]:
                        yield choice.get("delta", {}).get("content") or ""
            except KeyboardInterrupt:
                if run := response.headers.get("x-cortex-run-id"):  # Leaving would not stop it.
                    self.client.post(f"/v1/runs/{run}/cancel")
                raise
        raise CortexError("The answer broke off.")


def _complaint(response: httpx.Response) -> str:
    try:
        return str(orjson.loads(response.read())["error"]["message"])
    except (ValueError, LookupError, TypeError):
        return f"{response.url} answered with status {response.status_code}. Is it a Cortex?"
