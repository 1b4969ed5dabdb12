"""What forked processes would each import or compute. See `READ_AT_IMPORT` in `forked.py`.

If a feature loads something slow at first use, add it here.
"""

import gc
import os
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.disk import skip_waiting_for_the_disk
from tests.support.trust import load_certificates_once

ROOT = Path(__file__).parents[2]
PACKAGES = ("cortex", "functions/api", "orchestrators", "shared")
PROGRAMS = {"__main__", "helper", "worker"}  # These run as processes of their own.
LIBRARIES = """
genai_prices.data httpcore httpcore2 httpx_aiohttp jsonschema mcp.server.mcpserver numpy pytest
ruamel.yaml typer.rich_utils uvicorn.lifespan.off uvicorn.loops.uvloop uvicorn.protocols.http.auto
uvicorn.protocols.websockets.websockets_sansio_impl tests.support.forked
tests.support.functions_host azure.durable_functions azurefunctions.extensions.http.fastapi
cryptography.hazmat.primitives.ciphers.aead anyio._backends._asyncio graphql regex
semantic_text_splitter onnxruntime tokenizers huggingface_hub.file_download numpy.linalg
websockets.asyncio.client lxml.html json_repair ruamel.yaml.mergevalue
"""


def _own_modules():
    for package in PACKAGES:
        for path in sorted((ROOT / package).rglob("*.py")):
            parts = path.relative_to(ROOT).with_suffix("").parts
            if PROGRAMS.isdisjoint(parts):
                yield ".".join(parts).removesuffix(".__init__")


def _fill_caches():
    import httpx
    from typer.main import get_command

    from cortex.cli.main import app
    from functions.composition import compose
    from shared.config import load_config
    from shared.config.profiles import known_profiles
    from shared.llm import tokens
    from shared.runs.scheduler import NoScheduler

    with TemporaryDirectory() as folder:
        services = compose(load_config({"data_dir": folder}, environ={}), NoScheduler())
    for kind in services.runs.kinds.values():
        kind._adapter()
    tokens.count("The vocabulary loads at first use.")
    httpx.create_ssl_context()
    known_profiles()
    get_command(app)


gc.disable()
load_certificates_once()
skip_waiting_for_the_disk()
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OTEL_INSTRUMENTATION_A2A_SDK_ENABLED"] = "false"
for name in (*_own_modules(), *LIBRARIES.split()):
    with suppress(ModuleNotFoundError):  # The Functions worker needs Python 3.13.
        import_module(name)
_fill_caches()
gc.freeze()  # Or each child's collector would copy every page.
gc.set_threshold(20_000)
gc.enable()
