"""The `workspaces` and `code_sandbox` sections, and an entity's `workspace`."""

import re
from functools import cached_property
from shutil import which
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from shared.config.section import HttpUrl, Mistake, Section

BackendName = Literal["bubblewrap", "docker", "aci"]
SIZE = re.compile(r"(\d+(?:\.\d+)?) *([kmgt]?)(?:i?b?)", re.IGNORECASE)
UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
MAX_COMMAND_SECONDS = 3600
"""Limit: Seconds that a workspace's command can be given, unless it is a background job. More are
refused.
"""
# A group pulls the whole image each time that it starts, and converters and the browser run in it.
ACI_DEFAULTS = {"memory": 2 * 2**30, "start_seconds": 900}
NO_BACKEND = (
    "Workspaces need a sandbox. On Linux, install bubblewrap (apt install bubblewrap); elsewhere "
    "set WORKSPACE_BACKEND to docker or aci."
)
# The settings that only some back ends read.
READ_BY = {
    **dict.fromkeys(("image", "image_version", "cpus"), ("docker", "aci")),
    **dict.fromkeys(("network", "network_is_filtered"), ("docker",)),
    "max_processes": ("bubblewrap", "docker"),
}


def _bytes(size: Any) -> int:
    found = SIZE.fullmatch(str(size).strip())
    count = float(found[1]) * UNITS[found[2].lower()] if found else 0
    if count < UNITS["m"]:
        raise ValueError("should be a size of 1m or more, such as 512m or 4g")
    return int(count)


Size = Annotated[int, BeforeValidator(_bytes)]


class EntityWorkspace(Section):
    enabled: bool = True
    """Whether the agent has a workspace."""
    shared: bool = False
    """Whether all of the tenant's users have the same one."""
    network: bool | None = None
    """Whether commands can reach the internet. A request with `privateData` then gets no workspace
    tools. After a change, the files move to a new machine at their next use.
    """

    @model_validator(mode="before")
    @classmethod
    def _from_flag(cls, data: Any) -> Any:
        return {"enabled": data} if isinstance(data, bool | str) else data


class CodeSandboxConfig(Section):
    """The tools `bash` and `code_exec`, which run a command or Python code in an agent's
    workspace.
    """

    enabled: bool = True
    """Whether agents that name these tools get them."""
    timeout_seconds: float = Field(600, gt=0, le=MAX_COMMAND_SECONDS)
    """How long one call may take."""
    allow_network: bool = False
    """Whether an agent that names either has a network, if it sets no `network` of its own."""


class AciConfig(Section):
    """Azure Container Instances. Cortex signs in with its Entra identity, and must be able to reach
    the subnets on port 3100.
    """

    subscription_id: str | None = None
    """The subscription. It is required."""
    resource_group: str | None = None
    """The resource group of the containers. It is required."""
    location: str = "eastus"
    """Their region."""
    subnet_id: str | None = None
    """The subnet of workspaces with no network. It is required, and its rules should let nothing
    out but the image's pull.
    """
    open_subnet_id: str | None = None
    """The subnet of workspaces with a network."""
    identity_id: str | None = None
    """The identity that pulls the image. Commands may be able to use it, so give it only
    AcrPull.
    """
    acr_server: str | None = None
    """The image's registry."""
    acr_username: str | None = None
    """A user of the registry, in place of the identity."""
    acr_password: str | None = None
    """That user's password."""
    resource_manager_url: HttpUrl | None = None
    """The address of Resource Manager, in place of Azure's public one."""


