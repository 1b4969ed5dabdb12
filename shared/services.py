"""The parts that routes and activities work with."""

from dataclasses import dataclass

from shared.accounts.accounts import Accounts
from shared.agents.loop import AgentLoop
from shared.config import Config
from shared.config.diagnosis import describe
from shared.llm.routing.router import Router
from shared.llm.stored_responses import StoredResponses
from shared.pathways.service import Pathways
from shared.runs.runs import Runs
from shared.runs.steps import Steps
from shared.storage.store import Store
from shared.tools.registry import ToolRegistry


@dataclass(frozen=True)
class Services:
    config: Config
    store: Store
    accounts: Accounts
    router: Router
    responses: StoredResponses
    tools: ToolRegistry
    runs: Runs
    steps: Steps
    agent: AgentLoop
    pathways: Pathways

    def warnings(self) -> list[str]:
        """What was loaded but has no effect, each with its file and line."""
        found = [*self.config.warnings, *self.pathways.catalog.warnings]
        for key, entity in self.config.entity_config.items():
            for index, pattern in enumerate(entity.tools):
                if objection := self.tools.objection_to(pattern):
                    at = ("entity_config", key, "tools", index)
                    found.append(describe(self.config.document, at, objection))
        return found

    async def close(self) -> None:
        await self.tools.close()
        await self.router.close()
        await self.accounts.ledger.close()
        await self.store.close()
