"""The guardrails that apply to one caller: the server's, and those that its principal carries."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

from shared.config import Config
from shared.config.agents import EntityConfig
from shared.config.guardrails import CheckConfig, GuardrailsConfig, Stage
from shared.core.errors import ConfigError, CortexError, Erased
from shared.core.offload import off_loop_if_large
from shared.core.principal import Principal
from shared.llm.conversation import ModelRequest, Reply
from shared.llm.guardrails.checks import function_verdict, load_function, model_verdict
from shared.llm.guardrails.verdicts import (
    ApprovalNeeded,
    Ask,
    Block,
    GuardContext,
    GuardrailBlocked,
    Verdict,
)
from shared.storage.sealing import Sealer

if TYPE_CHECKING:
    from shared.llm.guardrails.masking import Masker

logger = logging.getLogger("cortex.guardrails")
CONFIGURED = "entity:"  # On a principal, before the id of an entity of the config.
BYTES = re.compile(r"data:[\w/+.-]+;base64,[A-Za-z0-9+/=]*")
CheckFilter = Callable[[CheckConfig, Stage], bool]
AskUnguarded = Callable[[Principal, ModelRequest], Awaitable[Reply]]


class Guardrails:
    def __init__(self, config: Config, ask_model: AskUnguarded) -> None:
        self.config = config
        self.ask_model = ask_model
        self.sealer = Sealer(config)
        self._of_server = [config.guardrails] if config.guardrails.is_set else []
        self.configure(config.entity_config)

    def configure(self, entities: Mapping[str, EntityConfig]) -> None:
        """Raises `ConfigError` if a function is missing."""
        policies = [self.config.guardrails, *(each.guardrails for each in entities.values())]
        named = [check.function for policy in policies for check in policy.checks]
        for function in filter(None, [*self.config.guardrail_functions, *named]):
            self.function(function)
        self._entities = entities

    def check_has_key(self) -> None:
        """Raises `ConfigError` if the config asks for placeholders that cannot be made."""
        policies = [self.config.guardrails, *(each.guardrails for each in self._entities.values())]
        has_key = self.config.encryption_keys or not self.config.cosmos
        if any(policy.pii for policy in policies) and not has_key:
            raise ConfigError("guardrails: on Cosmos DB, `pii` needs CORTEX_ENCRYPTION_KEY.")

    def of(self, caller: Principal) -> "Guard | None":
        if not (self._of_server or caller.guardrails):
            return None
        policies: list[GuardrailsConfig] = [*self._of_server]
        for carried in caller.guardrails:
            if not carried.startswith(CONFIGURED):
                policies.append(self._checked(_parsed(carried)))
            elif entity := self._entities.get(carried.removeprefix(CONFIGURED)):
                policies.append(entity.guardrails)
        return Guard(self, caller, policies) if any(p.is_set for p in policies) else None

    def with_entity(self, caller: Principal, name: str, settings: EntityConfig) -> Principal:
        """For a run, so that all that it does for this caller has the entity's guardrails too."""
        if not (self._of_server or caller.guardrails or settings.guardrails.is_set):
            return caller
        # One of the config's may have functions, which cannot be stored.
        if name in self._entities:
            carried = f"{CONFIGURED}{name}"
        else:
            carried = settings.guardrails.model_dump_json(exclude_defaults=True, exclude={"reveal"})
        if carried in caller.guardrails:
            return caller
        return replace(caller, guardrails=(*caller.guardrails, carried))

    def instructions_for(self, caller: Principal) -> str:
        """Those that the operator wrote, for the entities whose work this is."""
        names = (each.removeprefix(CONFIGURED) for each in caller.guardrails)
        entities = (self._entities[name] for name in names if name in self._entities)
        return "\n\n".join(entity.instructions or "" for entity in entities)

    def function(self, named: str | Callable[..., Any]) -> Callable[..., Any]:
        if not isinstance(named, str):
            return named
        return load_function(self.config.guardrail_functions.get(named, named), self.config.folder)

    def _checked(self, policy: GuardrailsConfig) -> GuardrailsConfig:
        """What came through the API may name only the functions that the config lists now."""
        for check in policy.checks:
            if check.function and check.function not in self.config.guardrail_functions:
                raise GuardrailBlocked(check.label, "input", "The server no longer has it.")
        return policy


