"""What a pathway's file defines."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AliasChoices,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    model_validator,
)

from shared.config.models import RestStreaming
from shared.config.section import Mistake, Section
from shared.config.tools import ToolDefinition
from shared.core.errors import CortexError, InvalidRequest
from shared.core.principal import Principal
from shared.features.pathways.parameters import NAME, Parameter, parameter
from shared.features.pathways.prompt import Prompt, Prompts, TemplateText, strings_in
from shared.features.pathways.templates import compiled
from shared.llm.codecs.chat.read_request import read_request
from shared.llm.conversation import Json, ModelRequest
from shared.runs.log import RunLog
from shared.tools.tool import Effect

STANDARD_PARAMETERS = {
    "text": "",
    "async": False,
    "contextId": "",
    "stream": False,
    "modelOverride": None,
}
Hook = Callable[..., Any] | None
Cut = Literal["text", "history", "answer"]


class PathwayError(CortexError):
    """Raise it in a pathway's code to fail with a message that the caller may see."""

    status = 400
    code = "pathway_error"


class RunStarter(ABC):
    """An `execute` whose work is a run of its own, which an async request follows directly."""

    checks_keys = True  # Whether it checks for itself what the caller's key allows.
    buys = False  # Whether its run pays for media.
    reads: tuple[str, ...] = ()  # Keys of its pathway that are no settings.

    @abstractmethod
    async def start(
        self, caller: Principal, arguments: Json, log: RunLog, fingerprint: str | None
    ) -> list[str]:
        """Return any warnings."""


def _also(*names: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*names))


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value] if value else []


def _cuts(value: Any) -> Any:
    return [*get_args(Cut)] if value is True else _listed(value)


