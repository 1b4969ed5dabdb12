"""The agents that the config defines."""

from shared.config import Config
from shared.config.agents import EntityConfig
from shared.errors import NotFound
from shared.validation import did_you_mean

BUILT_IN = "default"


class Entities:
    def __init__(self, config: Config) -> None:
        self.default_model = config.default_model
        self._entities = dict(config.entity_config)
        marked = (key for key, entity in self._entities.items() if entity.is_default)
        self.default = next(marked, BUILT_IN)
        if self.default not in self._entities:
            # A model this small picks the wrong tool as often as the right one.
            tools = [] if config.local_default() else ["*"]
            self._entities[BUILT_IN] = EntityConfig(tools=tools)

    def ids(self) -> list[str]:
        return list(self._entities)

    def get(self, entity_id: str, field: str = "entity") -> EntityConfig:
        if entity_id not in self._entities:
            fix = did_you_mean(entity_id, self._entities)
            message = f"{field}: there is no entity '{entity_id[:100]}'.{fix}"
            raise NotFound(message, field=field, code="entity_not_found")
        return self._entities[entity_id]
