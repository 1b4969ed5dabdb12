"""All state: `Documents` for records, `Blobs` for large values."""
