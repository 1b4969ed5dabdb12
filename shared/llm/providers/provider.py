"""The seam between the router and a model."""

from collections.abc import AsyncGenerator
from typing import Protocol

from shared.llm.conversation import ModelRequest
from shared.llm.events import StreamEvent

Batches = AsyncGenerator[list[StreamEvent], None]


class Provider(Protocol):
    def answer(self, request: ModelRequest, dropped: list[str]) -> Batches:
        """Yield what each network read brought, ending with `Finished`, or raise a `CortexError`.

        Before the first batch, name in `dropped` what the model was not told.
        Closing the generator cancels the call.
        """
