"""Where traces, metrics and logs go, and what is kept of the gateway's calls."""

from typing import Literal

from pydantic import Field, PositiveFloat

from shared.config.section import HttpUrl, Section


class TelemetryConfig(Section):
    """Where [traces and metrics](../operate/monitoring.md) go. Nothing is sent until a collector or
    Azure Monitor is named.
    """

    otlp_endpoint: HttpUrl | None = None
    """An OpenTelemetry collector, for traces, metrics and the Function app's log."""
    otlp_traces_endpoint: HttpUrl | None = None
    """The whole URL of a collector, for traces alone."""
    otlp_headers: str | None = None
    """Headers for the collector, as `name=value`, with commas."""
    otlp_protocol: Literal["http/protobuf", "grpc"] = "http/protobuf"
    """How the collector is spoken to. `grpc` needs the `grpc` extra."""
    azure_monitor: str | None = None
    """The connection string of Application Insights. It needs the `azure` extra."""
    prometheus: bool = False
    """Measures from the start, and not only from the first scrape of `/metrics`."""
    service_name: str = "cortex"
    """The name under which the server appears in traces and metrics."""
    sample_ratio: float = Field(1, ge=0, le=1)
    """The share of traces that is sent. The trace's id decides, whatever the caller's flag says."""
    capture_content: bool = False
    """Adds prompts, answers, and tools' arguments and results to spans."""
    disabled: bool = False
    """Sends nothing, and switches `/metrics` off."""

    @property
    def sends_traces(self) -> bool:
        return any((self.otlp_endpoint, self.otlp_traces_endpoint, self.azure_monitor))

    @property
    def is_on(self) -> bool:
        return (self.sends_traces or self.prometheus) and not self.disabled


class RequestLogConfig(Section):
    """The [log of model calls](../operate/monitoring.md). No call waits for it. Each instance
    stores its rows once a second, so a kill loses that second's rows.
    """

    enabled: bool = True
    """Whether rows are kept."""
    retention_days: PositiveFloat = 30
    """Limit: Days that a row of the request log is kept."""
    bodies: bool = False
    """Adds the messages that went to the model, and the text and tool calls that went to the
    caller, as guardrails left them. Neither is kept for media, or for a request with `privateData:
    true`.
    """
