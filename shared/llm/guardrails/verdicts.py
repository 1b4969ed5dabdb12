"""What a guardrail's function is told, and what it can answer."""

import re
from dataclasses import dataclass

from shared.config.guardrails import Stage
from shared.core.errors import GUARDRAIL_BLOCKED, CortexError

PLACEHOLDER = re.compile(r"\[(?:CARD|EMAIL|PHONE|IBAN|API_KEY)_[a-z]{8}\]")
SUBJECTS: dict[Stage, str] = {
    "input": "the input",
    "tool_arguments": "a tool call",
    "tool_result": "a tool's result",
    "output": "the answer",
}


@dataclass(frozen=True)
class GuardContext:
    """What a guardrail's function is told, if it takes a second argument."""

    stage: Stage
    """What the text is: the input, a tool's arguments or result, or the answer."""
    tenant: str
    """The caller's tenant."""
    user: str | None
    """Whom the request is for, if it names anyone."""
    tool: str | None = None
    """The tool whose arguments or result the text is, if that is known."""


@dataclass(frozen=True)
class Block:
    """A guardrail's function returns this to stop the text."""

    reason: str = ""
    """What the caller is told."""


@dataclass(frozen=True)
class Ask:
    """A guardrail's function returns this to hold a tool call, or the input that starts a run.

    An operator or an approver must then approve it. Held input is an approval of `ReviewInput`, and
    reaches no model or memory before that. A denial fails the run. Anywhere else `Ask` blocks: on
    answers, tools' results, later messages and plain model calls, and on the input of planned
    agents, child runs and replays.
    """

    reason: str = ""
    """What the approver is told."""


Verdict = str | Block | Ask | None  # Text takes the place of what was checked, and None allows it.


class GuardrailBlocked(CortexError):
    status = 400
    code = GUARDRAIL_BLOCKED

    def __init__(self, guardrail: str, stage: Stage, reason: str) -> None:
        super().__init__(f"The guardrail '{guardrail}' blocked {SUBJECTS[stage]}. {reason}".strip())


class ApprovalNeeded(GuardrailBlocked):
    """A block, unless whoever catches it can ask a person."""

    def __init__(self, guardrail: str, stage: Stage, reason: str, texts: list[str]) -> None:
        why = f"{reason} It takes an approval, and nobody can be asked here."
        super().__init__(guardrail, stage, why.strip())
        self.question = f"The guardrail '{guardrail}' asks for approval. {reason}".strip()
        self.texts = texts  # As they may go on, once approved.


class Unguardable(CortexError):
    status = 400
    code = "guardrail_unsupported"

    def __init__(self, what: str, advice: str = "", field: str | None = None) -> None:
        message = f"Guardrails are set, and cannot check {what}. {advice}"
        super().__init__(message.strip(), field=field)
