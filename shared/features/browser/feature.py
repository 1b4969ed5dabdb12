"""The browser as a run's tools. Each user's starts at its first call."""

import asyncio
import logging
import re
import shutil
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

import orjson

from shared.agents.entities import Entity
from shared.agents.rounds import task_of
from shared.agents.toolset import ToolOffer, Toolset
from shared.config.browser import BROWSER, LEAST_MEMORY
from shared.config.diagnosis import describe
from shared.core.errors import CortexError
from shared.feature import Feature, SweepJob
from shared.features.browser import actions, launcher
from shared.features.browser.logins import Logins, own_path
from shared.features.browser.places import HOW_TO_INSTALL, InWorkspace, OnHost, Place
from shared.llm.conversation import Json
from shared.runs.log import RunLog
from shared.services import Services
from shared.tools.tool import Tool, ToolContext, ToolFailed, ToolOutput
from shared.users.fence import Fence
from shared.users.personal_data import Exported
from shared.workspaces.access import Access
from shared.workspaces.records import Owner
from shared.workspaces.servers import WorkspaceServer, owner_of

logger = logging.getLogger("cortex.browser")
MAX_ON_HOST = 20
"""Limit: Users who have a browser open on one host. Another user's call fails."""
IDLE_SECONDS = 900
"""Limit: Seconds that a browser on the host stays open without a call. Its logins are kept."""
WEB_URL = re.compile(r"https?://", re.IGNORECASE)
# By what Playwright says, which names no way out that fits Cortex.
ADVICE = {
    "ERR_SOCKS_CONNECTION_FAILED": (
        "The site cannot be reached, or it is not public. The operator can allow a private one "
        "in CORTEX_PRIVATE_HOSTS."
    ),
    "is not installed": HOW_TO_INSTALL,
    "sandboxing failed": (
        "The operator can apt install chromium-sandbox, or set playwright_mcp.in_workspace."
    ),
}


