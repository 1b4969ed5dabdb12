"""Work that outlives a request, and the log that is its only truth.

A run is an append-only log in one partition. A writer checks its entry against the earlier ones
(`checks.py`), and creates it at the next number. If it loses that race, it reads the winner and
checks again. Entries that always come together share one document, so all or none are stored.

An orchestration is given only ids, and goes on where the log says. A restart, a stall and a long
history all begin a new one, which is called an epoch. A short history keeps replay cheap, so a late
step costs what an early one does.

Outside input is appended first, and the host's event only wakes the run. After a restart nothing is
brought back for a run that waits. Its answer finds no orchestration, and begins an epoch.
"""
