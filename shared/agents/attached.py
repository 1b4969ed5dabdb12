"""Whether an agent can get at the files that a request attaches."""

import re
from collections.abc import Iterator

from shared.agents.entities import Entity
from shared.agents.task import AgentTask
from shared.core.errors import TooLarge
from shared.files.records import COLLECTION
from shared.llm.frames import PARTLY_READ, TOO_LONG, UNREADABLE, file_in
from shared.runs.log import RunLog
from shared.tools.names import matches

WARNINGS = {
    UNREADABLE: "The model could not be given {name}. {cause}",
    PARTLY_READ: "The model was given only part of {name}. {cause}",
    TOO_LONG: "The model can reach {name} only through its tools. {cause}",
}


def file_warnings(log: RunLog) -> Iterator[str]:
    """For the person, who does not see what stands in for a file in the prompt."""
    task = log.created.task
    given = task.input if isinstance(task, AgentTask) else []
    parts = (part for message in given for part in message.parts)
    for file in filter(None, map(file_in, parts)):
        for start, warning in WARNINGS.items():
            if file.text.startswith(start):
                cause = file.text.removeprefix(start).partition("\n")[0].removesuffix("]")
                cause = re.sub(rf"^{re.escape(file.name)}: (?=is |has |holds )", "It ", cause)
                yield warning.format(name=file.name, cause=cause)


def check_readable(task: AgentTask, entity: Entity) -> None:
    """A file that is too long for a message takes a tool that reads stored files."""
    settings = entity.settings
    if matches(COLLECTION, settings.tools) or settings.workspace:
        return
    for message in task.input:
        for file in filter(None, map(file_in, message.parts)):
            if file.text.startswith(TOO_LONG):
                cause = file.text.removeprefix(TOO_LONG).removesuffix("]")
                raise TooLarge(f"{cause} More takes an agent with {COLLECTION}.", field="files")
