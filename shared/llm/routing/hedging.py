"""The limit that hedging has in process and in an orchestration, which imports little."""

MAX_COPIES = 3
"""Limit: Copies of one hedged model call, including the first. No more are sent."""
