"""Azurite and cosmosdb-server, installed from npm and started on loopback."""

import json
import subprocess
from base64 import b64encode
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import uuid4

from filelock import FileLock

from tests.support.processes import (
    ROOT,
    Process,
    accepts,
    clean_environment,
    free_port,
    missing,
    program,
)

HOME = ROOT / "tests" / "node"
AZURITE = HOME / "node_modules" / ".bin" / "azurite-blob"
KEY = b64encode(b"only for the emulators").decode()


@dataclass
class Emulators:
    cosmos_port: int
    blob_port: int

    def settings(self):
        """For a database and a container that nothing else uses."""
        name = uuid4().hex
        return {
            "CORTEX_COSMOS_ENDPOINT": f"http://127.0.0.1:{self.cosmos_port}",
            "CORTEX_COSMOS_KEY": KEY,
            "CORTEX_COSMOS_DATABASE": name,
            "CORTEX_BLOB_CONNECTION_STRING": (
                f"DefaultEndpointsProtocol=http;AccountName=cortex;AccountKey={KEY};"
                f"BlobEndpoint=http://127.0.0.1:{self.blob_port}/cortex"
            ),
            "CORTEX_BLOB_CONTAINER": name,
        }


def node_with_packages():
    node, wanted = program("node"), json.loads((HOME / "package.json").read_text())["dependencies"]
    (HOME / "node_modules").mkdir(exist_ok=True)
    with FileLock(HOME / "node_modules" / ".installing"):
        if not all((HOME / "node_modules" / name / "package.json").exists() for name in wanted):
            npm_install(HOME)
    return node


def npm_install(folder, *options):
    flags = ["--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts", *options]
    done = subprocess.run([program("npm"), "install", *flags], cwd=folder, capture_output=True)
    if done.returncode:
        missing(f"packages that npm could not install: {done.stderr[-500:]}")


@contextmanager
def run_emulators(folder):
    node = node_with_packages()
    ports = Emulators(free_port(), free_port())
    azurite = [node, AZURITE, "--blobHost", "127.0.0.1", "--blobPort", ports.blob_port]
    azurite += ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    accounts = clean_environment(AZURITE_ACCOUNTS=f"cortex:{KEY}")
    with (
        Process([node, HOME / "cosmos.js", ports.cosmos_port], folder / "cosmos.log") as cosmos,
        Process(azurite, folder / "azurite.log", cwd=folder, env=accounts) as blobs,
    ):
        cosmos.wait_for("listening")
        blobs.wait_until(lambda: accepts(ports.blob_port))
        yield ports
