"""Every test in this folder runs on each host. The Function app gets every activity twice.

If TEST_PACKAGE names what `cortex deploy package` built, `functions-twice` runs that.
"""

import os
from contextlib import ExitStack, contextmanager
from functools import cache

import pytest

from tests.support.cortex import KEY, PARTS, function_app, model, serve, stdio_server
from tests.support.processes import ROOT, free_port

FUNCTIONS_TWICE = pytest.param("functions-twice", marks=pytest.mark.slow)


@pytest.fixture(scope="session")
def hosts(tmp_path_factory, provider, shop, emulators):
    """Each is started once. As a fixture with parameters, it would be for each file."""
    with ExitStack() as stack:
        about = tmp_path_factory, provider, shop, emulators
        yield cache(lambda name: stack.enter_context(running(name, *about)))


@pytest.fixture(scope="session", params=["serve", FUNCTIONS_TWICE])
def cortex(request, hosts):
    return hosts(request.param)


@contextmanager
def running(name, tmp_path_factory, provider, shop, emulators):
    folder = tmp_path_factory.mktemp(name)
    nowhere = f"http://127.0.0.1:{free_port()}"
    config = {
        "max_body_bytes": 2_000_000,
        "max_retry_wait_seconds": 0,
        "private_hosts": ["localhost"],
        "client_heartbeat_seconds": 1,
        "memory": {"model": "m"},
        "cors_origins": ["https://app.example"],
        "modelGroups": {"group": {"members": ["down", "m"]}},
        "prices": {"m": {"input": 100_000, "output": 0}},  # A dollar a call.
        "models": {
            "m": model(provider, emulateOpenAIChatModel="public-m", maxTokenLength=9000),
            "reasoner": model(
                provider,
                type="OPENAI-REASONING",
                params={"model": "gpt-5", "seed": 7},
                maxReturnTokens=100,
            ),
            "cached": model(provider, enableCache=True),
            "no-streams": model(provider, supportsStreaming=False),
            "impatient": model(provider, timeout_seconds=0.3),
            "wrong-key": model(provider, headers={"Authorization": "Bearer sk-wrong-0123456789"}),
            "down": model(provider, url=f"{nowhere}/chat?key=secret-in-the-query"),
        },
        "tool_servers": {
            "shop": shop.http,
            "sse": shop.sse,
            "stdio": stdio_server(shop.ledger, env={"GREETING": "hello"}),
            "hasty": shop.http | {"connection": {"read_timeout_seconds": 1}},
            "gone": {"transport": "streamable_http", "url": f"{nowhere}/mcp?token=secret-token-1"},
        },
        "pathwaysPath": str(ROOT / "examples" / "pathways"),
        "modelRedirects": {"oai-gpt54-mini": "m", "gpt-5.4-mini": "m"},
        "pathways": {
            "parts": PARTS,
            "hedged": PARTS | {"enableDuplicateRequests": True, "duplicateRequestAfter": 0.3},
            "remember": {"prompt": {"prompt": "{{note}}|{{text}}", "saveResultTo": "note"}},
        },
        "entityConfig": {
            "careful": {
                "tools": ["shop"],
                "approval": {"shop__charge": "always", "shop__label": "operator"},
                "timeoutSeconds": 3,
            },
            "writer": {"tools": ["rewritetext"]},
            "clerk": {"isDefault": True, "instructions": "Be brief.", "tools": ["shop"]},
            "all": {
                "lazyToolSearch": False,
                "tools": ["shop", "SSE", "stdio__*", "hasty__charge", "hasty__lookup"],
            },
            "reader": {"tools": ["Shop__Lookup"], "model": "reasoner", "reasoningEffort": "low"},
            "unlucky": {"tools": ["gone", "shop__lookup"]},
            "brief": {"tools": ["shop"], "maxRounds": 2},
            "rushed": {"tools": ["shop"], "timeoutSeconds": 0.2},
        },
    }
    keys = {"CORTEX_API_KEY": f"{KEY}, second-key", "CORTEX_ENCRYPTION_KEY": "k" * 32}
    if name == "serve":
        host = serve(folder, config, **keys)
    else:
        flags = ["--deliveries", 2] if name == "functions-twice" else []
        stores = emulators.settings()
        package = os.environ.get("TEST_PACKAGE") if name == "functions-twice" else None
        host = function_app(folder, config, flags=flags, package=package, **stores, **keys)
    with host as cortex:
        yield cortex
        assert "Traceback" not in cortex.process.output, cortex.process.output
        assert "secret-" not in cortex.process.output
