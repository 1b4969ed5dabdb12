"""Cortex, an open AI backend. Only the names exported here are public."""

from cortex.embed import create_app, serve
from shared.config import Config, load_config
from shared.errors import ConfigError
from shared.pathways.pathway import Pathway, PathwayError
from shared.pathways.prompt import Prompt
from shared.pathways.run import PathwayRun

__all__ = [
    "Config",
    "ConfigError",
    "Pathway",
    "PathwayError",
    "PathwayRun",
    "Prompt",
    "create_app",
    "load_config",
    "serve",
]
