"""The one place where an error becomes a tool's result. A tool raises, and translates nothing.

An outage of the store is not the model's business, unless it lasts: the step is taken again after
a pause. A read is then sent again. A write is not, since its claim recorded the intent.
"""

import logging

from shared.core.errors import CortexError, Erased, Unavailable
from shared.runs.errors import Busy, Superseded
from shared.tools.tool import NoAnswer, ToolFailed, ToolOutput

logger = logging.getLogger("cortex.tools")
TIMED_OUT = 504
UNKNOWN_START = "Outcome unknown: "
UNKNOWN = (
    UNKNOWN_START + "{cause} It may or may not have taken effect. Check before you repeat it, "
    "and tell the user."
)
MAY_HAVE_WRITTEN = " It may have taken effect."  # Of a call that its run's end cut short.


def is_outage(error: Exception) -> bool:
    """One with a code of its own, such as a missing converter, will not pass by waiting."""
    return isinstance(error, Unavailable) and error.code == Unavailable.code


def interrupts_step(error: Exception) -> bool:
    """Whether it is the run's business, so that the call gets no result yet."""
    return is_outage(error) or isinstance(error, Busy | Superseded | Erased)


def output_for(error: Exception, tool: str, may_have_written: bool = False) -> ToolOutput:
    """`may_have_written`: the call is a write, and was sent."""
    if isinstance(error, ToolFailed):
        cause = str(error)
        is_conclusive = not isinstance(error, NoAnswer)
    elif isinstance(error, CortexError):
        cause = error.message
        is_conclusive = error.status != TIMED_OUT and not is_outage(error)
    elif isinstance(error, TimeoutError):
        cause = str(error) or "The tool did not answer in time."
        is_conclusive = False
    else:
        logger.error("The tool %s crashed.", tool, exc_info=error)
        cause = f"The tool crashed ({type(error).__name__})."
        is_conclusive = False
    if may_have_written and not is_conclusive:
        return unknown_outcome(cause)
    return ToolOutput(cause, is_error=True)


def unknown_outcome(cause: str) -> ToolOutput:
    sentence = cause.rstrip(".") + "."
    return ToolOutput(UNKNOWN.format(cause=sentence), is_unknown=True)
