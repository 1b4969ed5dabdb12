"""What a model's calls cost: the operator's figure, or else that of genai-prices."""

import asyncio
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from shared.config import Config
from shared.config.catalog import catalog, vendor_of
from shared.config.models import PriceConfig
from shared.core.cached import Cached
from shared.llm.conversation import ModelRequest, Usage
from shared.llm.media.shapes import MediaUsage
from shared.llm.routing.endpoint import Endpoint
from shared.llm.surcharges import NO_DEARER, caches_for_an_hour, sent_body, service_tier

FRESH_SECONDS = 60  # Some prices follow the time of day.
USUAL_VENDORS = {"anthropic-messages": "anthropic", "gemini": "google"}
COUNT_NO_TOKENS = ("openai-speech", "gemini-music", "gemini-video", "replicate")
PUBLISHED_FEES = {"web_search": "web_searches_kcount", "file_search": "storage_searches_kcount"}

# Dollars for a million tokens, each from a size of prompt upwards.
Tiers = list[tuple[int, float]]


@dataclass(frozen=True, slots=True)
class Price:
    input: Tiers
    output: Tiers
    cache_read: Tiers
    cache_write: Tiers
    _: KW_ONLY
    item: float = 0
    second: float = 0
    character: float = 0
    request: float = 0
    tool_use: Mapping[str, float] = field(default_factory=dict)
    cache_write_1h: Tiers | None = None
    service_tiers: Mapping[str, float] = field(default_factory=dict)
    # These two are one call's, and are set by `Prices.of_call`.
    multiplier: float = 1
    unpriced_tier: str | None = None

    @property
    def counts_tokens(self) -> bool:
        return bool(self.input[0][1] or self.output[0][1])

    def fees(self, tool_uses: Mapping[str, int]) -> float:
        """What a call costs besides its usage."""
        return self.request + sum(self.tool_use.get(name, 0) * n for name, n in tool_uses.items())

    def of_answer(self, tokens: int, prompt_tokens: int) -> float:
        return tokens * _rate(self.output, prompt_tokens) * self.multiplier / 1e6

    def cost(self, usage: Usage) -> float:
        """The library's own sum takes longer than the rest of a relayed call."""
        size = usage.input_tokens
        fresh = max(0, usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens)
        units = 0.0
        if isinstance(usage, MediaUsage):
            units = usage.items * self.item + usage.seconds * self.second
            units += usage.characters * self.character
        tokens = (
            fresh * _rate(self.input, size)
            + usage.cached_tokens * _rate(self.cache_read, size)
            + usage.cache_write_tokens * _rate(self.cache_write, size)
            + usage.output_tokens * _rate(self.output, size)
        )
        return units + tokens * self.multiplier / 1e6


def _rate(tiers: Tiers, prompt_tokens: int) -> float:
    for start, price in reversed(tiers):
        if prompt_tokens > start:
            return price
    return tiers[0][1]


class Prices:
    def __init__(self, config: Config) -> None:
        found = ((config.find_model(name), price) for name, price in config.prices.items())
        self._stated = {model[0]: _stated(price) for model, price in found if model}
        self.of = Cached[Endpoint, Price | None](self._find, FRESH_SECONDS, float("inf"))

    async def of_call(self, endpoint: Endpoint, request: ModelRequest) -> Price | None:
        """With the surcharges for what the request asks."""
        if not (price := await self.of.get(endpoint)):
            return None
        body = sent_body(endpoint, request)
        if caches_for_an_hour(body, request):
            doubled = [(start, 2 * rate) for start, rate in price.input]
            price = replace(price, cache_write=price.cache_write_1h or doubled)
        tier = service_tier(body)
        if tier and tier in price.service_tiers:
            return replace(price, multiplier=price.service_tiers[tier])
        if tier and tier not in NO_DEARER and price.counts_tokens:
            return replace(price, unpriced_tier=tier)
        return price

    async def _find(self, endpoint: Endpoint) -> Price | None:
        target = endpoint.provider.target
        vendor = catalog().get(target.vendor or "", {}).get("prices", target.vendor)
        if stated := self._stated.get(endpoint.model):
            return stated
        if vendor == "free":
            return _price(0, 0, 0, 0)
        usual = USUAL_VENDORS.get(endpoint.config.protocol)
        if endpoint.config.protocol in COUNT_NO_TOKENS:
            return None
        return await asyncio.to_thread(
            _published, target.model, [vendor or usual, usual], endpoint.config.is_media
        )


