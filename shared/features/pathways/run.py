"""A pathway at work: what its code is given, and the steps from arguments to a result."""

import inspect
import logging
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic import TypeAdapter

from shared.config import Config
from shared.config.tools import Approval
from shared.core.errors import CortexError, ModelError
from shared.core.fairness import custom_code
from shared.core.json_text import as_json_text
from shared.core.offload import off_loop_if_large
from shared.core.redaction import masked
from shared.core.validation import validate
from shared.features.pathways import parsing
from shared.features.pathways.calls import Invocation, as_sent, in_parallel
from shared.features.pathways.chain import Chain
from shared.features.pathways.parameters import defaults
from shared.features.pathways.pathway import Pathway, PathwayError, RunStarter
from shared.features.pathways.prompt import Prompt, Prompts, strings_in
from shared.features.pathways.templates import Renderer, as_text
from shared.files.hashes import Attach
from shared.llm.codecs.chat.write_request import write_call
from shared.llm.conversation import Image, Json, Reply, Text
from shared.llm.routing.router import DEFAULT_HEDGE_SECONDS, Router
from shared.runs.log import RunLog, RunRef
from shared.runs.runs import Runs
from shared.runs.views import files_of
from shared.runs.waiting import completed
from shared.tools.rules import Rules, approval_of_pathway_by, check_approved

logger = logging.getLogger("cortex.pathways")
PROMPTS: TypeAdapter[list[Prompt]] = TypeAdapter(Prompts)
HASHES = TypeAdapter(list[str])
MAX_DEPTH = 10
"""Limit: Pathways in a chain, each called by the last. A deeper call fails."""
JSON_ATTEMPTS = 3
Step = str | Prompt | Json

# What the engine itself asks a model for. A caller's text only ever goes in as a value.
TO_JSON = Pathway(
    prompt="{{complaint}}Write what follows as valid JSON. Keep all of its content, and "
    "answer with the JSON alone.\n\n{{unparsedAnswer}}",
    temperature=0,
)
TO_RECORDS = Pathway(
    prompt="Write the list below as a JSON array, with one object for each item. Each "
    "object has exactly these keys, and strings as values: {{toJSON fields}}. Answer with the "
    "JSON alone.\n\n{{unparsedAnswer}}",
    temperature=0,
)


@dataclass(frozen=True)
class PathwayServices:
    config: Config
    router: Router
    find: Callable[[str], Pathway]
    attach: Attach
    rules: Rules

    def check_approval(self, pathway: Pathway, given: Approval) -> None:
        needed = self.rules.of_pathway(pathway.name, pathway.tool_definition)
        check_approved(f"The pathway '{pathway.name}'", needed, given)