class WorkspacesConfig(Section):
    """The sandboxes in which agents run commands. A size may be written as `512m`.

    A bubblewrap sandbox lies under `sandboxes/` in the data folder, unencrypted until it sleeps,
    and only instances that share that folder can reach it. Under root it runs as `nobody`. Install
    zstd, or checkpoints use gzip, which is much slower.
    """

    backend: Annotated[
        BackendName | Literal["none"] | None, BeforeValidator(lambda name: str(name).lower())
    ] = None
    """Where they run. By default it is `bubblewrap`, if that is installed. A machine stays on its
    back end until it sleeps.
    """
    image: str = "cortex-workspace"
    """The image, on `docker` and `aci`. Docker must have it already. To make your own, start `FROM
    cortex-workspace`.
    """
    image_version: str | None = None
    """The image's tag."""
    cpus: PositiveFloat = 1
    """The processors of one workspace, on `docker` and `aci`."""
    memory: Size = 512 * 2**20
    """Limit: Bytes of memory of one workspace. A command that needs more fails. On `aci` the
    default is `2g`.
    """
    disk_size: Size = 10 * 2**30
    """Limit: Bytes of one workspace's files. Commands can then only read and delete. Use is counted
    now and then, so a fast writer overshoots.
    """
    max_processes: PositiveInt = 512
    """Limit: Processes and threads in one workspace, except on `aci`. No more can start."""
    max_awake: PositiveInt = 100
    """Limit: Workspaces of one tenant that are awake. Another is refused, though starts at the same
    moment can pass it.
    """
    start_seconds: PositiveFloat = 300
    """A machine that takes longer than this to start is replaced. On `aci` the default is 900."""
    network: str = "cortex_workspace"
    """Docker's bridge for workspaces with a network. It is created if it is missing."""
    network_is_filtered: bool = False
    """Says that the host's firewall keeps that bridge from the host and from private addresses.
    Cortex cannot do or check this, and gives no network on `docker` until it is set.
    """
    container_prefix: str = Field(
        "workspace-local", pattern=r"^[a-z0-9](?:-?[a-z0-9])*$", max_length=40
    )
    """What the names of its containers begin with."""
    idle_timeout_ms: NonNegativeInt = 1_800_000
    """The idle time after which a machine is removed. A running job or a failed checkpoint prevents
    that. 0 is never.
    """
    idle_checkpoint_ms: NonNegativeInt = 900_000
    """The idle time after which changed files are saved. A workspace that is never idle is saved
    after four times as long. With 0, it is saved only before it sleeps.
    """
    warm_pool_enabled: bool = False
    """Whether machines are started ahead, for workspaces with no network. Each serves one owner."""
    warm_pool_size: int = Field(2, ge=0, le=100)
    """How many are kept ready."""
    docker_host: str = "unix:///var/run/docker.sock"
    """Docker's socket, or a `tcp://` address without TLS."""
    aci: AciConfig = AciConfig()

    @cached_property
    def chosen(self) -> BackendName | None:
        if self.backend is None:
            return "bubblewrap" if which("bwrap") else None
        return None if self.backend == "none" else self.backend

    @property
    def why_none(self) -> str:
        return "Workspaces are switched off (WORKSPACE_BACKEND)." if self.backend else NO_BACKEND

    @property
    def tagged_image(self) -> str:
        return f"{self.image}:{self.image_version}" if self.image_version else self.image

    def unread(self) -> list[str]:
        given = self.model_fields_set
        return [
            key for key, readers in READ_BY.items() if key in given and self.chosen not in readers
        ]

    @model_validator(mode="after")
    def _suits_aci(self) -> Self:
        if self.backend != "aci":
            return self
        unset = ACI_DEFAULTS.keys() - self.model_fields_set
        return self.model_copy(update={key: ACI_DEFAULTS[key] for key in unset})

    @model_validator(mode="after")
    def _knows_where(self) -> Self:
        needed = {
            "subscription_id": "AZURE_SUBSCRIPTION_ID",
            "resource_group": "AZURE_RESOURCE_GROUP",
            "subnet_id": "ACI_SUBNET_ID",
        }
        missing = [variable for key, variable in needed.items() if not getattr(self.aci, key)]
        if self.backend == "aci" and missing:
            raise Mistake(("backend",), f"aci needs {', '.join(missing)}")
        return self
