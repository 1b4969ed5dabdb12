"""A provider's Chat answer, plain or streamed, as events."""

from secrets import token_hex

import orjson

from shared.llm.codecs.failures import cut_off, provider_failure
from shared.llm.codecs.target import Target
from shared.llm.conversation import FinishReason, Json, Usage
from shared.llm.events import (
    Finished,
    ReasoningDelta,
    RefusalDelta,
    StreamEvent,
    TextDelta,
    ToolCallDelta,
    ToolCallStarted,
    Verbatim,
)
from shared.sse import SseReader

FINISH_REASONS: dict[str, FinishReason] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "content_filter",
}
FAILED_FINISHES = ("error", "insufficient_system_resource")


class ChatAnswerReader:
    """With `relay`, the provider's own chunks are passed on in place of deltas."""

    def __init__(self, target: Target, relay: bool) -> None:
        self._issuer = target.issuer
        self._relay = relay
        self._sse = SseReader()
        self._call_ids: list[str] = []
        self._call_in_slot: dict[int | None, int] = {}
        self._without_arguments: set[int] = set()
        self._finish: str | None = None
        self._usage: Json = {}

    def read_plain(self, body: Json, events: list[StreamEvent]) -> None:
        self._read(body, "message", events)
        if body["choices"]:
            self._finish = self._finish or "stop"
        self._conclude(events)

    def feed(self, data: bytes, events: list[StreamEvent]) -> None:
        """Appends to `events`, so that what came before an error in the same read is kept."""
        self._read_chunks(self._sse.feed(data), events)

    def end(self, events: list[StreamEvent]) -> None:
        try:
            self._read_chunks(self._sse.end(), events)
        except orjson.JSONDecodeError:
            raise cut_off() from None
        self._conclude(events)

    def _read_chunks(self, payloads: list[bytes], events: list[StreamEvent]) -> None:
        for payload in payloads:
            if payload and not payload.startswith(b"[DONE]"):
                self._read(orjson.loads(payload), "delta", events)

    def _read(self, chunk: Json, holder: str, events: list[StreamEvent]) -> None:
        if chunk.get("error"):
            raise provider_failure(None, chunk)
        self._usage = chunk.get("usage") or self._usage
        for choice in chunk.get("choices") or ():
            if (finish := choice.get("finish_reason")) in FAILED_FINISHES:
                raise provider_failure(None, f"it stopped with '{finish}'")
            self._finish = finish or self._finish
            if not self._relay and (delta := choice.get(holder)):
                self._read_delta(delta, events)
        if self._relay:
            events.append(Verbatim(chunk))

    def _read_delta(self, delta: Json, events: list[StreamEvent]) -> None:
        if reasoning := delta.get("reasoning_content") or delta.get("reasoning"):
            events.append(ReasoningDelta(reasoning, self._issuer))
        if isinstance(content := delta.get("content"), list):
            self._read_parts(content, events)
        elif content:
            events.append(TextDelta(content))
        if refusal := delta.get("refusal"):
            events.append(RefusalDelta(refusal))
        for call in delta.get("tool_calls") or ():
            self._read_call(call, events)

    def _read_parts(self, parts: list[Json], events: list[StreamEvent]) -> None:
        """Mistral sends content as a list, with its reasoning inside."""
        for part in parts:
            if part["type"] == "thinking":
                events += [ReasoningDelta(item.get("text", "")) for item in part["thinking"]]
            elif part.get("text"):
                events.append(TextDelta(part["text"]))

    def _read_call(self, call: Json, events: list[StreamEvent]) -> None:
        function, slot, given_id = call.get("function") or {}, call.get("index"), call.get("id")
        index = self._call_in_slot.get(slot)
        # Some providers put every call at index 0, or give none; a new id or name tells them apart.
        is_another = given_id != self._call_ids[index] if given_id and index is not None else None
        if index is None or (function.get("name") and (is_another or slot is None)):
            index = self._call_in_slot[slot] = len(self._call_ids)
            taken = not given_id or given_id in self._call_ids
            self._call_ids.append(given_id or "")
            call_id = f"call_{token_hex(12)}" if taken else str(given_id)
            events.append(ToolCallStarted(index, call_id, function["name"]))
            self._without_arguments.add(index)
        if arguments := function.get("arguments"):
            text = arguments if isinstance(arguments, str) else orjson.dumps(arguments).decode()
            events.append(ToolCallDelta(index, text))
            self._without_arguments.discard(index)

    def _conclude(self, events: list[StreamEvent]) -> None:
        if not self._finish:
            raise cut_off()
        reason = FINISH_REASONS.get(self._finish, "tool_calls" if self._call_ids else "stop")
        if reason == "tool_calls":
            events += [ToolCallDelta(index, "{}") for index in sorted(self._without_arguments)]
        events.append(Finished(reason, _usage(self._usage)))


def _usage(usage: Json) -> Usage:
    prompt, completion = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    reasoning = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
    if usage.get("total_tokens") == prompt + completion + reasoning:
        completion += reasoning  # xAI counts reasoning apart from the completion.
    return Usage(prompt, completion, cached, reasoning)
