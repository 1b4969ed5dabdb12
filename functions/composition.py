"""The composition root: it wires the core together, and installs the features."""

from functools import partial

from functions.features import FEATURES, feature_class
from shared.accounts.accounts import Accounts
from shared.accounts.personal_data import UsageData
from shared.agents.calls import ToolCalls
from shared.agents.children import Children
from shared.agents.driver import LoopDriver
from shared.agents.earlier import text_named
from shared.agents.editing import EntityEditor
from shared.agents.edits import Edits
from shared.agents.entities import Entities, configured_entities
from shared.agents.guarding import Guarding
from shared.agents.loop import AgentLoop
from shared.agents.pending import Pending
from shared.agents.personal_data import EntityData, ThreadData
from shared.agents.requests import Starter
from shared.agents.run_kind import AgentKind
from shared.agents.server_toolsets import RequestServers
from shared.agents.service import Agents
from shared.agents.subagents import SubagentTools
from shared.agents.threads import Threads
from shared.agents.tool_registry import ToolRegistry
from shared.agents.toolset import FixedToolset
from shared.agents.versions import Versions
from shared.config import Config
from shared.conversion.attachments import Attachments
from shared.conversion.service import Converter
from shared.core.addresses import AddressRules
from shared.files.files import Files
from shared.files.links import Links
from shared.files.personal_data import FileData
from shared.llm.personal_data import CacheData, ProviderIdData, ResponseData
from shared.llm.routing import cache, reasoning
from shared.llm.routing.router import Router
from shared.llm.stored_responses import StoredResponses
from shared.request_log.log import RequestLog
from shared.request_log.personal_data import RequestData
from shared.runs.personal_data import RunData
from shared.runs.retries import Retries
from shared.runs.runs import Runs
from shared.runs.scheduler import Scheduler
from shared.runs.steps import Steps
from shared.services import Services
from shared.storage.sealing import Sealer
from shared.storage.store import open_store
from shared.tools.caller_servers import CallerServers
from shared.tools.web_page import page_tool
from shared.tools.web_search import search_tool
from shared.users.fence import fenced
from shared.users.personal_data import Impersonal
from shared.workspaces.entity_workspaces import EntityWorkspaces
from shared.workspaces.personal_data import WorkspaceData
from shared.workspaces.run_kind import WorkspaceKind
from shared.workspaces.toolset import WorkspaceTools

# How long streamed text is gathered between writes. Cosmos charges for each.
DELTA_SECONDS_ON_COSMOS, DELTA_SECONDS_ON_SQLITE = 0.25, 0.05

# What the core stores that holds nothing of a user.
IMPERSONAL_DATA = [
    Impersonal(["latency sample"], ["latency"], "Timings of Cortex's own calls."),
    Impersonal(["host keys"], ["deployment"], "The ids of the deployment and its encryption key."),
    Impersonal(["entity version"], ["entity-versions"], "Definitions, without their users."),
    Impersonal(["tenant"], ["tenants"], "The names of tenants that may have no key."),
    Impersonal(["import"], ["imports"], "Which export a tenant was filled from."),
    Impersonal(["export", "backup"], [], "A file outside the store."),
    Impersonal(["pool slot", "machine mark"], ["warm-pool", "machines"], "Names of machines."),
    Impersonal(["sign-out"], ["signed-out"], "The random id of a cookie that has ended."),
    Impersonal([], ["rates"], "Counts of a key's requests, kept for two minutes."),
    Impersonal([], ["reserved"], "Money held for calls in flight, kept for ten seconds."),
    Impersonal([], ["probe"], "Empty readiness checks."),
    Impersonal(["due mark", "ended mark"], ["due", "ended"], "Ids of runs and of their lists."),
    Impersonal([], ["list-hours"], "The hours in which a list has rows."),
    Impersonal(["first attempt"], ["first-attempts"], "Ids of runs, under hashes of requests."),
    Impersonal(["response of a run"], ["run-responses"], "Ids of runs and of responses."),
    Impersonal(["erasure intent"], ["erasure-intents"], "It goes when its erasure ends."),
    Impersonal(["erasure"], ["erasures"], "Two times under a hash, kept for two days."),
]


