"""The seam between the router and a model."""

from collections.abc import AsyncGenerator
from typing import Protocol

from shared.llm.codecs.parts import unsupported
from shared.llm.codecs.target import Target
from shared.llm.conversation import ModelRequest
from shared.llm.events import StreamEvent

Batches = AsyncGenerator[list[StreamEvent], None]


class Provider(Protocol):
    target: Target

    def forgets_reasoning(self, request: ModelRequest) -> bool:
        """Whether this model may want reasoning back that the caller's client need not keep."""

    def answer(self, request: ModelRequest, dropped: list[str]) -> Batches:
        """Yield what each network read brought, ending with `Finished`, or raise a `CortexError`.

        Before the first batch, name in `dropped` what the model was not told.
        Closing the generator cancels the call.
        """


def note_translation(request: ModelRequest, dropped: list[str]) -> None:
    """For a request that is not relayed as its caller wrote it."""
    if wire := request.wire:
        if wire.protocol == "openai-embeddings":
            raise unsupported("a request for embeddings", "model")
        if wire.essential:
            raise unsupported(f"this '{wire.essential[0]}'", wire.essential[0])
        dropped += wire.untranslated + wire.betas
