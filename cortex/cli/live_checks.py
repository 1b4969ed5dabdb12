"""`cortex doctor --live`: one tiny real call of each kind to each provider."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from cortex.cli.offline import printable
from cortex.host.report import OK, PROBLEM, WARNING, Finding, missing_default
from shared.config import Config
from shared.config.catalog import catalog, default_chat_name, default_name
from shared.config.endings import named_models
from shared.core.errors import CortexError
from shared.core.json_text import valid_json
from shared.core.principal import OPERATOR
from shared.llm.codecs import embeddings
from shared.llm.conversation import (
    JsonOutput,
    Message,
    ModelRequest,
    Options,
    Reply,
    Text,
    ToolChoice,
    ToolSpec,
)
from shared.llm.routing.call import CallOptions
from shared.llm.routing.endpoint import Endpoint
from shared.llm.routing.metering import Costs, counting
from shared.llm.routing.router import Router

PATIENCE_SECONDS = 120  # A local server may have to load its model.
MAX_TOKENS = 1024  # Some models think before every answer.
SCHEMA = {
    "type": "object",
    "properties": {"word": {"type": "string"}},
    "required": ["word"],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class Check:
    kind: str
    request: ModelRequest
    is_right: Callable[[Reply], bool]
    problem: str  # If it is not.


def _asking(text: str, output: JsonOutput | None = None) -> ModelRequest:
    options = Options(max_tokens=MAX_TOKENS, output=output)
    return ModelRequest("", [Message("user", [Text(text)])], options=options)


def _has_text(reply: Reply) -> bool:
    return bool(reply.message.text.strip())


def _calls_the_tool(reply: Reply) -> bool:
    return any(_fits_the_schema(call.arguments) for call in reply.message.tool_calls)


def _fits_the_schema(text: str) -> bool:
    value = valid_json(text)
    return isinstance(value, dict) and isinstance(value.get("word"), str)


CHAT_CHECKS = (
    Check("plain", _asking("Say OK."), _has_text, "It said nothing."),
    Check("stream", replace(_asking("Say OK."), stream=True), _has_text, "It said nothing."),
    Check(
        "tool",
        replace(
            _asking("Call the tool `note` with the word OK."),
            tools=[ToolSpec("note", "Notes a word.", SCHEMA)],
            tool_choice=ToolChoice("required", "note"),
        ),
        _calls_the_tool,
        "It did not call the tool as asked.",
    ),
    Check(
        "schema",
        _asking("Give the word OK as JSON.", JsonOutput(SCHEMA, strict=True)),
        lambda reply: _fits_the_schema(reply.message.text),
        "Its answer does not fit the schema.",
    ),
)
# The router has checked that there is a vector.
EMBEDDING = Check("embedding", embeddings.read_request({"model": "", "input": "OK"}), bool, "")


async def try_providers(config: Config, router: Router) -> list[Finding]:
    """A finding for each call, and then one for what they all cost."""
    endpoints = await _one_for_each_provider(config, router)
    costs = Costs("doctor")
    with counting(costs):
        calls = [
            _try(router, endpoint, check)
            for endpoint in endpoints
            for check in ((EMBEDDING,) if endpoint.config.embeds else CHAT_CHECKS)
        ]
        findings = list(await asyncio.gather(*calls))
    if not calls and missing_default(config):
        return [(PROBLEM, "No model was called, as DEFAULT_MODEL_NAME is not set.")]
    tried = {endpoint.provider.target.vendor for endpoint in endpoints}
    for vendor in config.vendors:
        if vendor not in tried:
            advice = f"Name a model for it to try, as in DEFAULT_MODEL_NAME={vendor}/MODEL."
            reason = "It has only media models." if "models" in catalog()[vendor] else advice
            findings.append((WARNING, f"{vendor} was not called. {reason}"))
    if not calls:
        return [*findings, (PROBLEM, "There is no provider to call.")]
    unpriced = ", leaving out models with no known price" if costs.has_unpriced else ""
    return [*findings, (OK, f"The {len(calls)} calls cost ${costs.dollars:.6f}{unpriced}.")]


async def _one_for_each_provider(config: Config, router: Router) -> list[Endpoint]:
    """A provider is an address with its credentials. The first model to be named there is tried."""
    chosen: dict[object, Endpoint] = {}
    pulled = await router.directory.pulled_by_ollama()
    for name in (*_names(config), *pulled):
        for model in router.directory.members(name):
            settings = model.config
            if not settings.can_chat or settings.protocol.startswith("local"):
                continue
            for endpoint, stated in zip(model.endpoints, settings.all_endpoints(), strict=True):
                address = (settings.vendor, stated.url or model.key)
                provider = (*address, *sorted(stated.headers.items()))
                chosen.setdefault(provider, endpoint)
    return list(chosen.values())


def _names(config: Config) -> Iterator[str]:
    yield config.default_model
    yield from (key for _, key, _ in named_models(config))
    for vendor in config.vendors:
        usual = (default_chat_name(vendor), default_name(vendor, lambda model: model.embeds))
        yield from (f"{vendor}/{name}" for name in usual if name)


async def _try(router: Router, endpoint: Endpoint, check: Check) -> Finding:
    where = f" at endpoint {endpoint.name}" if len(endpoint.config.endpoints) > 1 else ""
    verdict, text = await _outcome(router, endpoint, check)
    return verdict, printable(f"{endpoint.shown_model}{where}, {check.kind}: {text}")


async def _outcome(router: Router, endpoint: Endpoint, check: Check) -> Finding:
    options = CallOptions(
        OPERATOR, use_cache=False, hedge_after=0, keeps_reasoning=True, only=endpoint
    )
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            reply = await router.reply(replace(check.request, model=endpoint.model), options)
    except TimeoutError:
        return PROBLEM, f"There was no answer in {PATIENCE_SECONDS} s."
    except CortexError as error:
        # What a model is known to lack is refused before it is sent, and is no fault.
        return WARNING if error.code == "unsupported" else PROBLEM, error.message
    if check.is_right(reply):
        return OK, "It works."
    if reply.finish == "length":
        return WARNING, f"The call was accepted, but its answer needs over {MAX_TOKENS} tokens."
    return PROBLEM, check.problem
