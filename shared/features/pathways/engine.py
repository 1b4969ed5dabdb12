"""Running a pathway for a caller: what is checked first, and what is kept after.

The engine is ordinary async code that asks for model answers through one function. In a request,
that function calls the router. In a run, it looks in the log (`jobs.py`). So a pathway needs no
knowledge of the host.
"""

import asyncio
import logging
import time
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

from shared.core.errors import CortexError, Forbidden, ModelError
from shared.core.offload import off_loop_if_large
from shared.core.principal import Principal
from shared.features.pathways.calls import Invocation, options_for, timed_out
from shared.features.pathways.contexts import Contexts
from shared.features.pathways.entries import ModelCall
from shared.features.pathways.envelope import Envelope
from shared.features.pathways.parameters import accepted
from shared.features.pathways.pathway import Pathway, RunStarter
from shared.features.pathways.run import PathwayRun, PathwayServices
from shared.features.pathways.task import PathwayTask
from shared.llm.conversation import Json, Reply
from shared.runs.passes import Suspended
from shared.tools.rules import approval_of_pathway_by

logger = logging.getLogger("cortex.pathways")


@dataclass(frozen=True)
class Engine:
    services: PathwayServices
    contexts: Contexts

    async def admit(
        self, caller: Principal, pathway: Pathway, given: Mapping[str, Any], use_cache: bool = True
    ) -> PathwayTask:
        """For a direct call. It is refused here, before it is queued or answered from a cache."""
        names = f"pathway/{pathway.name}", pathway.chat_model_name, pathway.completion_model_name
        is_open = isinstance(pathway.execute, RunStarter) and pathway.execute.checks_keys
        if not (is_open or pathway.name == "sys_get_entities" or caller.may_use(*names)):
            message = f"This key may not use '{names[0]}'. Its operator can add that to its models."
            raise Forbidden(message, code="pathway_not_allowed")
        self.services.check_approval(pathway, approval_of_pathway_by(caller))
        return await self.task_for(caller, pathway, given, use_cache)

    async def task_for(
        self, caller: Principal, pathway: Pathway, given: Mapping[str, Any], use_cache: bool = True
    ) -> PathwayTask:
        arguments = await off_loop_if_large(partial(accepted, pathway.parameters), given)
        for name in ("model", "modelOverride"):
            # The pathway's own model is the operator's choice, so the key's list does not apply.
            chosen = arguments.get(name)
            if chosen and chosen != pathway.parameters[name].schema.get("default"):
                self.services.router.members_for(caller, str(chosen))
        task = PathwayTask(
            pathway=pathway.name, arguments=arguments, context={}, use_cache=use_cache
        )
        if arguments.get("contextId"):
            task.context = await self.contexts.load(caller, arguments)
        else:
            arguments["contextId"] = task.new_context_id = str(uuid4())
        return task

    async def run(
        self, caller: Principal, pathway: Pathway, task: PathwayTask, **graphql: Any
    ) -> Envelope:
        """In this process, within the pathway's time-out."""
        invocation = Invocation(caller, partial(self.ask, caller))
        deadline = asyncio.timeout(pathway.timeout)
        return await self.perform(invocation, pathway, task, deadline, **graphql)

    async def ask(self, caller: Principal, call: ModelCall) -> Reply:
        return await self.services.router.reply(call.request, options_for(caller, call))

    async def _forget_answers(self, invocation: Invocation) -> None:
        """The pathway could not use them, and from the cache they would fail it again."""
        for call, _ in invocation.answered:
            options = options_for(invocation.caller, call)
            await self.services.router.forget(call.request, options)

    async def perform(
        self,
        invocation: Invocation,
        pathway: Pathway,
        task: PathwayTask,
        deadline: asyncio.Timeout,
        **graphql: Any,
    ) -> Envelope:
        began = time.monotonic()
        invocation.context = deepcopy(task.context)
        invocation.use_cache = task.use_cache
        invocation.new_context_id = task.new_context_id
        arguments: Json = deepcopy(task.arguments) if pathway.has_code else task.arguments
        run = PathwayRun(self.services, invocation, pathway, arguments)
        try:
            async with deadline:
                result = await run._result(**graphql)
        except TimeoutError:
            raise timed_out(pathway.timeout, f"'{pathway.name}'") from None
        except CortexError as error:
            is_rejection = not isinstance(error, ModelError) or error.code == "invalid_json"
            if is_rejection and not invocation.is_suspended:
                await self._forget_answers(invocation)
            if isinstance(error, ModelError) or not invocation.is_suspended:
                raise
        if invocation.is_suspended:
            raise Suspended
        if run.errors:
            await self._forget_answers(invocation)
        run.warnings += await self.contexts.save(
            invocation.caller, task.arguments, task.context, run.context
        )
        envelope = Envelope.of(run, invocation, result)
        if not pathway.request_logging_disabled:
            seconds = time.monotonic() - began
            calls = len(invocation.answered)
            logger.debug("'%s' took %.2f s and %d model calls.", pathway.name, seconds, calls)
        return envelope
