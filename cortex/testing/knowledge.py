"""The knowledge bases of a test's store."""

from collections.abc import Mapping
from pathlib import Path

from shared.core.errors import ConfigError
from shared.core.principal import Principal
from shared.features.knowledge.feature import KnowledgeFeature
from shared.features.knowledge.sync import Sync, listing_of
from shared.services import Services

Bases = Mapping[str, str | Path]


async def add_base(services: Services, caller: Principal, name: str, place: str | Path) -> None:
    """As `cortex knowledge add` does. A file that cannot be read fails the test."""
    listing = listing_of([str(place)], Path.cwd())
    knowledge = services.feature(KnowledgeFeature).knowledge
    base = await knowledge.bases.named(caller.tenant, None, name)
    base = base or await knowledge.bases.create(caller, name)
    log = await Sync(services, knowledge, caller, base).start(listing, lambda done, total: None)
    await log.wait_until(lambda state: state.ended is not None)
    ended = log.state.ended
    assert ended
    if ended.status != "completed" or (ended.details and ended.details["failed"]):
        why = ended.error.message if ended.error else ended.output
        raise ConfigError(f"The knowledge base '{name}' could not be filled. {why}")
