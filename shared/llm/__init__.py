"""Talking to models: conversation types, codecs, providers and the router."""
