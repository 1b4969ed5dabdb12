"""Cortex, an open AI backend. Only the names exported here are public."""

from cortex.embed import create_app, serve
from shared.config import Config, load_config
from shared.errors import ConfigError

__all__ = ["Config", "ConfigError", "create_app", "load_config", "serve"]