class Guard:
    def __init__(
        self, guardrails: Guardrails, caller: Principal, policies: Sequence[GuardrailsConfig]
    ) -> None:
        self._guardrails = guardrails
        self._caller = caller
        self._payer = caller  # Of its models' checks.
        self._policies = [policy for policy in policies if policy.is_set]
        self._checks: list[CheckConfig] = []
        for check in (check for policy in policies for check in policy.checks):
            if check not in self._checks:
                self._checks.append(check)
        self._wanted: CheckFilter = lambda *_: True
        self._blocks_pii = True
        self.values: dict[str, str] = {}  # Those that it has masked, by placeholder.
        self.questions: list[str] | None = None  # If set, `Ask` is noted here, and not raised.
        self.allows_media = all(policy.media == "allow" for policy in self._policies)

    @cached_property
    def masker(self) -> "Masker | None":
        # Each owner has placeholders of their own, so a provider cannot link two by a value.
        return self._masker_for(f"{self._caller.tenant}/{self._caller.owner}", self.values)

    def _masker_for(self, owner: str, values: dict[str, str]) -> "Masker | None":
        if not any(policy.pii for policy in self._policies):
            return None
        from shared.llm.guardrails.masking import Masker  # It loads the detectors' libraries.

        digest = partial(self._guardrails.sealer.digest, owner=owner)
        public = self._guardrails.instructions_for(self._caller)
        return Masker(self._policies, digest, public, values)

    def with_checks(self, wanted: CheckFilter) -> "Guard":
        """For a text that the other checks have seen, or do not apply to."""
        guard = copy(self)
        guard._wanted = lambda check, stage: self._wanted(check, stage) and wanted(check, stage)
        return guard

    def for_own_calls(self) -> "Guard":
        """For what Cortex itself asks about stored text. It is masked and rewritten, not judged."""
        guard = self.with_checks(lambda check, stage: stage == "input" and bool(check.function))
        guard._blocks_pii = False
        return guard

    def for_replay(self) -> "Guard":
        """Its user did not ask for it, and does not pay for its checks."""
        guard = copy(self)
        guard._payer = self._caller.as_key
        return guard

    def with_functions_only(self) -> "Guard":
        return self.with_checks(lambda check, _: bool(check.function))

    def without_checks(self) -> "Guard":
        return self.with_checks(lambda *_: False)

    def checks_at(self, stage: Stage) -> list[CheckConfig]:
        return [c for c in self._checks if stage in c.stages and self._wanted(c, stage)]

    def masked(self, value: Any) -> Any:
        """Each text in some JSON, for what is only stored or shown. It never blocks."""
        masker = self.masker
        if not masker:
            return value
        return with_texts(
            value, lambda text: text if BYTES.fullmatch(text) else masker.masked(text)
        )

    def metadata(self, metadata: Any) -> Any:
        """Its placeholders are the same for all of a tenant's users, so a filter can find them."""
        masker = self._masker_for(self._caller.tenant, {})
        return with_texts(metadata, masker.masked) if masker else metadata

    async def json(self, stage: Stage, value: Any) -> Any:
        """With each text in it guarded."""
        found: list[str] = []
        with_texts(value, found.append)
        guarded = iter(await self.texts(stage, found))
        return with_texts(value, lambda _: next(guarded))

    async def text(self, stage: Stage, text: str, tool: str | None = None) -> str:
        (guarded,) = await self.texts(stage, [text], tool)
        return guarded

    async def texts(self, stage: Stage, texts: list[str], tool: str | None = None) -> list[str]:
        """What may go on in their place. Checks are shown no personal data, and can add none."""
        texts = await off_loop_if_large(self._without_pii, stage, texts)
        context = GuardContext(stage, self._caller.tenant, self._caller.user, tool)
        question = None
        for check in self.checks_at(stage):
            distinct = [text for text in dict.fromkeys(texts) if text]
            if distinct and not check.function:  # A model is asked once, about all of them.
                distinct = ["\n\n".join(distinct)]
            rewritten = {}
            for text in distinct:
                verdict = await self._verdict(check, text, context)
                if isinstance(verdict, Block):
                    raise GuardrailBlocked(check.label, stage, verdict.reason)
                if isinstance(verdict, Ask):  # A later check may still block.
                    question = question or (check.label, verdict.reason)
                elif verdict is not None and verdict != text:
                    rewritten[text] = verdict
            if rewritten:
                texts = [rewritten.get(text, text) for text in texts]
                texts = await off_loop_if_large(self._without_pii, stage, texts)
        if question:
            need = ApprovalNeeded(question[0], stage, question[1], texts)
            if self.questions is None:
                raise need
            self.questions.append(need.question)
        return texts

    def _without_pii(self, stage: Stage, texts: list[str]) -> list[str]:
        if not self.masker:
            return texts
        blocks_at = stage if self._blocks_pii else None
        return [self.masker.masked(text, blocks_at, stage == "tool_arguments") for text in texts]

    async def _verdict(self, check: CheckConfig, text: str, context: GuardContext) -> Verdict:
        try:
            async with asyncio.timeout(check.timeout_seconds):
                if check.function:
                    function = self._guardrails.function(check.function)
                    return await function_verdict(function, text, context)
                ask_model = partial(self._guardrails.ask_model, self._payer)
                return await model_verdict(check, ask_model, text, context)
        except TimeoutError:
            return Block(f"It did not answer within {check.timeout_seconds:g} s.")
        except Erased:
            raise
        except CortexError as error:
            # Nothing has been done yet, so the caller is refused as if there were no check.
            if error.code == "budget_exceeded" and context.stage == "input":
                raise
            logger.warning("The guardrail '%s' failed: %s", check.label, error)
            return Block(f"It failed ({error.code}).")
        except (Exception, SystemExit) as error:
            logger.error("The guardrail '%s' failed.", check.label, exc_info=error)
            return Block(f"It failed ({type(error).__name__}).")


def masked_metadata(sealer: Sealer, tenant: str, text: str) -> str:
    """As `Guard.metadata` stores it, if every kind is masked."""
    from shared.llm.guardrails.masking import Masker

    policy = GuardrailsConfig.model_validate({"pii": "mask"})
    return Masker([policy], partial(sealer.digest, owner=tenant), "", {}).masked(text)


def with_texts(value: Any, change: Callable[[str], Any]) -> Any:
    match value:
        case str():
            return change(value)
        case list():
            return [with_texts(item, change) for item in value]
        case tuple():
            return tuple(with_texts(item, change) for item in value)
        case dict():
            return {name: with_texts(item, change) for name, item in value.items()}
    return value


@lru_cache(maxsize=1024)
def _parsed(carried: str) -> GuardrailsConfig:
    return GuardrailsConfig.model_validate_json(carried)
