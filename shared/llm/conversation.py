"""A conversation, apart from any wire protocol. Runs store these, so the names are permanent."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import Discriminator

Json = dict[str, Any]
Role = Literal["system", "user", "assistant", "tool"]
FinishReason = Literal["stop", "length", "tool_calls", "content_filter"]
FRAME = '\n\n<file name="'  # How a file's text begins in a message.
NO_URL = "#source-"  # Begins the address of a cited source that has none of its own.


@dataclass(slots=True)
class Text:
    text: str
    type: Literal["text"] = "text"


@dataclass(slots=True)
class Image:
    url: str  # An address, or the image itself as a data: URL.
    detail: str | None = None
    type: Literal["image"] = "image"


@dataclass(slots=True)
class File:
    url: str
    name: str | None = None
    type: Literal["file"] = "file"


@dataclass(frozen=True, slots=True)
class ReasoningOrigin:
    """The request that a piece of reasoning answered."""

    prompt: str  # A digest of its tools and messages.
    earlier_turns: int  # How many of its messages held reasoning of the same issuer.


@dataclass(slots=True)
class Reasoning:
    """`signature` is opaque, and means something only to its `issuer`."""

    text: str
    issuer: str | None = None
    signature: str | None = None
    origin: ReasoningOrigin | None = None  # Known if Cortex has kept it, and not its caller.
    type: Literal["reasoning"] = "reasoning"


@dataclass(slots=True)
class Refusal:
    text: str
    type: Literal["refusal"] = "refusal"


@dataclass(slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # As the model wrote them, which may not be JSON.
    type: Literal["tool_call"] = "tool_call"


@dataclass(slots=True)
class Opaque:
    """A part that only its own protocol can carry."""

    protocol: str
    data: Json
    type: Literal["opaque"] = "opaque"


@dataclass(slots=True)
class CacheMark:
    """Asks the provider to cache the prompt up to here."""

    long: bool = False  # For an hour, not for minutes.
    type: Literal["cache_mark"] = "cache_mark"


@dataclass(frozen=True, slots=True)
class Source:
    """A passage that a tool returns, and an answer can cite."""

    title: str
    """The title of its document, such as a file's name."""
    text: str
    """The passage itself."""
    url: str | None = None
    """Where a reader can open it."""
    file_id: str | None = None
    """The stored file that it comes from."""
    heading: str | None = None
    """The heading that it stands under."""
    page: int | None = None
    """The number of its page."""
    score: float | None = None
    """How well it matched the search, from 0 to 1."""
    attributes: Json = field(default_factory=dict)
    """The attributes of its file. The model is not shown them."""
    id: str = ""
    """What the model cites it by. The agent loop gives it one."""

    def with_texts(self, change: Callable[[str], str]) -> "Source":
        """A copy with `change` applied to each of its texts, as when secrets are masked."""
        return replace(
            self,
            title=change(self.title),
            text=change(self.text),
            url=self.url and change(self.url),
            heading=self.heading and change(self.heading),
        )


@dataclass(slots=True)
class Citation:
    """`start` and `end` count characters of the answer's whole text."""

    start: int
    end: int
    url: str | None = None
    title: str | None = None
    quote: str | None = None
    document: int | None = None
    source: Source | None = None  # If one of a run's tools found it, and not the provider.
    type: Literal["citation"] = "citation"

    @classmethod
    def of(cls, source: Source, start: int, end: int) -> "Citation":
        return cls(start, end, source.url, source.title, source=source)

    @property
    def cited_text(self) -> str:
        return self.source.text if self.source else self.quote or ""

    @property
    def address(self) -> str:
        """For a protocol in which every citation has a URL."""
        if self.source and not self.url:
            return f"{NO_URL}{self.source.file_id or self.source.id}"
        return self.url or f"#document-{self.document}"


Content = Annotated[Text | Image | File | Opaque, Discriminator("type")]


