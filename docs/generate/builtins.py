"""The built-in pathways."""

import json
from collections.abc import Iterator
from tempfile import TemporaryDirectory

from docs.generate.markdown import table
from functions.composition import compose
from shared.config import load_config
from shared.config.media import KINDS
from shared.features.pathways.feature import PathwaysFeature
from shared.features.pathways.parameters import Parameter
from shared.features.pathways.pathway import STANDARD_PARAMETERS, Pathway
from shared.runs.scheduler import NoScheduler

INTRODUCTION = (
    "Call one as `POST /rest/NAME`, or as [a GraphQL field](../connect/graphql.md). Each takes "
    f"{', '.join(f'`{name}`' for name in STANDARD_PARAMETERS)} and the parameters below. To "
    "replace one, write [a pathway](../build/pathways.md) of the same name."
)
OF_MODELS = (
    "A configured model with `emulateOpenAIChatModel` also has the pathway "
    "`sys_rest_streaming_MODEL`, which takes `messages`, `tools` and `tool_choice`. With "
    "`emulateOpenAICompletionModel`, it has `sys_rest_streaming_MODEL_completion`."
)
MEDIA = (
    "A parameter names a file by its id, its link, a URL or a `data:` URL. Those that make media "
    "give JSON, with the links in `output`, and each file's `id`, `name`, `mime_type`, `bytes` "
    "and `url` in `files`. The links need no key, and last until the files are deleted. Without "
    "`public_url`, they are only paths. Set defaults in the config, as in "
    '`pathways: {image: {aspectRatio: "16:9", image_size: 2K}}`.'
)
HEAD = ("Pathway", "What it does", "Parameters")


def page() -> Iterator[str]:
    with TemporaryDirectory() as folder:
        services = compose(load_config({"data_dir": folder}, environ={}), NoScheduler())
    pathways = dict(sorted(services.feature(PathwaysFeature).built_in.items()))
    media = [name for name in pathways if name.startswith((*KINDS, "transcribe"))]
    others = [name for name in pathways if name not in media]
    yield from ("Built-in pathways", INTRODUCTION)
    yield table(HEAD, [_row(name, pathways[name]) for name in others])
    yield from (OF_MODELS, "## Media", MEDIA)
    yield table(HEAD, [_row(name, pathways[name]) for name in media])


def _row(name: str, pathway: Pathway) -> tuple[str, str, str]:
    own = [_parameter(key, pathway.parameters[key]) for key in pathway.input_parameters]
    return f"`{name}`", f"{pathway.description} {_result(pathway)}", ", ".join(own)


def _result(pathway: Pathway) -> str:
    if pathway.result_fields:
        fields = " and ".join(f"`{field}`" for field in pathway.result_fields)
        return f"The result is a list, whose items have {fields}."
    return "The result is a list." if pathway.is_list else ""


def _parameter(name: str, parameter: Parameter) -> str:
    default = parameter.schema.get("default")
    shown = f"`{name}`" if default in (None, "", [], {}) else f"`{name}={json.dumps(default)}`"
    if choices := parameter.schema.get("enum"):
        return f"{shown} (one of {', '.join(f'`{choice}`' for choice in choices)})"
    return f"{shown} (required)" if parameter.is_required else shown
