"""The log, as text for people or as JSON lines for programs.

A provider's outage or limit is logged in its own words. Its refusal of a request is not, as that
may quote the request. On Azure the Functions host gets only warnings and errors, since Cortex sends
every line to Azure Monitor itself. Application Insights therefore has those twice.
"""

import json
import logging
import sys
from datetime import UTC, datetime

from shared.core.telemetry.context import current_work
from shared.core.telemetry.spans import is_recording, position, send_line

TEXT = "%(levelname)s: %(message)s"
# Below warnings these log URLs, which may hold credentials. The Functions worker lets them.
QUIET = ("azure.core", "azure.cosmos", "azure.identity", "httpx", "httpx2", "uvicorn.access")
# The Functions worker's own lines, and those of exporting, which would feed on themselves.
NOT_EXPORTED = ("azure", "proxy_worker", "opentelemetry", "urllib3", "msal", "grpc")


class JsonLines(logging.Formatter):
    """A record's `fields` are added to its line."""

    def format(self, record: logging.LogRecord) -> str:
        work = current_work()
        at = position()
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "request_id": work.request_id,
            "run_id": work.run_id,
            "tenant": work.tenant,
            "trace_id": at and at.trace,
            "span_id": at and at.span,
            "exception": self.formatException(record.exc_info) if record.exc_info else None,
            **getattr(record, "fields", {}),
        }
        return json.dumps({name: value for name, value in line.items() if value is not None})


def set_up_logging(level: str, log_format: str | None) -> None:
    """The Functions worker has a handler of its own by now, which is kept."""
    had_handlers = logging.getLogger().hasHandlers()
    logging.basicConfig(stream=sys.stderr)
    logging.getLogger("cortex").setLevel(level.upper())
    for library in QUIET:
        logging.getLogger(library).setLevel(logging.WARNING)
    # Cortex reports these in one line.
    logging.getLogger("mcp").setLevel(logging.NOTSET if level == "debug" else logging.CRITICAL)
    for handler in logging.getLogger().handlers:
        if log_format == "json" or not had_handlers or isinstance(handler.formatter, JsonLines):
            handler.setFormatter(JsonLines() if log_format == "json" else logging.Formatter(TEXT))


class _Exporting(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        work = current_work()
        about = {"request_id": work.request_id, "run_id": work.run_id, "tenant": work.tenant}
        try:
            send_line(record, about | getattr(record, "fields", {}))
        except Exception:
            self.handleError(record)


def export_log(host_exports_too: bool) -> None:
    """Send the log where traces go: the Functions host drops lines written between invocations.

    A host that exports to the same place gets only warnings and errors, so that few lines are
    paid for twice, and those that matter arrive even if the exporter fails.
    """
    root = logging.getLogger()
    if not is_recording() or any(isinstance(handler, _Exporting) for handler in root.handlers):
        return
    if host_exports_too:
        for handler in root.handlers:
            handler.addFilter(_is_for_the_host)
    exporting = _Exporting()
    exporting.addFilter(_is_exported)
    root.addHandler(exporting)


def _is_exported(record: logging.LogRecord) -> bool:
    return not record.name.startswith(NOT_EXPORTED)


def _is_for_the_host(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING or not _is_exported(record)