class BrowserFeature(Feature, Toolset):
    name = BROWSER
    formats = ("browser logins",)
    places = ("browser-logins",)

    def __init__(self, services: Services) -> None:
        self.config = services.config
        self.rules = services.address_rules
        self.logins = Logins(self.config, services.store.documents, services.sealer)
        self.workspaces = services.workspaces
        self.in_workspace = self.config.playwright_mcp.in_workspace or not services.is_local
        self._on_host: dict[Owner, OnHost] = {}
        self._locks = WeakValueDictionary[Owner, asyncio.Lock]()
        self.personal_data = [self]
        if self.config.playwright_mcp.enabled:
            self.toolsets = [self]
            self.sweep_jobs = [SweepJob("Closing browsers", self.close_idle)]

    def tool_names(self) -> Sequence[str]:
        return [BROWSER, *(spec.name for spec in actions.specs().values())]

    def offers(self, entity: Entity) -> list[ToolOffer]:
        return [ToolOffer(BROWSER, "Use web sites in a real browser: click, and fill in forms.")]

    async def tools_for(self, log: RunLog, entity: Entity) -> list[Tool]:
        if task_of(log).is_private:
            return []
        owner = owner_of(log, BROWSER)
        prepare = partial(self._prepare, owner) if _is_for_one_person(log) else _refuse
        return [
            Tool(
                spec,
                "read" if action in actions.READS else "write",
                partial(self._act, owner, action),
                source=BROWSER,
                name_in_source=action,
                prepare=prepare,
                cost=1,
                icon="🌐",
                message="Using the browser",
            )
            for action, spec in actions.specs().items()
        ]

    async def capabilities(self, log: RunLog) -> dict[str, str]:
        about = "use web sites in a real browser: click, fill in forms, and stay logged in"
        is_offered = _is_for_one_person(log) and not task_of(log).is_private
        return {BROWSER: about} if is_offered else {}

    async def export(self, tenant: str, user: str) -> AsyncIterator[Exported]:
        """Only the sites, since a cookie is a secret."""
        state = await self.logins.find(Owner(tenant, f"({BROWSER})", user)) or {}
        sites = {cookie["domain"] for cookie in state.get("cookies", ())}
        sites |= {storage["origin"] for storage in state.get("origins", ())}
        if sites:
            yield Exported("browser-logins.json", sorted(sites))

    async def erase(self, tenant: str, user: str) -> None:
        """A browser in a workspace goes with the user's workspaces."""
        owner = Owner(tenant, f"({BROWSER})", user)
        await self.discard(owner)
        await self.logins.delete(owner)

    def warnings(self) -> Sequence[str]:
        document = self.config.document
        return [describe(document, ("playwright_mcp", key), note) for key, note in self._notes()]

    def _notes(self) -> Iterator[tuple[str, str]]:
        """The keys that a workspace cannot honour as they are written."""
        settings = self.config.playwright_mcp
        workspaces = self.config.workspaces
        if not (settings.enabled and self.in_workspace):
            return
        if not workspaces.chosen:
            yield "enabled", f"the browser runs in a workspace here. {workspaces.why_none}"
        elif workspaces.memory < LEAST_MEMORY:
            yield "enabled", "a browser needs a workspace with WORKSPACE_MEMORY of 1g or more"
        if settings.headless is False:
            yield "headless", "stays true, as a workspace has no screen"
        if settings.user_data_dir:
            yield "user_data_dir", "each profile is kept in its user's workspace, not at this path"

    async def close_idle(self) -> None:
        for owner in list(self._on_host):
            await self._discard_if_erased(owner)
        await self.close(IDLE_SECONDS)

    async def discard(self, owner: Owner) -> None:
        """The owner's browser on this machine, and its profile."""
        if place := self._on_host.pop(owner, None):
            await place.close()
        if (profile := self._profile(owner)) and profile.exists():
            await asyncio.to_thread(shutil.rmtree, profile)

    async def _discard_if_erased(self, owner: Owner) -> None:
        """Another process may have erased its user, and it is still logged in."""
        place = self._on_host.get(owner)
        fence = Fence(self.logins.documents)
        if not (place and owner.user):
            return
        if await fence.is_erased_since(owner.tenant, owner.user, place.opened_at):
            await self.discard(owner)

    async def close(self, idle_for: float = 0) -> None:
        since = time.monotonic() - idle_for
        idle = [owner for owner, place in self._on_host.items() if place.used_at <= since]
        await asyncio.gather(*(self._on_host.pop(owner).close() for owner in idle))

    async def _prepare(self, owner: Owner, arguments: Json, since: float) -> None:
        if "url" in arguments:
            await self._check(arguments["url"])
        await self._discard_if_erased(owner)
        logins = orjson.dumps(await self.logins.get(owner)).decode()
        await self._place(owner).start(launcher.copies() | {launcher.LOGINS: logins}, since)

    async def _check(self, url: str) -> None:
        """The proxy would refuse a private address too, but could not say why."""
        try:
            if WEB_URL.match(url):
                return await self.rules.check_url(url)
        except ValueError:
            pass
        raise ToolFailed("url: should be a URL that starts with http:// or https://")

    async def _act(
        self, owner: Owner, action: str, arguments: Json, context: ToolContext
    ) -> ToolOutput:
        async with self._locks.setdefault(owner, asyncio.Lock()):
            place = self._place(owner)
            output = await place.call(f"browser_{action}", arguments, context)
            if output.is_error:
                advice = [text for sign, text in ADVICE.items() if sign in output.text]
                return replace(output, text="\n".join([output.text, *advice]))
            try:
                if not self.config.playwright_mcp.user_data_dir:
                    await self._keep_logins(owner, place, context)
            except (ToolFailed, CortexError, ValueError, TypeError) as error:
                logger.warning("The logins of %s were not saved: %s", owner.id, error)
                output.text += "\n[Logins could not be saved, so they will not last.]"
            if action not in ("snapshot", "take_screenshot"):
                output.text += await _page_of(place, context)
            return output

    async def _keep_logins(self, owner: Owner, place: Place, context: ToolContext) -> None:
        saved = await place.call("browser_storage_state", {"filename": launcher.LOGINS}, context)
        if not saved.is_error:  # As it is while a dialog is open.
            await self.logins.keep(owner, dict(orjson.loads(await place.logins())))

    def _place(self, owner: Owner) -> Place:
        if self.in_workspace:
            server = WorkspaceServer(self.workspaces.service, Access(owner, network=True), BROWSER)
            return InWorkspace(self.config, server)
        if owner not in self._on_host:
            if len(self._on_host) >= MAX_ON_HOST:
                raise ToolFailed(f"{MAX_ON_HOST} users have a browser open. Try again later.")
            self._on_host[owner] = OnHost(self.config, self._profile(owner))
        return self._on_host[owner]

    def _profile(self, owner: Owner) -> Path | None:
        folder = self.config.playwright_mcp.user_data_dir
        return own_path(self.config.folder / folder, owner) if folder else None


async def _page_of(place: Place, context: ToolContext) -> str:
    """After an action that was done, and so must not be reported as failed."""
    try:
        page = await place.call("browser_snapshot", {}, context)
    except (ToolFailed, CortexError):
        return ""
    return "" if page.is_error else "".join(page.text.partition("\n### Snapshot")[1:])


def _is_for_one_person(log: RunLog) -> bool:
    return log.created.caller.in_context(task_of(log).context_id).is_one_person


async def _refuse(_arguments: Json, _since: float) -> None:
    raise ToolFailed("A browser keeps one person's logins, and this request names no user.")
