"""The `memory` section, and the files of cortex-engine that stand in for it."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from shared.config.document import ConfigDocument, read_document
from shared.config.models import BUILT_IN_EMBEDDER
from shared.config.section import CommaList, Section
from shared.core.errors import ConfigError

Signal = Literal[
    "dense",
    "lexical",
    "dates",
    "spreading",
    "episode",
    "substance",
    "salience",
    "voting",
    "aggregation",
    "updates",
    "dialogue",
]
NAME_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}"
Name = Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")]
OFF_BY_DEFAULT = ("voting",)  # It lowers recall in the benchmark.

ENGINE_FILES = (".fozikio/agent.yaml", ".fozikio/config.yaml", "cortex.config.yaml", "config.yaml")
ENGINE_DATABASE = ".fozikio/cortex.db"
ENGINE_KEYS = {"store", "embed", "llm", "namespaces"}
USUAL_EMBEDDERS = {
    "ollama": "nomic-embed-text",
    "openai": "text-embedding-3-small",
    "vertex": "gemini-embedding-2",
}
FORMER_EMBEDDERS = {"vertex": "text-embedding-005"}
NOT_BUILT = {
    **dict.fromkeys(("bridges", "model_provenance", "plugins", "federation"), "Cortex has none"),
    "nli": "contradictions are judged by their words, or by `memory.model`",
    "store_options": "memories are kept in Cortex's own store, and this one is not read",
}


class NamespaceConfig(Section):
    default: bool = False
    """Whether requests that name no namespace use this one."""
    description: str | None = None
    """A note on what it holds, for whoever reads the config."""
    cognitive_tools: CommaList | None = None
    """The only optional tools that it offers. By default it offers all."""


class MemoryConfig(Section):
    """Long-term memory. Knowledge bases use its embedder too.

    With no such section, Cortex reads cortex-engine's `.fozikio/agent.yaml`,
    `.fozikio/config.yaml`, `cortex.config.yaml` or `config.yaml`, but not that engine's database.
    """

    embedder: str = BUILT_IN_EMBEDDER
    """Any embedding model. There is no fallback. The built-in one, under the Apache 2.0 licence,
    was trained for search in twelve languages and is weaker in others. The English all-MiniLM-L6-v2
    is built in too.
    """
    former_embedder: str | None = None
    """After a change of `embedder`, the namespaces that this one embedded go on using it until
    `cortex memory reindex`.
    """
    embedder_folder: str | None = None
    """A folder with the built-in embedders' files, for a machine with no network. It needs
    `model.safetensors` and `sentencepiece.bpe.model` of
    ibm-granite/granite-embedding-107m-multilingual, or `tokenizer.json` and
    `onnx/model_quantized.onnx` of Xenova/all-MiniLM-L6-v2.
    """
    model: str | None = None
    """The language model of dreams, changed facts, conflict checks, `predict` and `digest`. Without
    it they call none, and only `reflect`, `abstract` and `hyde` use the default model, unless that
    is the local one. `none` stops those too.
    """
    signals: list[Signal] = [signal for signal in get_args(Signal) if signal not in OFF_BY_DEFAULT]
    """What ranks a search: meaning (`dense`), shared words (`lexical`), a named date (`dates`),
    replacing a good match (`updates`), links to one (`spreading`), the same sitting as one
    (`episode`), likeness to several (`voting`), matching neighbours (`aggregation`), a transcript's
    speakers and times (`dialogue`), length (`substance`) and importance (`salience`). The tool
    `query_explain` shows each one's share.
    """
    hyde: bool = False
    """Whether to search with the model's guess at the answer too. A query's own `hyde` wins."""
    dream_after: NonNegativeInt = 200
    """How many new observations start a dream. 0 is never."""
    dream_when_quiet_seconds: NonNegativeFloat = 3600
    """How long after its last write a namespace with new material dreams. 0 is never."""
    namespaces: dict[Name, NamespaceConfig] = {}
    """Settings of namespaces, by name. A namespace needs none, and exists from its first write."""
    agents: dict[str, Name] = {}
    """Names for the option `--agent`, each with its namespace."""

    @property
    def default_namespace(self) -> str:
        return next((name for name, space in self.namespaces.items() if space.default), "default")


def add_engine_file(document: ConfigDocument, folder: Path) -> None:
    """Read the first of cortex-engine's files as the `memory` section, if there is none."""
    if (database := folder / ENGINE_DATABASE).is_file():
        document.warnings.append(
            f"{database}: is not read. Give its memories to `observe`, and then move it away."
        )
    if "memory" in document.data:
        return
    for name in ENGINE_FILES:
        path = folder / name
        is_ambiguous = path.name == "config.yaml" and path.parent == folder  # It may be anyone's.
        try:
            engine = read_document(path) if path.is_file() else None
        except ConfigError:
            if is_ambiguous:
                continue
            raise
        if engine and (not is_ambiguous or "embed" in _settings_in(engine.data)):
            try:
                document.data["memory"] = _translated(engine, document)
            except (AttributeError, TypeError):
                raise ConfigError(
                    f"{path}:1: a section that should hold `key: value` lines does not."
                ) from None
            document.mark(("memory",), f"{path}:1")
            return


def _settings_in(data: dict[str, Any]) -> dict[str, Any]:
    """At the top, under `cortex`, or under a name beneath that."""
    inner = data.get("cortex")
    if not isinstance(inner, dict):
        return data
    named = [
        entry for entry in inner.values() if isinstance(entry, dict) and ENGINE_KEYS & entry.keys()
    ]
    if ENGINE_KEYS & inner.keys() or not named:
        return data | inner
    return data | next((entry for entry in named if entry.get("primary")), named[0])


def _translated(engine: ConfigDocument, document: ConfigDocument) -> dict[str, Any]:
    given = _settings_in(engine.data)
    reasons = {key: why for key, why in NOT_BUILT.items() if given.get(key)}
    if given.get("store") == "firestore":
        reasons["store"] = "Cosmos DB (`cosmos`) takes Firestore's place"
    for key, why in reasons.items():
        place = engine.place((key,) if key in engine.data else ("cortex", key))
        document.warnings.append(f"{place}: {key}: has no effect: {why}.")
    agents = {
        name: entry["namespace"]
        for name, entry in (given.get("agents") or {}).items()
        if entry and entry.get("namespace")
    }
    memory = {"namespaces": given.get("namespaces"), "agents": agents}
    for key, field in (("embed", "embedder"), ("llm", "model")):
        if (vendor := given.get(key)) in (None, "built-in"):
            continue
        options = given.get(f"{key}_options") or {}
        usual = USUAL_EMBEDDERS.get(vendor) if key == "embed" else None
        if name := options.get(f"{vendor}_model") or usual:
            memory[field] = f"{vendor}/{name}"
            if key == "embed" and vendor in FORMER_EMBEDDERS:
                memory["former_embedder"] = f"{vendor}/{FORMER_EMBEDDERS[vendor]}"
        else:
            document.warnings.append(
                f"{engine.name}: {key}: has no effect without `{key}_options.{vendor}_model`."
            )
        url = (
            options.get("ollama_url", "http://localhost:11434")
            if vendor == "ollama"
            else options.get(f"{vendor}_base_url")
        )
        if url:
            providers = document.data["providers"] = document.data.get("providers") or {}
            providers.setdefault(vendor, {"base_url": url})
    return memory
