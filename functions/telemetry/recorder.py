"""Spans, measurements and log lines in OpenTelemetry's SDK.

The providers are Cortex's own, not the global ones, on which libraries would record prompts.

Attributes follow the GenAI conventions, with `cortex.tenant`, `cortex.request_id` and
`cortex.run_id`. A span names its user in `user.id`, and its thread in `gen_ai.conversation.id` and
`session.id`. A failure has its code in `error.type`, and never its message.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from secrets import randbits

from opentelemetry import trace
from opentelemetry._logs import SeverityNumber
from opentelemetry.context import Context
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.metrics import Histogram
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from functions.telemetry.exporters import exporters
from shared.config.telemetry import TelemetryConfig
from shared.core.principal import user_of
from shared.core.telemetry.context import Work, current_work
from shared.core.telemetry.spans import Attributes, Position, Span

SECONDS = [0.01 * 2**n for n in range(18)]
TOKENS = [float(4**n) for n in range(14)]
SEVERITIES = {
    logging.DEBUG: SeverityNumber.DEBUG,
    logging.WARNING: SeverityNumber.WARN,
    logging.ERROR: SeverityNumber.ERROR,
    logging.CRITICAL: SeverityNumber.FATAL,
}


class _Ids(IdGenerator):
    """Random, unless the span being started was given its own."""

    chosen: tuple[str | None, str | None] = None, None

    def generate_trace_id(self) -> int:
        return int(self.chosen[0], 16) if self.chosen[0] else randbits(128) | 1

    def generate_span_id(self) -> int:
        return int(self.chosen[1], 16) if self.chosen[1] else randbits(64) | 1


class OpenTelemetryRecorder:
    def __init__(self, config: TelemetryConfig) -> None:
        self.captures_content = config.capture_content
        self._ids = _Ids()
        instance = {"service.name": config.service_name, "service.instance.id": f"{randbits(64):x}"}
        resource = Resource.create(instance)
        # By the trace's id alone, so that all instances agree, and no caller can switch it off.
        sampler = TraceIdRatioBased(config.sample_ratio if config.sends_traces else 0)
        traces = TracerProvider(sampler, resource, id_generator=self._ids)
        found = exporters(config, traces)
        for exporter in found.spans:
            traces.add_span_processor(BatchSpanProcessor(exporter))
        readers = [PeriodicExportingMetricReader(exporter) for exporter in found.metrics]
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        scraped = PrometheusMetricReader(scope_info_enabled=False, registry=self._registry)
        self._logs = LoggerProvider(resource)
        for log_exporter in found.logs:
            self._logs.add_log_record_processor(BatchLogRecordProcessor(log_exporter))
        self._tracer = traces.get_tracer("cortex")
        self._meter = MeterProvider([*readers, scraped], resource).get_meter("cortex")
        self._histograms: dict[str, Histogram] = {}

    def prometheus_text(self) -> bytes:
        return generate_latest(self._registry)

    def position(self) -> Position | None:
        at = trace.get_current_span().get_span_context()
        return Position(f"{at.trace_id:032x}", f"{at.span_id:016x}") if at.is_valid else None

    def measure(self, metric: str, amount: float, labels: Attributes) -> None:
        if metric not in self._histograms:
            unit, bounds = ("{token}", TOKENS) if ".token." in metric else ("s", SECONDS)
            self._histograms[metric] = self._meter.create_histogram(
                metric, unit, explicit_bucket_boundaries_advisory=bounds
            )
        self._histograms[metric].record(amount, _given(labels))

    def log(self, record: logging.LogRecord, attributes: Attributes) -> None:
        self._logs.get_logger(record.name).emit(
            timestamp=int(record.created * 1e9),
            severity_number=SEVERITIES.get(record.levelno, SeverityNumber.INFO),
            severity_text=record.levelname,
            body=record.getMessage(),
            attributes=_given(attributes),
            exception=record.exc_info[1] if record.exc_info else None,
        )

    @contextmanager
    def recording(self, span: Span, is_parent: bool) -> Iterator[None]:
        work = current_work()
        parent = span.parent
        self._ids.chosen = parent.trace if parent else None, span.id
        recorded = self._tracer.start_span(
            span.name,
            _context(parent) if parent else None,
            trace.SpanKind[span.kind],
            start_time=int(span.started * 1e9),
        )
        try:
            with trace.use_span(recorded, False, False, False) if is_parent else nullcontext():
                yield
        finally:
            recorded.update_name(span.name)
            recorded.set_attributes(_given(_about(work) | span.labels | span.details))
            if "error.type" in span.labels:
                recorded.set_status(trace.StatusCode.ERROR)
            recorded.end()
            self.measure(span.metric, max(0, time.time() - span.started), span.labels)


def _about(work: Work) -> Attributes:
    """Never on a metric, as there is no end to their values."""
    users = [user for user in work.users if user_of(user)]
    return {
        "cortex.tenant": work.tenant,
        "cortex.request_id": work.request_id,
        "cortex.run_id": work.run_id,
        "user.id": users[0] if len(users) == 1 else None,
        "gen_ai.conversation.id": work.thread,
        "session.id": work.thread,  # The name by which most trace viewers group a conversation.
    }


def _context(parent: Position) -> Context:
    if not parent.span:
        return Context()
    sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    remote = trace.SpanContext(int(parent.trace, 16), int(parent.span, 16), True, sampled)
    return trace.set_span_in_context(trace.NonRecordingSpan(remote), Context())


def _given(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}