class Pathway(Section):
    """A prompt, or some code, behind a name. A YAML file in the pathways folder has the same keys.

    Each key can be written in snake_case or camelCase. Any other key is a variable for templates.
    In a pathway without code, it is a mistake if no template reads it.

    A plain function among its hooks runs on a thread. If a hook raises anything but a
    `PathwayError`, the text goes only to the log.
    """

    name: str = ""
    """The file's name sets this."""
    obj_name: str | None = None
    """The name of its GraphQL type."""
    description: str | None = None
    """Shown in the GraphQL schema and the OpenAPI document."""
    disabled: bool = False
    """Leaves the pathway out."""
    is_mutation: bool = False
    """Puts its GraphQL field under `Mutation`."""
    type_def: str | Hook = None
    """SDL, or a function of the pathway that gives it. It replaces the generated types, and must
    add the field. Fields that the usual type lacks are read from `result_data`.
    """
    root_resolver: Hook = None
    """Like `resolver`, but it returns the field's whole value."""
    resolver: Hook = None
    """Like `execute`, but called with `(parent, args, run, info)`. Outside a plain GraphQL request,
    `parent` and `info` are None.
    """

    prompt: Annotated[Prompts, Field(min_length=1)] = [Prompt(prompt="{{text}}")]
    """One step, or a list that runs in order. A step is a template or a `Prompt`."""
    file_hashes: list[str] = []
    """Stored files that the model is given with every step."""
    system_prompt: TemplateText | None = None
    """A template that is sent first in each step."""
    execute: Hook = _also("execute", "executePathway", "execute_pathway")
    """Also `executePathway`. It is called with a `PathwayRun`, and returns the result. Text then
    goes through `parser`, `list` or `json`.
    """
    effect: Effect | None = None
    """Whether it may be repeated after a crash. Code is a `write` unless you say otherwise, and
    runs once. A `read` or `idempotent` pathway is run again from the top with its recorded answers,
    so the same arguments and answers must lead to the same prompts.
    """
    timeout: PositiveFloat = 120
    """Seconds for a request, 120 by default. In an async one, this is for each model call, and for
    the code between calls.
    """
    request_logging_disabled: bool = False
    """Leaves its requests out of the debug log."""
    default_input_parameters: Json = STANDARD_PARAMETERS
    """Replaces the standard parameters, which are `text`, `async`, `stream`, `contextId` and
    `modelOverride`.
    """
    input_parameters: Json = {}
    """More parameters, each given as its default value or as a JSON Schema, in which `required:
    true` makes it required. `1.0` is an integer, so write `{type: number}`. GraphQL carries an
    object as JSON in a string. `[{role: "", content: []}]` declares a list of messages. Parameters
    named `temperature`, `max_tokens`, `reasoningEffort`, `tokenRatio`, `tools` and `tool_choice`
    take effect on the model call.
    """

    parser: Hook = None
    """Is called with the text, and returns the result. It must have no side effects."""
    is_list: bool = Field(False, validation_alias="list")
    """Written `list`. Reads numbered or bulleted lines, a JSON array, or one line with commas."""
    is_json: bool = Field(False, validation_alias="json")
    """Written `json`. The result is valid JSON in a string, which is mended or asked for again if
    need be. JSON that was cut short is an error. The chunks' lists are joined, and their objects
    merged.
    """
    format: str | None = None
    """With `list`, the words in this are each item's fields. An unclear answer costs a second
    call.
    """

    use_input_chunking: bool = True
    """If false, the text goes in one piece."""
    input_chunk_size: PositiveInt | None = None
    """Tokens in a chunk. By default, a chunk is as large as fits."""
    input_format: Literal["text", "html"] = "text"
    """`text` is cut between paragraphs, or else lines, sentences or words. `html` is cut between
    the outermost elements that allow it.
    """
    use_parallel_chunk_processing: bool = False
    """Gives each chunk its own chain of steps, and its own `previousResult`."""
    max_parallel_chunks: int = Field(16, ge=1, le=64)
    """Model calls in flight, 16 by default and 64 at most."""
    join_chunks_with: str = "\n\n"
    """What joins the chunks' answers, by default a blank line."""
    keep_chunk_spacing: bool = False
    """Joins them with the white space that lay between the chunks."""
    use_input_summarization: bool = False
    """Puts `text` through `summary` first."""
    allow_cuts: Annotated[list[Cut], BeforeValidator(_cuts)] = []
    """What may be cut, with a warning: `text` (and `previousResult`), the oldest turns of
    `history`, or the `answer`. True allows all three. Otherwise long input gets
    `context_length_exceeded`, and a cut answer `answer_cut_short`.
    """
    truncate_from_front: bool = False
    """Allows `text` to be cut, and keeps its start instead of its end."""
    manage_token_length: bool = True
    """Whether Cortex counts what fits. If not, or if the model's window is unknown, the provider
    judges.
    """
    token_ratio: float = Field(1, gt=0, le=1)
    """The share of the window that a prompt may take. Tokens are counted as OpenAI counts them, so
    leave other vendors some room.
    """

    model: str | None = None
    """The argument `modelOverride` wins over this. Without either, the model is an argument
    `model`, a calling pathway's model, or the default.
    """
    temperature: float = Field(0.9, ge=0, le=2)
    """0.9 by default. It is left out for models that take none."""
    max_token_length: PositiveInt | None = None
    """The model's window in tokens, in place of the one that Cortex knows. An unknown window is
    chunked as 4,096.
    """
    max_return_tokens: PositiveInt | None = _also(
        "max_return_tokens", "maxReturnTokens", "max_tokens", "maxTokens"
    )
    """Also `max_tokens`. The most tokens in an answer."""
    response_format: Json | Literal["text", "json_object"] | None = None
    """As in Chat Completions, for the last step."""
    reasoning_effort: str | None = _also(
        "reasoning_effort", "reasoningEffort", "thinking_level", "thinkingLevel"
    )
    """Also `thinkingLevel`. How hard the model should think."""
    include_thoughts: bool = False
    """Puts any reasoning that the model shows in `resultData.thoughts`."""
    tools: list[Json] = []
    """As in Chat Completions, for the last step. Calls come back in `resultData.toolCalls`."""
    tool_callback: Hook = None
    """Is called with `(run, calls)` when the model calls `tools`. It returns the result, or asks
    again.
    """

    enable_cache: bool | None = None
    """Whether the model's answers are cached. By default they are at temperature 0."""
    enable_graphql_cache: bool | None = None
    """As the setting of that name, for this pathway."""
    enable_duplicate_requests: bool | None = None
    """Whether a slow call is hedged with a second. By default, this follows the model."""
    duplicate_request_after: PositiveFloat | None = None
    """Seconds before that second call."""

    tool_definition: Annotated[list[ToolDefinition], BeforeValidator(_listed)] = []
    """One or more of OpenAI's function definitions, which agents can name in their `tools`. The
    model can set only the parameters that a definition describes. If the tool needs approval, only
    an operator can call the pathway directly.
    """
    chat_model_name: str | None = _also("emulateOpenAIChatModel", "emulate_openai_chat_model")
    """Written `emulateOpenAIChatModel`. The pathway answers to this name on the model routes, and
    has no REST route. `*` catches every unknown name. It gets the conversation as `messages` and
    `chatHistory`, and the last user message as `text`.
    """
    completion_model_name: str | None = _also(
        "emulateOpenAICompletionModel", "emulate_openai_completion_model"
    )
    """Written `emulateOpenAICompletionModel`. The same, for text completions."""

    _is_callers: bool = PrivateAttr(False)  # Stored through the API, so not the operator's.
    _version: str = PrivateAttr("")  # Changes with its file, and so ends its cached results.

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """All of its parameters, by name."""
        declared = self.default_input_parameters | self.input_parameters
        return {name: parameter(value) for name, value in declared.items()}

    @cached_property
    def type_name(self) -> str:
        """The name of its GraphQL type."""
        return self.obj_name or self.name[:1].upper() + self.name[1:]

    @cached_property
    def result_fields(self) -> list[str]:
        """The fields that `format` names."""
        return list(dict.fromkeys(re.findall(r"\w+", self.format or "")))

    @cached_property
    def constants(self) -> Json:
        """Its own values, which templates can read."""
        fields = {
            spelling: getattr(self, name)
            for name, field in type(self).model_fields.items()
            if isinstance(getattr(self, name), str | int | float)
            for spelling in getattr(field.validation_alias, "choices", [field.validation_alias])
        }
        return fields | (self.model_extra or {})

    @cached_property
    def authored(self) -> frozenset[str]:
        """The strings that its author wrote, as opposed to a caller."""
        return frozenset(strings_in([self.constants, self.input_parameters]))

    @cached_property
    def request_shape(self) -> ModelRequest:
        """Its tools and options, which it gives in Chat's words."""
        answer = self.response_format
        body = {
            "messages": [{"role": "user", "content": ""}],
            "tools": self.tools,
            "response_format": {"type": answer} if isinstance(answer, str) else answer,
        }
        return read_request(body)

    @property
    def is_emulation(self) -> bool:
        """Whether it answers as a model."""
        return bool(self.chat_model_name or self.completion_model_name)

    @property
    def has_code(self) -> bool:
        """Whether it has a hook that could have side effects."""
        return bool(self.execute or self.resolver or self.root_resolver or self.tool_callback)

    def may_cut(self, what: Cut) -> bool:
        """To say which end of the text to keep is to allow its cut."""
        return what in self.allow_cuts or (what == "text" and self.truncate_from_front)

    def variables_in(self, prompt: Prompt) -> set[str]:
        """The names that a step's templates read."""
        found: set[str] = set()
        sources = [*prompt.templates(), self.system_prompt or ""]
        for source in sources:  # Grows with the templates that these render in turn.
            named = compiled(source).variables - found
            found |= named
            if "renderTemplate" in source:
                sources += strings_in([self.constants.get(name) for name in named])
        return found

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        for section in ("default_input_parameters", "input_parameters"):
            for name, declared in getattr(self, section).items():
                try:
                    parameter(declared)
                except ValueError as error:
                    raise Mistake((section, name), str(error)) from None
                check_name((section, name), name)
        for name in self.result_fields:
            check_name(("format",), name)
        if self.obj_name:
            check_name(("obj_name",), self.obj_name)
        if self.format and not self.is_list:
            raise Mistake(("format",), "names the fields of a list's items, so needs `list: true`")
        if self.execute and self.resolver:
            raise Mistake(("resolver",), "and `execute` cannot both be the pathway's code")
        try:
            _ = self.request_shape
        except InvalidRequest as error:
            raise Mistake((), error.message) from None
        return self


def check_name(at: tuple[str, ...], name: str) -> None:
    if not NAME.fullmatch(name):
        fix = re.sub(r"\W", "_", name, flags=re.ASCII).lstrip("_0123456789") or "name"
        raise Mistake(at, f"'{name}' cannot be a name in GraphQL. Use letters, digits and _: {fix}")


def for_rest_streaming(model: str, settings: RestStreaming, completion: bool) -> Pathway:
    """The pathway that a model with a public name has in GraphQL."""
    chat = {"messages": [{"role": "", "content": []}], "tools": "", "tool_choice": "auto"}
    return Pathway.model_validate(
        {
            "description": f"The model {model}, with no prompt of its own.",
            "model": model,
            "prompt": "{{text}}" if completion else {"messages": ["{{messages}}"]},
            "input_parameters": ({} if completion else chat) | settings.input_parameters,
            "use_input_chunking": False,
            "timeout": settings.timeout,
        }
    )
