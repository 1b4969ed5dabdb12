"""`cortex doctor`: what is configured, whether it works, and what is missing."""

import asyncio
import logging
from collections.abc import AsyncIterator
from importlib.util import find_spec
from urllib.parse import urlsplit

from cortex.cli.live_checks import try_providers
from cortex.host.host import HAS_KEYS, is_keyless_by_default
from cortex.host.report import (
    OK,
    PROBLEM,
    WARNING,
    Finding,
    local_model_note,
    missing_default,
    pathways_in_words,
    row,
    summary,
)
from functions.composition import compose
from shared.accounts.keys import key_records
from shared.config import Config
from shared.config.endings import ending_soon
from shared.conversion import office, processes
from shared.conversion.worker.reading import EXTRA
from shared.core.errors import CortexError
from shared.features.browser import launcher, places
from shared.features.desktop.desktop import Desktop
from shared.features.media import ffmpeg
from shared.llm.providers.local_process import NOT_INSTALLED, is_installed
from shared.runs.scheduler import NoScheduler
from shared.services import Services
from shared.storage.store import open_store
from shared.tools.tool import ToolFailed

CONNECT_SECONDS = 5


async def examine(config: Config, live: bool = False) -> bool:
    """Print the findings, and return whether Cortex would work. Only `live` calls models."""
    logging.disable(logging.ERROR)  # Whatever fails is a finding.
    print("Configured")
    for label, text in summary(config).items():
        print(row(label, text))
    print("Checks")
    healthy = True
    providers = _live_providers if live else _providers
    checks = (_settings, _store, _programs, _browser, _desktop, _pathways_and_tools, providers)
    for check in checks:
        async for verdict, text in check(config):
            print(row(verdict, text), flush=True)
            healthy &= verdict != PROBLEM
    return healthy


async def _settings(config: Config) -> AsyncIterator[Finding]:
    if step := missing_default(config):
        yield WARNING if is_installed() else PROBLEM, step
    for warning in (*config.warnings, *ending_soon(config)):
        yield WARNING, warning
    for variable in sorted({model.lacks for model in config.served_models.values() if model.lacks}):
        yield PROBLEM, f"llm_access needs the variable {variable}."
    if not step and (note := local_model_note(config)):
        yield PROBLEM if note == NOT_INSTALLED else WARNING, note


async def _store(config: Config) -> AsyncIterator[Finding]:
    try:
        store = open_store(config)
    except CortexError as error:
        yield PROBLEM, error.message
        return
    try:
        troubles = [trouble for trouble in (await store.check()).values() if trouble]
        has_keys = not troubles and not await key_records(store.documents).is_empty()
    finally:
        await store.close()
    for trouble in troubles:
        yield PROBLEM, trouble
    if not troubles:
        yield OK, "The store can be written."
    if has_keys and is_keyless_by_default(config):
        yield PROBLEM, HAS_KEYS
    elif not config.api_keys:
        yield WARNING, "CORTEX_API_KEY is not set. It is needed to serve other machines."


async def _providers(config: Config) -> AsyncIterator[Finding]:
    usable = [model for model in config.served_models.values() if not model.lacks]
    endpoints = [endpoint for model in usable for endpoint in model.all_endpoints()]
    urls = [urlsplit(endpoint.url) for endpoint in endpoints if endpoint.url]
    addresses = {(u.hostname, u.port or (443 if u.scheme == "https" else 80)): None for u in urls}
    for host, port in addresses:
        try:
            _, writer = await asyncio.wait_for(asyncio.open_connection(host, port), CONNECT_SECONDS)
        except OSError as error:
            cause = error.strerror or "timed out"
            yield PROBLEM, f"{host}:{port} cannot be reached directly: {cause}."
        else:
            writer.close()
            yield OK, f"{host}:{port} accepts connections. `--live` tries its key."


async def _live_providers(config: Config) -> AsyncIterator[Finding]:
    try:
        services = compose(config, NoScheduler(), is_local=True)
    except CortexError:
        yield PROBLEM, "No provider is called until the config's mistakes are put right."
        return
    try:
        for finding in await try_providers(config, services.router):
            yield finding
    finally:
        await services.close()