def compose(config: Config, scheduler: Scheduler, is_local: bool = False) -> Services:
    """Nothing is connected or started until it is used. `is_local`: on the operator's machine."""
    services = _core(config, scheduler, is_local)
    for folder in FEATURES:
        services.install(feature_class(folder))
    # After the features' tools, so that a pathway can take the name of one of these.
    web_tools = [page_tool(services.address_rules), search_tool(config.web_search)]
    services.agents.tools.add([FixedToolset(web_tools)])
    for feature in services.features:
        feature.load()
    services.agents.tools.checks.check_config()
    return services


def _core(config: Config, scheduler: Scheduler, is_local: bool) -> Services:
    store = fenced(open_store(config))
    documents = store.documents
    sealer = Sealer(config)
    address_rules = AddressRules(config.private_hosts)
    accounts = Accounts(config, documents, configured_entities(config)[1])
    router = Router(config, documents, accounts.ledger)
    request_log = RequestLog(config.request_log, documents, accounts.ledger)
    runs = Runs(store, scheduler, sealer)
    run_data = RunData(store, runs)
    delta_seconds = DELTA_SECONDS_ON_COSMOS if config.cosmos else DELTA_SECONDS_ON_SQLITE
    steps = Steps(runs, config.lease_seconds, delta_seconds)
    entities = Entities(config, documents, sealer)
    versions = Versions(documents)
    threads = Threads(store, runs)

    connections = CallerServers(config, address_rules)
    request_servers = RequestServers(config, connections, runs.credentials)
    tools = ToolRegistry(config, request_servers, partial(text_named, threads))
    workspaces = EntityWorkspaces(config, store, sealer, runs, steps, entities, tools)
    files = Files(config.files, store)
    converter = Converter(config, files, workspaces)
    attachments = Attachments(files, converter)

    tools.add([WorkspaceTools(workspaces), SubagentTools(entities)])
    guarding = Guarding(router.guardrails, entities, threads, runs)
    runs.guard_message = guarding.message
    children = Children(entities, versions, tools, runs, guarding)
    runs.listeners += [children.pass_on, threads.keep_turn, guarding.forget_private]
    runs.cost_listeners.append(threads.keep_cost)
    editor = EntityEditor(entities, sealer, router, tools, versions)
    attach = attachments.for_agent
    ledger = accounts.ledger
    starter = Starter(
        config, entities, threads, router, ledger, address_rules, runs, attach, versions, guarding
    )
    loop = AgentLoop(config, children, threads, tools, router, runs, steps)
    driver = LoopDriver(loop, ToolCalls(entities, children, threads, runs, steps))
    pending = Pending(runs, Edits(children), guarding, config)
    agents = Agents(entities, editor, threads, tools, starter, driver, pending)
    runs.register(AgentKind(driver))
    runs.register(
        WorkspaceKind(lambda log, epoch: workspaces.service.lifecycle.advance(log, epoch))
    )
    return Services(
        config=config,
        is_local=is_local,
        store=store,
        sealer=sealer,
        address_rules=address_rules,
        accounts=accounts,
        router=router,
        request_log=request_log,
        responses=StoredResponses(documents),
        runs=runs,
        run_data=run_data,
        retries=Retries(documents, runs),
        steps=steps,
        agents=agents,
        workspaces=workspaces,
        files=files,
        links=Links(files, address_rules, config.public_url),
        converter=converter,
        attachments=attachments,
        core_data=[
            WorkspaceData(workspaces),
            FileData(files),
            ThreadData(threads, run_data),
            EntityData(documents),
            ResponseData(documents),
            ProviderIdData(documents),
            CacheData(documents, cache.FORMAT, "cache"),
            CacheData(documents, reasoning.FORMAT, "reasoning"),
            run_data,  # After all that is found through a user's runs.
            RequestData(request_log),
            UsageData(documents, accounts),
        ],
    )
