"""Sending a request again, to the same endpoint, without what its provider has just refused.

This covers an optional parameter and signed reasoning. Each is named in `x-cortex-dropped`. A
Messages request that sets `prefix_mismatch_behavior` to `error` gets the provider's error.
"""

from collections.abc import Awaitable, Callable

from shared.core.errors import ModelError
from shared.llm.codecs.failures import STALE_REASONING
from shared.llm.codecs.refusals import RefusedParameter, place_of, refusal_in
from shared.llm.conversation import ModelRequest
from shared.llm.providers.provider import Notes
from shared.llm.routing.attempts import Begun
from shared.llm.routing.endpoint import Endpoint
from shared.llm.routing.signed_reasoning import without_reasoning

MAX_REFUSALS = 6  # Providers name one parameter at a time.


async def send_adapting(
    send: Callable[[ModelRequest], Awaitable[Begun]],
    endpoint: Endpoint,
    request: ModelRequest,
    notes: Notes,
) -> Begun:
    """The endpoint remembers a refusal only once a request without that parameter has worked."""
    known = endpoint.refusals.for_request(request)
    new = list[RefusedParameter]()
    while True:
        notes.refusals = known + new
        try:
            begun = await send(request)
        except ModelError as error:
            if error.code == STALE_REASONING:
                bare = without_reasoning(request)
                if bare == request:
                    raise
                request = bare
                notes.dropped.append("reasoning")
                continue
            refusal = refusal_in(error, request, notes.body)
            if not refusal or len(new) == MAX_REFUSALS or _is_repeated(error, refusal, new):
                raise
            new.append(refusal)
        else:
            endpoint.refusals.remember(new, request)
            begun.request = request
            return begun


def _is_repeated(
    error: ModelError, refusal: RefusedParameter, earlier: list[RefusedParameter]
) -> bool:
    """Whether it still names what has been left out, so that it must be about something else."""
    if not earlier:
        return False
    place = place_of(refusal.path, error)
    last_place = place_of(earlier[-1].path, error)
    return last_place is not None and last_place != place
