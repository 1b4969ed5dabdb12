"""The domain. It knows no host: no Functions, Durable or FastAPI."""
