"""The ASGI app: one thin router per wire contract."""
