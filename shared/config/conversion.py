"""The `conversion` section."""

from pydantic import Field, PositiveInt

from shared.config.section import Section
from shared.config.workspaces import MAX_COMMAND_SECONDS, Size


class ConversionConfig(Section):
    """Reading documents as Markdown, and making PDF and DOCX files. A size may be written as
    `512m`.
    """

    timeout_seconds: float = Field(120, gt=0, le=MAX_COMMAND_SECONDS)
    """Limit: Seconds to read a document, and as many again for LibreOffice. It then fails with
    `conversion_timeout`.
    """
    memory: Size = 2**30
    """Limit: Bytes of memory of one converter's process. The conversion then fails."""
    max_at_once: PositiveInt = 2
    """Limit: Conversions at once on one instance. Others wait."""
    max_unpacked_size: Size = 512 * 2**20
    """Limit: Bytes that a document unpacks to. A larger one is refused before it is unpacked."""
    max_markdown_size: Size = 16 * 2**20
    """Limit: Bytes of a document's Markdown. A larger one is refused."""


VARIABLES: dict[str, tuple[str, ...]] = {
    f"CORTEX_CONVERSION_{key.upper()}": ("conversion", key) for key in ConversionConfig.model_fields
}
