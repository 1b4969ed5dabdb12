"""Work that outlives a request, and the log that is its only truth."""
