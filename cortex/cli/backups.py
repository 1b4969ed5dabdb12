"""`cortex backup` and `cortex restore`. They open the data folder itself."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cortex.cli.options import ConfigFile
from shared.config import load_config
from shared.storage import backup as store_backup


def backup(
    file: Annotated[Path, Argument(help="The zip file to write.", dir_okay=False)],
    config: ConfigFile = None,
) -> None:
    """Write the whole store to a file, as it is at one moment. The server may be running."""
    settings = load_config(config)
    blobs = store_backup.back_up(settings, file)
    print(f"{file} holds the database and {blobs:,} blobs, of all tenants.")
    if settings.encryption_keys:
        print("To restore it you also need CORTEX_ENCRYPTION_KEY, which is not in it.")
    else:
        print("It also holds the key to the stored secrets. Keep it as safe as they must be.")


def restore(
    file: Annotated[Path, Argument(help="What `cortex backup` wrote.")],
    replace: Annotated[
        bool, Option("--replace", help="Delete the store that is there, with all its tenants.")
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Put a backup into the data folder. The server must be stopped.

    The whole file is checked before anything is changed. If it is interrupted, run it again.
    """
    created_at = store_backup.restore(load_config(config), file, replace)
    print(f"The store is as it was at {datetime.fromtimestamp(created_at, UTC):%F %T} UTC.")
