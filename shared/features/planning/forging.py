"""A task whose result is a tool server: handing over its code for a trial."""

import re
from functools import partial

import orjson

from shared.agents.task import Bounds
from shared.config.forge import FORGED
from shared.core.text.sections import bullets
from shared.features.planning.outputs import Unacceptable
from shared.features.planning.plan import Task
from shared.features.planning.session import Session
from shared.runs.entries import Failure
from shared.tools.names import INSTALL_BRANCH, INSTALL_TOOL

MAX_CODE_BYTES = 100_000
"""Limit: Bytes of a forged server's code. More go back to the model as an error."""
FENCED = re.compile(r"^```\w*[ \t]*\n(.*)^```", re.DOTALL | re.MULTILINE)
TRIAL = re.compile(r"^# *trial: *(\w+) *(\{.*\})\s*$", re.MULTILINE)
LESSON = "A server failed its trial. Keep to the standard library, and to the example's form."


async def install(session: Session, task: Task, number: int, written: str) -> str | Failure:
    """The task's result, which names the new tools. Raises `Unacceptable` for faulty code."""
    fenced = FENCED.search(written)
    code = fenced[1] if fenced else written
    if len(code.encode()) > MAX_CODE_BYTES:
        raise Unacceptable(f"The code is over {MAX_CODE_BYTES} bytes.")
    try:
        tool, given = TRIAL.findall(code)[-1]
        arguments = {"code": code, "tool": tool, "arguments": orjson.loads(given)}
    except (IndexError, orjson.JSONDecodeError):
        raise Unacceptable('The code needs a line like: # trial: my_tool {"x": 1}') from None
    opening = partial(session.tool_branch, INSTALL_TOOL, arguments, Bounds([FORGED]))
    ended = await session.branch(f"{INSTALL_BRANCH}{task.id}-{number}", opening)
    if ended.error:
        return ended.error
    result = orjson.loads(ended.output or "{}")
    if problem := result.get("problem"):
        raise Unacceptable(session.scrubbed(problem), LESSON)
    tools = bullets(f"{name}: {about}" for name, about in result["tools"].items())
    return session.scrubbed(f"These tools can now be called:\n{tools}")
