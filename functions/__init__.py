"""The ASGI app, the composition root, and the Azure Functions triggers."""
