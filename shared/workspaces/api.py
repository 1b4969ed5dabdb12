"""Workspaces for the API and the commands: whose a caller may see, and how each is shown."""

from dataclasses import dataclass, replace
from typing import Any

from pydantic.alias_generators import to_snake

from shared.agents.entities import Entity
from shared.core.errors import Forbidden, NotFound
from shared.core.principal import Principal, user_of
from shared.llm.conversation import Json
from shared.tools.names import matches
from shared.tools.rules import approval_by, check_approved
from shared.workspaces.access import OLD_NAMES, SHELL, TOOL_NAMES, Access
from shared.workspaces.entity_workspaces import EntityWorkspaces
from shared.workspaces.records import WORKSPACE_ID, Owner, Workspace
from shared.workspaces.servers import is_keys_own


@dataclass(frozen=True)
class WorkspaceApi:
    """A workspace is named by its id, or by its entity's, which means the caller's user's."""

    workspaces: EntityWorkspaces
    caller: Principal

    async def listed(self, entity: str | None) -> list[Workspace]:
        found = self.workspaces.service.records.all(self.caller.tenant, entity)
        return [workspace async for workspace in found if await self._is_visible(workspace.owner)]

    async def existing(self, name: str) -> Workspace:
        return await self._by_id(name) or await self.workspaces.service.existing(
            (await self.access(name)).owner
        )

    async def run(self, name: str, command: str, seconds: float | None) -> Json:
        self.caller.check_backend("exec")
        shell = self.workspaces.shell(await self.access(name, to_change=True))
        return dict(in_snake_case(await shell.run(command, seconds)))

    async def destroy(self, name: str) -> Owner:
        owner = (await self._to_change(name)).owner
        await self.workspaces.service.destroy(owner)
        return owner

    async def checkpoint(self, name: str) -> Workspace:
        workspace = await self._to_change(name)
        return await self.workspaces.service.checkpoint(Access(workspace.owner, workspace.network))

    async def _to_change(self, name: str) -> Workspace:
        """It need have no entity, as a forge's and a browser's have none."""
        workspace = await self.existing(name)
        owner = workspace.owner
        self._check_may_change(
            owner, await self.workspaces.entities.find(owner.tenant, owner.entity)
        )
        return workspace

    async def access(self, name: str, to_change: bool = False) -> Access:
        caller = self.caller
        known = await self._by_id(name)
        entity = await self.workspaces.entities.get(
            caller, known.owner.entity if known else name, "id"
        )
        if not self.workspaces.names_for(entity):
            settings = self.workspaces.config.workspaces
            if not settings.chosen:
                raise NotFound(settings.why_none, code="no_sandbox")
            message = f"'{entity.id}' has no workspace. Give it `workspace: true`."
            raise NotFound(message, code="workspace_not_found")
        access = await self.workspaces.access(entity, caller)
        owner = known.owner if known else access.owner
        if to_change:
            self._check_may_change(owner, entity)
        # A command can read secrets, so they come only with a key that could have set them.
        return replace(
            access, owner=owner, secrets=access.secrets if entity.stored or caller.is_root else {}
        )

    def _check_may_change(self, owner: Owner, entity: Entity | None) -> None:
        """A file decides what a later command does, so writing one is as good as running it."""
        caller = self.caller
        if caller.role == "user" and owner.user != caller.user:
            raise Forbidden("Changing a shared workspace takes an operator's or a service's key.")
        if caller.tools is not None and not any(matches(name, caller.tools) for name in TOOL_NAMES):
            raise Forbidden(f"This key may not use {SHELL}.")
        if entity:
            needed = entity.rule_for_any(*TOOL_NAMES, *OLD_NAMES)
            check_approved("A change to this agent's workspaces", needed, approval_by(caller))

    async def _by_id(self, name: str) -> Workspace | None:
        if not WORKSPACE_ID.fullmatch(name):
            return None
        found = await self.workspaces.service.records.get(self.caller.tenant, name)
        return found if found and await self._is_visible(found.owner) else None

    async def _is_visible(self, owner: Owner) -> bool:
        caller = self.caller
        if caller.may_see_work(owner.user, owner.entity):
            return True
        if owner.user is None and caller.may_run(owner.entity):
            entity = await self.workspaces.entities.find(owner.tenant, owner.entity)
            settings = entity and entity.is_for(caller) and entity.settings.workspace
            return bool(settings and settings.shared) or is_keys_own(owner, caller)
        return False


def view(workspace: Workspace) -> Json:
    machine = workspace.machine
    saved = workspace.checkpoint
    return {
        "id": workspace.owner.id,
        "object": "workspace",
        "entity": workspace.owner.entity,
        "user": user_of(workspace.owner.user),
        "owner": workspace.owner.user,
        "status": workspace.state,
        "backend": machine and machine.backend,
        "container": machine and machine.name,
        "network": workspace.network,
        "checkpoint": saved and {"created_at": saved.at, "bytes": saved.size},
        "error": workspace.error,
        "created_at": workspace.created_at,
    }


def in_snake_case(answer: Any) -> Any:
    """The helper's names, as the rest of the API writes them."""
    if isinstance(answer, dict):
        return {to_snake(name): in_snake_case(item) for name, item in answer.items()}
    return [in_snake_case(item) for item in answer] if isinstance(answer, list) else answer
