"""All state: `Documents` for records, `Blobs` for large values.

Features use three parts on top of `Documents`. A `Collection` is one partition's records of one
type, a `SortedIndex` keeps lists by time, and a `DueQueue` holds what a sweep must look at. A row
or a due entry is added before its record, so that a crash leaves too much and never too little.

A partition's name begins with its tenant, as in `acme/runs/RUN`. What spans tenants, such as keys
and the indexes that sweeps read, is under `_system`.
"""