class PathwayRun:
    """What a pathway's code is called with. Cortex makes it.

    Attributes:
        args: The arguments, with their defaults.
        context: Variables that are shared by the user's requests with one `contextId`, and one
            `contextKey` if you declare that. Changes are kept when the pathway succeeds.
        warnings: A list that goes back to the caller.
        errors: Another such list. On REST, any error fails the request.
        result_data: A dictionary that goes back as `resultData`.
        secrets: When the pathway runs as a tool, its agent's secrets.
        id: The request's id.
        tenant: The caller's tenant.
        user: The caller's user, or None.
        pathway: The `Pathway` itself.
    """

    def __init__(
        self,
        services: PathwayServices,
        invocation: Invocation,
        pathway: Pathway,
        arguments: Json,
        parent: "PathwayRun | None" = None,
    ) -> None:
        self.pathway = pathway
        self.args: Json = defaults(pathway.parameters) | arguments
        self.id = invocation.id
        self.tenant = invocation.caller.tenant
        self.user = invocation.caller.user
        self.secrets = invocation.secrets
        self.context = invocation.context
        self.warnings = invocation.warnings
        self.errors: list[str] = parent.errors if parent else []
        self.result_data: Json = {}
        self.previous_result = ""
        self._services = services
        self._invocation = invocation
        self._depth: int = parent._depth + 1 if parent else 0
        self._model: str | None = parent._model if parent else None
        self._replies: list[Reply] = []  # Of the latest step, which joined make `_last_output`.
        self._last_output = ""

    async def prompts(
        self,
        prompt: Step | Sequence[Step] | None = None,
        /,
        *,
        stream: bool = False,
        **variables: Any,
    ) -> str:
        """Run the pathway's prompts, or `prompt`, with `variables` added to the arguments.

        With `stream` you promise to return this text as it is, so a caller who asked for a
        stream gets it as it comes.
        """
        pathway, config, router = self.pathway, self._services.config, self._services.router
        constants = {} if pathway._is_callers else config.entity_constants
        given = {name: value for name, value in self.args.items() if value is not None}
        values = constants | pathway.constants | given | self.context | variables
        model = self._model = self._choose_model(self.args | variables)
        members = router.directory.members(model)
        if pathway.use_input_summarization and values.get("text"):
            values["text"] = await self.call("summary", text=values["text"])
        authored = pathway.authored.union(strings_in(constants))
        is_parsed = pathway.parser or pathway.is_list or pathway.is_json or pathway.tool_callback
        chain = Chain(
            self._invocation,
            pathway,
            Renderer(authored, self._invocation.began_at),
            model,
            members,
            _hedge_after(pathway, router.usual_hedge(members[0].config)),
            values,
            gives_result=stream and not (self._depth or is_parsed),
        )
        steps = pathway.prompt if prompt is None else PROMPTS.validate_python(prompt)
        if values.get("fileHashes") or pathway.file_hashes or any(step.files for step in steps):
            chain.attached = {id(step): await self._files_of(step, values) for step in steps}
        result = await chain.run(steps)
        self.previous_result = chain.previous
        self._replies = chain.replies
        self._last_output = result
        return result

    async def call(self, pathway: str | Pathway, /, **arguments: Any) -> Any:
        """Another pathway's parsed result. It shares this one's context, warnings and usage, and
        its model unless it names its own.
        """
        if self._depth >= MAX_DEPTH:
            message = f"Pathways call each other more than {MAX_DEPTH} deep."
            raise PathwayError(message, status=500)
        called = self._services.find(pathway) if isinstance(pathway, str) else pathway
        self._model = self._choose_model(self.args)
        given = {name: value for name, value in arguments.items() if value is not None}
        return await PathwayRun(self._services, self._invocation, called, given, self)._result()

    async def _completed_run(self, starter: RunStarter, runs: Runs) -> RunLog:
        """Do this pathway's work as a run of its own, and wait for that."""
        invocation, caller = self._invocation, self._invocation.caller
        log = runs.log_for(caller, None)
        if invocation.run_id:
            await runs.note_child(RunRef(caller.tenant, invocation.run_id), log)
        arguments = as_sent(self.args, invocation.new_context_id)
        self.warnings += await starter.start(caller, arguments, log, None)
        await completed(log)
        self.warnings += log.state.warnings
        invocation.files += [file for file in files_of(log).values() if "task" not in file]
        return log

    async def _files_of(self, step: Prompt, values: Json) -> list[Text | Image]:
        """Those that the operator's own pathway names are the tenant's, whoever calls it."""
        attach, caller = self._services.attach, self._invocation.caller
        author = caller if self.pathway._is_callers else replace(caller, role="service")
        given = validate(HASHES, values.get("fileHashes") or [], ("fileHashes",))
        context = self.args.get("contextId")
        own = await attach(author, [*self.pathway.file_hashes, *step.files], context)
        return own + await attach(caller, given, context)

    async def _result(self, parent: Any = None, info: Any = None) -> Any:
        pathway = self.pathway
        self._check_approval()
        if resolver := pathway.root_resolver or pathway.resolver:
            return await run_code(self, resolver, parent, self.args, self, info)
        if pathway.execute:
            output = await run_code(self, pathway.execute, self)
        else:
            output = await self.prompts(stream=True)
        while pathway.tool_callback:
            calls = [write_call(c) for reply in self._replies for c in reply.message.tool_calls]
            if not calls:
                break
            self._replies = []
            output = await run_code(self, pathway.tool_callback, self, calls)
        return await self._parsed(output) if isinstance(output, str) else output

    def _check_approval(self) -> None:
        """Every pathway passes here, however it was reached."""
        invocation = self._invocation
        # A model chose a tool call, so the caller's own role approves nothing in it.
        cleared, given = invocation.cleared or (None, approval_of_pathway_by(invocation.caller))
        if self.pathway.name != cleared:
            self._services.check_approval(self.pathway, given)

    async def _parsed(self, output: str) -> Any:
        pathway = self.pathway
        if pathway.parser:
            return await run_code(self, pathway.parser, output)
        if not (pathway.is_list or pathway.is_json):
            return output
        # Each chunk's answer has a form of its own, so they are read apart and then merged.
        is_unchanged = output == self._last_output
        answers = [reply.message.text for reply in self._replies] if is_unchanged else [output]
        read = self._items_in if pathway.is_list else self._json_in
        parts = await in_parallel(
            (partial(read, answer) for answer in answers or [output]), pathway.max_parallel_chunks
        )
        if pathway.is_list:
            return [item for items in parts for item in items]
        return parts[0] if len(parts) == 1 else parsing.merged(parts, self.warnings)

    async def _items_in(self, answer: str) -> Any:
        fields = self.pathway.result_fields
        if not fields:
            return await off_loop_if_large(parsing.as_list, answer)
        records = await off_loop_if_large(parsing.as_records, answer, fields)
        if records is None:
            again = await self.call(TO_RECORDS, unparsedAnswer=answer, fields=fields)
            records = parsing.as_records(as_json_text(again) or again, fields)
        if records is None:
            self.errors.append(f"The answer could not be read as a list of {self.pathway.format}.")
        return records or []

    async def _json_in(self, answer: str) -> Any:
        written = answer
        for attempt in range(1, JSON_ATTEMPTS + 1):
            latest = [reply for _, reply in self._invocation.answered[-1:]]
            if any(reply.finish == "length" for reply in (*self._replies, *latest)):
                # Mending would close its brackets, and it would look whole.
                raise ModelError(
                    "The model's JSON was cut short (maxReturnTokens).", code="invalid_json"
                )
            if found := await off_loop_if_large(as_json_text, written):
                return found
            if attempt < JSON_ATTEMPTS:
                complaint = f"This was not JSON: {written[:200]}\n\n" if attempt > 1 else ""
                written = await self.call(TO_JSON, unparsedAnswer=answer, complaint=complaint)
        raise ModelError(
            f"The model gave no JSON in {JSON_ATTEMPTS} attempts.", code="invalid_json"
        )

    def _choose_model(self, arguments: Json) -> str:
        inherited = self._model if self._depth else None
        return as_text(
            arguments.get("modelOverride")
            or self.pathway.model
            or arguments.get("model")
            or inherited
            or self._services.config.default_model
        )


def _hedge_after(pathway: Pathway, usual: float) -> float:
    """Seconds, or 0 for never. A pathway that does not say follows its model."""
    is_hedged = pathway.enable_duplicate_requests
    if is_hedged is False or (is_hedged is None and not usual):
        return 0
    return pathway.duplicate_request_after or usual or DEFAULT_HEDGE_SECONDS


async def run_code(run: PathwayRun, function: Callable[..., Any], *arguments: Any) -> Any:
    """A plain function gets a thread, as it may block. What it raises is for the log alone."""
    try:
        if inspect.iscoroutinefunction(function) or isinstance(function, RunStarter):
            return await function(*arguments)
        result = await custom_code.run(function, *arguments)
        return await result if inspect.isawaitable(result) else result
    except CortexError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ExceptionGroup) and (ours := error.subgroup(CortexError)):
            raise ours.exceptions[0] from None
        pathway = run.pathway
        trace = masked(traceback.format_exc(), run.secrets.values())
        logger.error("The pathway '%s' failed.\n%s", pathway.name, trace.rstrip())
        message = f"The pathway '{pathway.name}' failed ({type(error).__name__})."
        raise CortexError(
            f"{message} The server's log has the cause.", code="pathway_failed"
        ) from None
