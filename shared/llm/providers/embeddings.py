"""An embedding model behind an HTTP endpoint, which is sent as many requests as it needs.

A large input is split to the profile's `batch_size` and `batch_tokens`. It comes back in order, as
one answer with one charge.
"""

import asyncio

from shared.core.errors import ModelError
from shared.llm.codecs import embeddings
from shared.llm.codecs.embeddings import Vector
from shared.llm.codecs.parts import unsupported
from shared.llm.conversation import Json, ModelRequest, Usage
from shared.llm.estimate import estimated_usage
from shared.llm.events import Finished, Verbatim, verbatim
from shared.llm.providers.http import HttpProvider
from shared.llm.providers.provider import Batches, Notes

REQUESTS_AT_ONCE = 4


class EmbeddingsProvider(HttpProvider):
    async def answer(self, request: ModelRequest, notes: Notes) -> Batches:
        body = embeddings.body_of(request)
        if body.get("dimensions") and self.target.profile.options.get("dimensions") is False:
            raise unsupported("a choice of its vectors' length", "dimensions")
        batches = embeddings.in_batches(embeddings.inputs_in(body), self.target.profile)
        bodies = [body] if len(batches) == 1 else [body | {"input": batch} for batch in batches]
        vectors: list[Vector] = []
        tokens: list[int] = []
        try:
            for start in range(0, len(bodies), REQUESTS_AT_ONCE):
                group = bodies[start : start + REQUESTS_AT_ONCE]
                # A failure waits for the calls beside it, so that what they cost is counted.
                outcomes = await asyncio.gather(
                    *(self._embed(each, notes, tokens) for each in group), return_exceptions=True
                )
                vectors += [vector for outcome in outcomes for vector in _result(outcome)]
        finally:
            notes.counted = usage = Usage(sum(tokens))
            notes.dropped[:] = dict.fromkeys(notes.dropped)
        answer = embeddings.write_answer(vectors, usage.input_tokens)
        yield [Verbatim(answer), Finished("stop", usage)]

    async def _embed(self, body: Json, notes: Notes, tokens: list[int]) -> list[Vector]:
        """What it uses is added to `tokens`, even if the vectors are then refused."""
        sent = dict(body)
        if self.target.profile.options.get("encoding_format") is False:
            sent.pop("encoding_format", None)  # It is not dropped: the vectors are encoded below.
        request = embeddings.read_request(sent)
        (answer,) = verbatim([e async for batch in super().answer(request, notes) for e in batch])
        tokens.append(answer["usage"]["prompt_tokens"] or estimated_usage(request).input_tokens)

        vectors = [row["embedding"] for row in answer["data"]]
        if len(vectors) != len(embeddings.inputs_in(body)):
            raise ModelError("The provider did not give one vector for each input.")
        length = embeddings.length_of(vectors[0])
        if body.get("dimensions") not in (None, length):  # Some servers ignore the field.
            raise unsupported(f"another length for its vectors than {length}", "dimensions")
        return [embeddings.encoded(vector, body.get("encoding_format")) for vector in vectors]


def _result(outcome: list[Vector] | BaseException) -> list[Vector]:
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome
