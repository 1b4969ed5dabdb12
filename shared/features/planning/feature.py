"""What planned agents add to the core."""

from collections.abc import Sequence

from shared.agents.earlier import replaced_runs
from shared.agents.past_runs import PastRun
from shared.feature import Feature, SweepJob
from shared.features.planning.admission import Admission
from shared.features.planning.blueprints import Blueprints
from shared.features.planning.capabilities import Capabilities
from shared.features.planning.handlers import Handlers
from shared.features.planning.history import History
from shared.features.planning.learned_types import LearnedTaskTypes
from shared.features.planning.learning import Learning
from shared.features.planning.pipeline import Pipeline
from shared.features.planning.quotations import unquote_noted
from shared.features.planning.toolset import SessionTools
from shared.runs.log import RunLog
from shared.services import Services
from shared.users.personal_data import Impersonal


class PlanningFeature(Feature):
    impersonal_data = (
        Impersonal(["chosen folder"], ["folders"], "An operator's setting."),
        Impersonal(["session expiry"], ["expiring-sessions"], "Ids of runs."),
        Impersonal(["session seats"], ["session-seats"], "Ids of runs, each with a short hash."),
    )

    def __init__(self, services: Services) -> None:
        config, documents = services.config, services.store.documents
        runs, agents = services.runs, services.agents
        self._threads = agents.threads
        agents.starter.admission = Admission(config, documents, runs)
        self.session_tools = SessionTools(config, agents.tools, services.is_local)
        self.history = History(config, documents, services.sealer, runs, services.run_data)
        self.learning = Learning(LearnedTaskTypes(config, documents), Blueprints(config, documents))
        self.capabilities = Capabilities(self.session_tools)
        self.pipeline = Pipeline(
            runs,
            agents.driver,
            config,
            agents.threads,
            self.session_tools,
            self.capabilities,
            Handlers(agents.driver, services.steps),
            self.history,
            self.learning,
        )
        self.run_kinds = [self.pipeline]
        self.toolsets = [self.session_tools]
        if config.storage.result_ttl_seconds:
            self.sweep_jobs = [SweepJob("Session expiry", self.history.delete_expired_runs)]
        self.personal_data = [self.history, self.learning.deltas]

    async def run_changed(self, log: RunLog) -> None:
        if not log.state.ended:
            return
        await self.history.keep(log)
        await unquote_noted(self.history.runs, log)
        # Whichever agent has answered in their place.
        if replaced := await replaced_runs(self._threads, log):
            await self.delete_for_runs(log.ref.tenant, replaced)

    async def delete_for_runs(self, tenant: str, past: Sequence[PastRun]) -> None:
        await self.history.delete_for(tenant, past)
        await self.learning.deltas.delete_for(tenant, {run.id for run in past})
