"""The composition root: the one place where the parts are wired together."""

from shared.accounts.accounts import Accounts
from shared.agents.entities import Entities
from shared.agents.loop import AgentLoop
from shared.config import Config
from shared.llm.routing.router import Router
from shared.llm.stored_responses import StoredResponses
from shared.runs.runs import Runs
from shared.runs.scheduler import Scheduler
from shared.runs.steps import Steps
from shared.services import Services
from shared.storage.store import open_store
from shared.tools.registry import ToolRegistry

# How long streamed text is gathered between writes. Cosmos charges for each.
DELTA_SECONDS_ON_COSMOS, DELTA_SECONDS_ON_SQLITE = 0.25, 0.05


def compose(config: Config, scheduler: Scheduler) -> Services:
    store = open_store(config)
    accounts = Accounts(config, store.documents)
    router = Router(config, store.documents, accounts.ledger)
    tools = tool_registry(config)
    runs = Runs(store, scheduler)
    delta_seconds = DELTA_SECONDS_ON_COSMOS if config.cosmos else DELTA_SECONDS_ON_SQLITE
    steps = Steps(config.lease_seconds, delta_seconds)
    agent = AgentLoop(Entities(config), router, tools, runs, steps)
    responses = StoredResponses(store.documents)
    return Services(config, store, accounts, router, responses, tools, runs, steps, agent)


def tool_registry(config: Config) -> ToolRegistry:
    if not config.tool_servers:
        return ToolRegistry([])
    from shared.tools.mcp_server import McpServer  # The MCP SDK takes a second to import.

    return ToolRegistry(
        McpServer(name, server, config) for name, server in config.tool_servers.items()
    )
