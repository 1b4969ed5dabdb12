"""The `files` section."""

from pydantic import PositiveFloat

from shared.config.section import Section
from shared.config.workspaces import Size


class FilesConfig(Section):
    """Stored files."""

    max_size: Size = 200 * 2**20
    """Limit: Bytes of a file that is uploaded, fetched, made or published. A larger one is refused.
    It may be written as `200m`.
    """
    temporary_days: PositiveFloat = 30
    """How long to keep what the file handler stores, a planned agent's attachments and a batch's
    results. Other files are kept until they are deleted.
    """