async def _programs(config: Config) -> AsyncIterator[Finding]:
    if find_spec("markitdown"):
        yield OK, "PDF, DOCX, XLSX, PPTX, HTML, CSV and text can be read as Markdown."
    else:
        yield WARNING, f"Reading PDF, DOCX, XLSX, PPTX and HTML {EXTRA}."
    program = office.local_program()
    confinement = await asyncio.to_thread(processes.confinement)
    if program and confinement:
        yield OK, f"PDF and DOCX files are made by {program}, confined by {confinement}."
    elif office.has_image(config):
        yield OK, "PDF and DOCX files are made in a workspace. Its image was not tried for that."
    elif program:
        yield WARNING, f"LibreOffice takes only HTML and text. The rest needs {office.UNCONFINED}."
    else:
        yield WARNING, f"Making PDF and DOCX files needs LibreOffice: {office.INSTALL}."
    if found := ffmpeg.program(config):
        yield OK, f"Audio is split and converted by {found}."
    else:
        yield WARNING, f"Splitting and converting audio needs ffmpeg: {ffmpeg.INSTALL}."


async def _browser(config: Config) -> AsyncIterator[Finding]:
    if config.playwright_mcp.enabled and not config.playwright_mcp.in_workspace:
        settings = places.settings_of(config, in_workspace=False)
        if lack := launcher.lack(settings):
            yield PROBLEM, lack
        elif program := launcher.own_browser(settings):
            yield OK, f"The browser is {program}. It was not started."
        else:
            yield WARNING, f"The browser must be Playwright's own. {places.HOW_TO_INSTALL}"


async def _desktop(config: Config) -> AsyncIterator[Finding]:
    if not config.app_control.enabled:
        return
    desktop = Desktop(config)
    lacks = await desktop.lacks("windows", "screen", "clipboard")
    for lack in lacks:
        yield PROBLEM, f"app_control: {lack}"
    for caution in await desktop.cautions():
        yield WARNING, f"app_control: {caution}"
    if not lacks:
        yield OK, f"app_control can reach this {desktop.system.name} desktop."


async def _pathways_and_tools(config: Config) -> AsyncIterator[Finding]:
    from shared.features.pathways.feature import PathwaysFeature

    try:
        services = compose(config, NoScheduler(), is_local=True)
    except CortexError as error:
        for line in error.message.splitlines():
            yield PROBLEM, line
        return
    try:
        for warning in services.warnings()[len(config.warnings) :]:
            yield WARNING, warning
        yield OK, f"Pathways: {pathways_in_words(services.feature(PathwaysFeature).catalog)}."
        yield await _workspaces(services)
        for source in services.agents.tools.servers:
            try:
                tools = ", ".join(f"{t.spec.name} ({t.effect})" for t in await source.tools())
            except ToolFailed as error:
                yield PROBLEM, str(error)
            else:
                yield OK, f"Tool server '{source.name}' offers {tools or 'no tools'}."
        try:
            await services.agents.tools.checks.check_servers()
        except CortexError as error:
            for line in error.message.splitlines():
                yield PROBLEM, line
        for name in config.entity_config:
            async for finding in _entity(services, name):
                yield finding
    finally:
        await services.close()


async def _entity(services: Services, name: str) -> AsyncIterator[Finding]:
    entity = services.agents.entities.configured[name]
    selection = await services.agents.tools.for_entity(entity)
    is_python = name in services.config.python.entities
    for warning in selection.warnings:
        if is_python or "has no tool" in warning:
            yield PROBLEM, f"Agent '{name}': {warning}"
    if is_python:
        tools = ", ".join(f"{t.spec.name} ({t.effect})" for t in selection.tools.values())
        yield OK, f"Agent '{name}' has {tools or 'no tools'}."


async def _workspaces(services: Services) -> Finding:
    config = services.config
    if not (name := config.workspaces.chosen):
        return OK if config.workspaces.backend else WARNING, config.workspaces.why_none
    try:
        found = await services.workspaces.service.machines.backend(name).check()
    except CortexError as error:
        return PROBLEM if config.workspaces.backend else WARNING, f"Workspaces on {name}: {error}"
    return OK, f"Workspaces run on {name}: {found}."
