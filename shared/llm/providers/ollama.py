"""A model that Ollama serves. Ollama says what it can do, and is told which window to give it.

Thinking is dropped for a model that cannot think. Tools and images are refused for one that cannot
take them, so that a group moves on to its next member.
"""

import re
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import httpx
import orjson

from shared.config.catalog import profile_of
from shared.config.models import ModelConfig
from shared.config.profile import Effort, ModelProfile
from shared.core.cached import Cached
from shared.core.errors import ModelError
from shared.llm.codecs.parts import unsupported
from shared.llm.conversation import Image, Json, ModelRequest
from shared.llm.providers.connections import Connections
from shared.llm.providers.http import MALFORMED, HttpProvider
from shared.llm.providers.provider import Batches, Notes

USUAL_WINDOW = 32_768
"""Limit: Tokens in the window that Ollama is asked for, unless `maxTokenLength` or the Modelfile's
`num_ctx` gives another, or the model takes fewer. A prompt that does not fit is an error. Ollama's
own default can be too small for an agent's tools alone.
"""
LIST_SECONDS = 2
SHOW_SECONDS = 10
FRESH_SECONDS = 300  # A model can be pulled again under the same name.


@dataclass(frozen=True)
class Description:
    """What /api/show says of a model."""

    capabilities: list[str] | None  # An old server does not say.
    efforts: list[Effort] | None  # If it has named levels.
    longest_window: int | None
    own_window: int | None  # From its Modelfile.

    @classmethod
    def read(cls, shown: Json) -> "Description":
        facts = shown.get("model_info") or {}
        longest = facts.get(f"{facts.get('general.architecture')}.context_length")
        stated = re.search(r"^num_ctx\s+(\d+)", shown.get("parameters") or "", re.MULTILINE)
        own = int(stated[1]) if stated else None
        values = (shown.get("thinking") or {}).get("values") or []
        efforts = [value for value in values if value in get_args(Effort)]
        if efforts and False in values:
            efforts.append("none")
        # A model in Ollama's cloud takes none of this machine's memory.
        own = longest if shown.get("remote_host") else own
        return cls(shown.get("capabilities"), efforts or None, longest, own)

    def lacks(self, capability: str) -> bool:
        return self.capabilities is not None and capability not in self.capabilities


UNKNOWN = Description(None, None, None, None)


class OllamaProvider(HttpProvider):
    @property
    def window(self) -> int:
        """As the config says, or else the Modelfile, but no more than the model can take."""
        described = self._descriptions.last(None) or UNKNOWN
        in_params = (self.target.params.get("options") or {}).get("num_ctx")
        stated = in_params or self._model.max_token_length or self._stated.window
        window: int = stated or described.own_window or USUAL_WINDOW
        return min(window, described.longest_window or window)

    async def answer(self, request: ModelRequest, notes: Notes) -> Batches:
        try:
            described = await self._descriptions.get(None)
        except (ModelError, httpx.HTTPError, *MALFORMED):
            described = UNKNOWN  # If Ollama is down, the call itself will say so.
        may_call = not (request.tool_choice and request.tool_choice.mode == "none")
        if request.tools and may_call and described.lacks("tools"):
            raise unsupported("tools", "tools")
        if described.lacks("vision") and any(isinstance(p, Image) for p in request.parts()):
            raise unsupported("images, as it has no vision")
        self._learn(described)
        async with aclosing(super().answer(request, notes)) as batches:
            async for batch in batches:
                yield batch

    def _learn(self, described: Description) -> None:
        learnt: Json = {"window": self.window}
        if self._stated.efforts is None and described.capabilities is not None:
            usual = described.efforts or profile_of(self._model, self._endpoint).efforts
            learnt["efforts"] = [] if described.lacks("thinking") else usual
        self.target = replace(self.target, profile=self.target.profile.model_copy(update=learnt))

    @cached_property
    def _stated(self) -> ModelProfile:
        """What the config says, which goes before what Ollama does."""
        own = self._endpoint.profile.model_dump(exclude_unset=True)
        return self._model.profile.model_copy(update=own)

    @cached_property
    def _descriptions(self) -> Cached[None, Description]:
        return Cached(self._describe, FRESH_SECONDS, float("inf"))

    async def _describe(self, _: None) -> Description:
        url = httpx.URL(self._url).join("show")
        body = {"model": self.target.model}
        request = httpx.Request("POST", url, headers=self._headers, json=body)
        if self._scheme:
            await self._signer.sign(self._scheme, request)
        return Description.read(await _fetch(request, self._connections, SHOW_SECONDS))


async def pulled_models(model: ModelConfig, connections: Connections) -> list[str]:
    """The tags at this model's server."""
    request = httpx.Request("GET", httpx.URL(str(model.url)).join("tags"), headers=model.headers)
    try:
        listing = await _fetch(request, connections, LIST_SECONDS)
        return [tag["name"] for tag in listing["models"]]
    except (ModelError, httpx.HTTPError, *MALFORMED):
        return []


async def _fetch(request: httpx.Request, connections: Connections, seconds: float) -> Json:
    response = await connections.fetch(request, seconds)
    if not response.is_success:
        raise ValueError(f"status {response.status_code}")
    return dict(orjson.loads(response.content))
