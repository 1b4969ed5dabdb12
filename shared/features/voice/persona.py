"""An entity as a realtime model is told of it: instructions, voice, tools and memory."""

from dataclasses import dataclass, field
from uuid import uuid4

from shared.agents.entities import Entity
from shared.agents.results import INSPECT
from shared.agents.service import Agents
from shared.agents.task import AGENT, AgentTask
from shared.agents.tool_search import CALL, SEARCH
from shared.agents.transcript import system_messages
from shared.config.voice import VoiceConfig
from shared.core.errors import Conflict, InvalidRequest
from shared.core.principal import Principal
from shared.core.text.sections import joined
from shared.features.voice.requests import Opening, dig
from shared.llm.conversation import Json, Options, text_message
from shared.runs.entries import Created, Ended, Entry, MessageReceived
from shared.runs.folding import apply_entry
from shared.runs.log import RunLog, RunRef
from shared.runs.state import RunState

SPOKEN = "This is a spoken conversation. Keep your answers short, with no lists or links."
# Nothing has been said when a session opens, so memory is asked this.
OPENING_QUESTION = "Who am I? My name, family, home and work, what I like, want and plan."


class DraftLog(RunLog):
    """The log of a run that is never stored, since toolsets know a caller only by a log."""

    def __init__(self, caller: Principal, task: AgentTask) -> None:
        self.ref = RunRef(caller.tenant, f"run_{uuid4().hex}")
        self.state = RunState()
        apply_entry(self.state, Created(workflow=AGENT, caller=caller, task=task))

    async def append(self, entry: Entry, *more: Entry) -> None:
        for each in (entry, *more):
            apply_entry(self.state, each)


@dataclass
class Persona:
    caller: Principal
    entity: Entity
    instructions: str
    tools: list[Json]
    audio: Json
    warnings: list[str]
    clients_tools: set[str] = field(default_factory=set)

    def session(self) -> Json:
        audio = {"audio": self.audio} if self.audio else {}
        return {"instructions": self.instructions, "tools": self.tools, **audio}

    def added_to(self, given: Json, at: str) -> Json:
        """A client's settings for the session or for one response. They only add to ours."""
        if given.get("prompt"):
            message = f"{at}.prompt: would replace the agent's instructions"
            raise InvalidRequest(message, field=f"{at}.prompt")
        settings = dict(given)
        theirs = given.get("tools") or []
        ours = {tool["name"].lower() for tool in self.tools}
        for number, tool in enumerate(theirs):
            where = f"{at}.tools[{number}]"
            if tool.get("type", "function") != "function":
                self.caller.check_backend(where)
            elif tool.get("name", "").lower() in ours:
                raise InvalidRequest(f"{where}: has the name of an agent's tool", field=where)
        self.clients_tools.update(tool["name"] for tool in theirs if "name" in tool)
        if "instructions" in given:
            settings["instructions"] = f"{self.instructions}\n\n{given['instructions'] or ''}"
        if given.get("conversation") == "none":  # A call's result would have nowhere to go.
            settings["tools"] = theirs
        elif "tools" in given:
            settings["tools"] = [*self.tools, *theirs]
        return settings

    def hidden_from(self, session: Json) -> Json:
        """The session with only what the client has added."""
        text = session.get("instructions") or ""
        ours = {tool["name"] for tool in self.tools}
        added = text[len(self.instructions) + 2 :] if text.startswith(self.instructions) else ""
        tools = [tool for tool in session.get("tools") or () if tool.get("name") not in ours]
        return session | {"instructions": added, "tools": tools}


async def entity_for(agents: Agents, caller: Principal, name: str) -> Entity:
    name = name or await agents.entities.default_for(caller)
    entity = await agents.entities.get(caller, name, "model")
    if entity.missing:
        message = f"'{entity.id}' is disabled until it has {', '.join(entity.missing)}."
        raise Conflict(message, code="entity_disabled")
    return entity


async def persona_for(agents: Agents, config: VoiceConfig, opening: Opening) -> Persona:
    caller = opening.caller
    entity = await entity_for(agents, caller, opening.entity or "")
    if entity.settings.output is not None:
        message = f"model: '{entity.id}' has an `output` schema, which speech cannot keep to"
        raise InvalidRequest(message, field="model")
    task = AgentTask(entity=entity.id, input=[], options=Options(), briefing=opening.briefing)
    log = DraftLog(caller, task)
    selection = await agents.tools.for_run(log, entity)
    selection.remove(SEARCH, CALL)  # The model is shown every tool.
    if selection.tools.keys() == {INSPECT.lower()}:  # There will be no result to read.
        selection.tools.clear()
    tools = [
        {
            "type": "function",
            "name": tool.spec.name,
            "description": tool.spec.description or "",
            "parameters": tool.spec.parameters,
        }
        for tool in selection.tools.values()
    ]
    task.input = [text_message(OPENING_QUESTION)]
    task.may_remember = False
    hints = [SPOKEN, await agents.tools.instructions(log, entity, selection)]
    hints.append(await agents.tools.recollection(log, entity))
    instructions = joined(*(m.text for m in system_messages(log, entity.settings, hints)))
    voice = opening.voice or entity.settings.voice
    audio = dict[str, Json]()
    if isinstance(voice, str) or dig(voice, "id"):  # Any other shape is for an app's own use.
        audio["output"] = {"voice": voice if isinstance(voice, str) else {"id": voice["id"]}}
    if entity.settings.use_memory:
        audio["input"] = {"transcription": {"model": config.transcription_model}}
    return Persona(
        caller, entity, instructions, tools, audio, selection.warnings + log.state.warnings
    )


async def transcript_log(persona: Persona, texts: list[str]) -> RunLog:
    """What the user has said, as an ended run that was sent those messages."""
    log = DraftLog(persona.caller, AgentTask(entity=persona.entity.id, input=[], options=Options()))
    for text in texts:
        await log.append(MessageReceived(text=text))
    await log.append(Ended(status="completed"))
    return log
