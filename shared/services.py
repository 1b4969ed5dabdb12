"""The core's parts and the installed features, for routes, activities and commands."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import inf
from typing import TypeVar

from shared.accounts.accounts import Accounts
from shared.accounts.personal_data import CredentialData
from shared.agents.deletion import Deletion
from shared.agents.past_runs import PastRun
from shared.agents.sent_prompts import SentPrompts
from shared.agents.service import Agents
from shared.config import Config
from shared.config.diagnosis import describe
from shared.conversion.attachments import Attachments
from shared.conversion.service import Converter
from shared.core.addresses import AddressRules
from shared.core.cached import Cached
from shared.core.isolation import isolated
from shared.feature import Feature, FeatureModel, SweepJob
from shared.files.files import Files
from shared.files.links import Links
from shared.llm.routing.router import Router
from shared.llm.stored_responses import StoredResponses
from shared.request_log.log import RequestLog
from shared.runs.log import RunLog
from shared.runs.personal_data import RunData
from shared.runs.retention import delete_expired
from shared.runs.retries import Retries
from shared.runs.runs import Runs
from shared.runs.steps import Steps
from shared.runs.sweep import sweep
from shared.storage.host_keys import HostKeys
from shared.storage.sealing import Sealer
from shared.storage.store import Store
from shared.users.erasing import Eraser
from shared.users.personal_data import PersonalData
from shared.users.service import Users
from shared.workspaces.entity_workspaces import EntityWorkspaces

logger = logging.getLogger("cortex")
READINESS_SECONDS = 2  # Anyone may ask, and must not be able to load the store by it.
SWEEPS_PER_LEASE = 3
FIRST_SAMPLE_SECONDS, SAMPLE_CHECK_SECONDS = 10, 60

F = TypeVar("F", bound=Feature)


@dataclass
class Services:
    config: Config
    is_local: bool  # Whether this is the one-process host, on the operator's own machine.
    store: Store
    sealer: Sealer
    address_rules: AddressRules
    accounts: Accounts
    router: Router
    request_log: RequestLog
    responses: StoredResponses
    runs: Runs
    run_data: RunData
    retries: Retries
    steps: Steps
    agents: Agents
    workspaces: EntityWorkspaces
    files: Files
    links: Links
    converter: Converter
    attachments: Attachments
    core_data: Sequence[PersonalData]  # What the core stores about a user, in the order of erasure.
    features: list[Feature] = field(default_factory=list)

    def install(self, make: Callable[["Services"], Feature]) -> None:
        feature = make(self)
        self.features.append(feature)
        self.agents.tools.add(feature.toolsets)
        for kind in feature.run_kinds:
            self.runs.register(kind)
        self.runs.listeners.append(partial(_tell, feature))
        self.files.listeners.append(feature.delete_for_file)

    def feature(self, kind: type[F]) -> F:
        for feature in self.features:
            if isinstance(feature, kind):
                return feature
        raise LookupError(f"{kind.__name__} is not listed, or comes later, in FEATURES.")

    def feature_model(self, name: str) -> FeatureModel | None:
        for feature in self.features:
            if model := feature.model(name):
                return model
        return None

    @cached_property
    def sent_prompts(self) -> SentPrompts:
        agents, router = self.agents, self.router
        return SentPrompts(
            agents.entities, agents.threads, agents.tools, router.directory, router.guardrails
        )

    @cached_property
    def users(self) -> Users:
        documents = self.store.documents
        of_features = [data for feature in self.features for data in feature.personal_data]
        # What can start runs goes first.
        kinds = [CredentialData(documents), *of_features, *self.core_data]
        return Users(kinds, Eraser(documents, self.config.lease_seconds, self.run_data.stop, kinds))

    @cached_property
    def deletion(self) -> Deletion:
        return Deletion(
            self.runs,
            self.agents.threads,
            self.agents.editor,
            self.files,
            [*(feature.delete_for_runs for feature in self.features), self._delete_responses],
            [
                *(feature.delete_for_entity for feature in self.features),
                self.workspaces.destroy_all,
            ],
        )

    async def _delete_responses(self, tenant: str, past: Sequence[PastRun]) -> None:
        await self.responses.delete_for(tenant, (run.id for run in past))

    @cached_property
    def readiness(self) -> Cached[None, dict[str, str | None]]:
        async def check(_: None) -> dict[str, str | None]:
            troubles = await self.store.check()
            for trouble in filter(None, troubles.values()):
                logger.warning("Not ready: %s", trouble)
            return troubles

        return Cached(check, READINESS_SECONDS, READINESS_SECONDS)

    @cached_property
    def host_keys(self) -> HostKeys:
        return HostKeys(self.config, self.store.documents)

    def warnings(self) -> list[str]:
        """What was loaded but has no effect, each with its file and line."""
        found = list(self.config.warnings)
        for feature in self.features:
            found += feature.warnings()
        for key, entity in self.agents.entities.configured.items():
            notes = [
                *self.agents.tools.mistakes(entity.settings),
                *self.agents.tools.shortfalls(entity),
            ]
            if entity.missing:
                missing = ", ".join(entity.missing)
                notes.append(("required_env_vars", f"it is disabled without {missing}"))
            for setting, note in notes:
                at = ("entity_config", key, setting.partition("[")[0])
                found.append(describe(self.config.document, at, note))
        return found

    @property
    def sweep_seconds(self) -> float:
        return self.config.lease_seconds / SWEEPS_PER_LEASE

    def sweep_jobs(self) -> list[SweepJob]:
        """All that a host repeats, side by side, so that a slow one delays no other."""
        sample = self.router.sampler.sample
        return [
            # A host has already done this one as it started.
            SweepJob("The sweep", self.sweep, first_after_seconds=self.sweep_seconds),
            SweepJob("Run retention", self.expire_runs, first_after_seconds=self.sweep_seconds),
            SweepJob("Workspace upkeep", self.workspaces.sweep, self.config.lease_seconds * 2),
            SweepJob("Sampling latency", sample, SAMPLE_CHECK_SECONDS, FIRST_SAMPLE_SECONDS),
            *(job for feature in self.features for job in feature.sweep_jobs),
        ]

    async def sweep(self, restart: bool = False) -> None:
        """The core's own. At a `restart`, a store that cannot be used stops the start."""
        config = self.config
        resume_runs = partial(sweep, self.runs, config.lease_seconds, restart=restart)
        jobs = [
            SweepJob("The check of the encryption key", self.host_keys.note),
            SweepJob("Erasure", partial(self.users.eraser.resume, restart)),
            SweepJob("Resuming runs", resume_runs),
        ]
        if restart:
            for job in jobs:
                await job.run()
            return
        jobs.append(SweepJob("File expiry", self.files.sweep))
        for job in jobs:
            with isolated(job.name):
                await job.run()

    async def expire_runs(self, most: float = inf) -> None:
        if self.config.run_retention_days:
            await delete_expired(self.runs, self.config.run_retention_days, most)

    async def flush(self) -> None:
        """Store what calls have left to be written in the background."""
        await self.router.flush()
        with isolated("Storing usage"):
            await self.accounts.ledger.flush()
        with isolated("Storing the request log"):
            await self.request_log.flush()

    async def close(self) -> None:
        await self.users.eraser.close()
        for feature in reversed(self.features):
            await feature.close()
        await self.workspaces.close()
        await self.agents.tools.close()
        await self.router.close()
        await self.request_log.close()
        await self.accounts.ledger.close()
        await self.store.close()


async def _tell(feature: Feature, log: RunLog) -> None:
    """Nothing is to come of a replay: no memory, no history and no webhook."""
    if not log.created.task.subject().trial:
        await feature.run_changed(log)