@dataclass(slots=True)
class ToolResult:
    call_id: str
    content: list[Content]
    is_error: bool = False
    type: Literal["tool_result"] = "tool_result"

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content if isinstance(part, Text))


Part = Annotated[
    Text
    | Image
    | File
    | Reasoning
    | Refusal
    | ToolCall
    | ToolResult
    | Opaque
    | CacheMark
    | Citation,
    Discriminator("type"),
]


@dataclass(slots=True)
class Message:
    role: Role
    parts: list[Part]
    name: str | None = None

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def own_words(self) -> str:
        """Without its files, which may be anyone's writing."""
        texts = (part.text for part in self.parts if isinstance(part, Text))
        return "".join(text for text in texts if not text.startswith(FRAME))

    @property
    def reasoning(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Reasoning))

    def without_reasoning(self) -> "Message":
        parts = [part for part in self.parts if not isinstance(part, Reasoning)]
        return Message(self.role, [*parts], self.name)

    @property
    def refusal(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Refusal))

    @property
    def citations(self) -> list[Citation]:
        return [part for part in self.parts if isinstance(part, Citation)]

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]


def text_message(text: str, role: Role = "user") -> Message:
    return Message(role, [Text(text)])


@dataclass(slots=True)
class ToolSpec:
    name: str
    description: str | None
    parameters: Json
    strict: bool | None = None
    cache: CacheMark | None = None
    hosted: Json | None = None  # As its caller declared it, if Cortex is to run it.


@dataclass(slots=True)
class ToolChoice:
    mode: Literal["auto", "none", "required"]
    name: str | None = None


@dataclass(slots=True)
class JsonOutput:
    schema: Json | None = None  # Without one, any JSON object.
    name: str = "output"
    strict: bool | None = None


# The options that Chat, Completions and Ollama all call by these names.
COMMON_OPTIONS = ("temperature", "top_p", "presence_penalty", "frequency_penalty", "seed")


@dataclass(slots=True)
class Options:
    """How to answer. None leaves the choice to the model."""

    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    seed: int | None = None
    stop: list[str] | None = None
    reasoning_effort: str | None = None
    reasoning_budget: int | None = None  # The exact wish behind the effort, if it was in tokens.
    parallel_tool_calls: bool | None = None
    output: JsonOutput | None = None
    reasoning_summary: str | None = None  # Models on Responses show no reasoning unless asked.


@dataclass(slots=True)
class Wire:
    """A request as its caller wrote it, for a provider that speaks the same protocol."""

    protocol: str
    body: Json
    untranslated: list[str]  # Its fields that the conversation types do not hold.
    essential: list[str] = field(default_factory=list)  # Those that cannot be left out.
    betas: list[str] = field(default_factory=list)
    stored_items: int = 0  # How many of its first input items come from a stored response.


@dataclass(slots=True)
class ModelRequest:
    model: str
    messages: list[Message]
    tools: list[ToolSpec] = field(default_factory=list)
    tool_choice: ToolChoice | None = None
    options: Options = field(default_factory=Options)
    stream: bool = False
    wire: Wire | None = None

    def written_in(self, protocol: str) -> Json | None:
        return self.wire.body if self.wire and self.wire.protocol == protocol else None

    def parts(self) -> Iterator[Part]:
        """Of every message, and of every tool result."""
        for message in self.messages:
            for part in message.parts:
                yield part
                if isinstance(part, ToolResult):
                    yield from part.content


@dataclass(frozen=True, slots=True)
class Usage:
    """Input includes what was cached, and output includes reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
        )


@dataclass(slots=True)
class Reply:
    message: Message
    finish: FinishReason
    usage: Usage

    @property
    def is_whole(self) -> bool:
        """Whether it ended normally, and says something."""
        message = self.message
        has_content = bool(message.text.strip() or message.tool_calls) and not message.refusal
        return has_content and self.finish in ("stop", "tool_calls")
