"""`sys_entity_agent`: an agent's run, as a pathway."""

from dataclasses import dataclass

from shared.agents.fields import FIELD_NAMES, read_fields
from shared.agents.requests import AgentRequest, Starter
from shared.core.errors import InvalidRequest
from shared.core.offload import off_loop_if_large
from shared.core.principal import Principal
from shared.features.pathways.pathway import Pathway, RunStarter
from shared.features.pathways.prompt import read_history
from shared.features.pathways.result_data import result_data_of
from shared.features.pathways.run import PathwayRun
from shared.llm.conversation import Json, Message, ModelRequest, Text
from shared.runs.log import RunLog
from shared.runs.waiting import check_completed

# Existing clients send these, so they are accepted, with a warning.
WITHOUT_EFFECT: Json = {
    "agentToolsToken": "",
    "researchMode": False,
    "codeRequestId": "",
    "skipCallbackMessage": False,
}
PARAMETERS = {
    "chatHistory": [{"role": "", "content": []}],
    "messages": [],
    "model": None,
    "fileHashes": {"type": "array", "items": {"type": "string"}},
    **dict.fromkeys(
        ("entityId", "thread", "chatId", "title", "aiName", "userInfo", "reasoningEffort"), ""
    ),
    "language": "English",
    "citationFormat": "markdown",
    "voiceResponse": False,
    "aiMemorySelfModify": True,
    "privateData": False,
    "clientSideTools": {"type": "array"},
    "mcpConfig": {"type": "object"},
    "mcpAvailableServers": {"type": "array"},
    "contextKey": "",
    "agentContext": "",
    "fileAccessPlan": {"type": "array", "items": {"objType": "FileAccessTargetInput"}},
    **WITHOUT_EFFECT,
}


@dataclass(frozen=True)
class EntityAgent(RunStarter):
    starter: Starter

    def pathway(self) -> Pathway:
        description = (
            "Asks the agent that `entityId` names. `resultData` has `toolUsed`, `citations` and "
            "`runId`."
        )
        return Pathway(
            description=description, input_parameters=PARAMETERS, execute=self, timeout=1800
        )

    async def start(
        self, caller: Principal, arguments: Json, log: RunLog, fingerprint: str | None
    ) -> list[str]:
        name = "messages" if arguments.get("messages") else "chatHistory"
        messages = read_history(arguments.get(name), name)
        if (text := arguments.get("text")) and not (messages and messages[-1].text == text):
            messages.append(Message("user", [Text(text)]))
        if not messages:
            raise InvalidRequest("text: is required, or else chatHistory or messages", field="text")
        model = arguments.get("modelOverride") or arguments.get("model") or ""
        request = ModelRequest(model, messages, stream=bool(arguments.get("stream")))
        fields = {key: arguments[key] for key in FIELD_NAMES & arguments.keys()}
        fields["files"] = arguments.get("fileHashes")
        if fields.get("language") == PARAMETERS["language"]:
            del fields["language"]  # It is the default, and says nothing about the user.
        await self.starter.start(
            AgentRequest(
                caller,
                request,
                arguments.get("entityId"),
                "entityId",
                await off_loop_if_large(read_fields, caller, fields),
            ),
            log,
            fingerprint,
        )
        unused = (
            n
            for n, default in WITHOUT_EFFECT.items()
            if arguments.get(n) not in (None, [], default)
        )
        return [f"{name}: has no effect." for name in unused]

    async def __call__(self, run: PathwayRun) -> str:
        log = await run._completed_run(self, self.starter.runs)
        ended = check_completed(log)
        run.result_data |= result_data_of(log) | {"runId": log.ref.id}
        return ended.output or ""
