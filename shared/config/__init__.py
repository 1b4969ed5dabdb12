"""One validated model of every setting, built once at start and passed in."""

from shared.config.load import ConfigSource, load_config
from shared.config.schema import Config

__all__ = ["Config", "ConfigSource", "load_config"]
