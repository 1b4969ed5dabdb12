"""Anthropic Messages, in both directions."""
