"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Option

ConfigFile = Annotated[
    Path | None,
    Option("--config", help="Default: CORTEX_CONFIG_FILE, CORTEX_CONFIG or ./cortex.yaml."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