def is_free(config: Config, name: str) -> bool:
    """Whether it is one of the operator's own models, with no stated price."""
    found = config.find_model(config.redirected(name))
    if not found:
        return False
    key, model = found
    stated = (config.find_model(each) for each in config.prices)
    if key in (each[0] for each in stated if each):
        return False
    vendors = (vendor_of(model, endpoint.url) for endpoint in model.all_endpoints())
    prices = (catalog().get(vendor or "", {}).get("prices") for vendor in vendors)
    return model.protocol == "local" or all(each == "free" for each in prices)


def _stated(price: PriceConfig) -> Price:
    return replace(
        _price(price.input, price.output, price.cache_read, price.cache_write),
        item=price.per_item,
        second=price.per_second,
        character=price.per_million_characters / 1e6,
        tool_use=price.per_tool_use,
        cache_write_1h=None if price.cache_write_1h is None else _tiers(price.cache_write_1h),
        service_tiers=price.service_tiers,
    )


def _of_media(rates: Any) -> Price | None:
    """Providers count text with the images or audio, so all of it is charged as those are."""

    def first(*names: str) -> Any:
        return next(filter(None, (getattr(rates, name, None) for name in names)), None)

    if hourly := first("input_audio_hours", "audio_hours"):
        return replace(_price(0, 0, 0, 0), second=float(hourly) / 3600)
    fresh = first("input_image_mtok", "input_audio_mtok", "input_mtok")
    output = first("output_image_mtok", "output_audio_mtok", "output_mtok")
    return _price(fresh, output, None, None) if fresh and output else None


def _published(model: str, vendors: list[str | None], is_media: bool = False) -> Price | None:
    import genai_prices  # It is slow to load, and large.

    for vendor in vendors:
        try:
            rates = genai_prices.calc_price(
                genai_prices.Usage(), model, provider_id=vendor
            ).model_price
        except LookupError:
            continue
        if is_media:
            return _of_media(rates)
        if rates.input_mtok is not None:
            text = _price(
                rates.input_mtok,
                rates.output_mtok or 0,
                rates.cache_read_mtok,
                rates.cache_write_mtok,
            )
            if hour_long := getattr(rates, "cache_write_1h_mtok", None):
                text = replace(text, cache_write_1h=_tiers(hour_long))
            return _with_fees(_with_audio(text, rates), rates)
    return None


@dataclass(frozen=True, slots=True, kw_only=True)
class SpokenUsage(Usage):
    audio: Usage  # The part of it that is audio.


@dataclass(frozen=True, slots=True, kw_only=True)
class _SpokenPrice(Price):
    audio: Price

    def cost(self, usage: Usage) -> float:
        if isinstance(usage, MediaUsage):  # Text goes in, and speech comes out.
            usage = SpokenUsage(
                usage.input_tokens, usage.output_tokens, audio=Usage(0, usage.output_tokens)
            )
        as_text = Price.cost(self, usage)
        if not isinstance(usage, SpokenUsage):
            return as_text
        return as_text - Price.cost(self, usage.audio) + self.audio.cost(usage.audio)


def _with_audio(text: Price, rates: Any) -> Price:
    """A realtime model's audio costs several times what its text does."""
    names = ("input_audio_mtok", "output_audio_mtok", "cache_audio_read_mtok")
    audio_in, audio_out, cached = (getattr(rates, name, None) for name in names)
    if not (audio_in and audio_out):
        return text
    audio = _price(audio_in, audio_out, cached, None)
    return _SpokenPrice(text.input, text.output, text.cache_read, text.cache_write, audio=audio)


def _with_fees(price: Price, rates: Any) -> Price:
    """They are published for a thousand uses."""
    found = {tool: getattr(rates, name, None) for tool, name in PUBLISHED_FEES.items()}
    tool_use = {tool: float(fee) / 1000 for tool, fee in found.items() if fee is not None}
    request = float(getattr(rates, "requests_kcount", None) or 0) / 1000
    return replace(price, tool_use=tool_use, request=request)


def _price(fresh: Any, output: Any, cache_read: Any, cache_write: Any) -> Price:
    rates = (fresh, output, cache_read, cache_write)
    return Price(*(_tiers(fresh if rate is None else rate) for rate in rates))


def _tiers(rate: Any) -> Tiers:
    higher = [(tier.start, float(tier.price)) for tier in getattr(rate, "tiers", ())]
    return [(0, float(getattr(rate, "base", rate))), *sorted(higher)]
