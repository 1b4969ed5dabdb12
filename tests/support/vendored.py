"""Refreshes the console's libraries from npm: `uv run python -m tests.support.vendored`."""

import json
import shutil
import tempfile
from hashlib import sha256
from pathlib import Path

from tests.support.emulators import npm_install
from tests.support.processes import ROOT

VENDOR = ROOT / "functions" / "console" / "vendor"
MANIFEST = VENDOR / "package.json"
# What npm gave at the last refresh, so that the test of the files needs no network.
RECORD = Path(__file__).with_suffix(".json")


def published():
    """The bytes that each file should have, by its path in `VENDOR`."""
    sources = json.loads(MANIFEST.read_text())["vendored"]
    # Not in `VENDOR`, all of which goes into the wheel.
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(MANIFEST, folder)
        npm_install(folder, "--prefer-offline")
        packages = Path(folder, "node_modules")
        return {name: (packages / source).read_bytes() for name, source in sources.items()}


def kept():
    files = (path for path in VENDOR.rglob("*") if path.is_file() and path != MANIFEST)
    return {path.relative_to(VENDOR).as_posix(): path.read_bytes() for path in files}


def record_of(files):
    manifest = json.loads(MANIFEST.read_text())
    digests = {name: sha256(content).hexdigest() for name, content in files.items()}
    return {"versions": manifest["dependencies"], "sha256": digests}


def refresh():
    files = published()
    RECORD.write_text(json.dumps(record_of(files), indent=2) + "\n")
    for name in kept():
        (VENDOR / name).unlink()
    for name, content in files.items():
        (VENDOR / name).parent.mkdir(exist_ok=True)
        (VENDOR / name).write_bytes(content)


def check_served(get):
    """`get(path)` asks a server, which must give each file that a browser loads."""
    types = {".js": "text/javascript", ".mjs": "text/javascript"}
    types |= {".css": "text/css", ".woff2": "font/woff2"}
    for name, content in kept().items():
        if "LICENSE" not in name:
            answer = get(f"/console/vendor/{name}")
            assert answer.content == content, name
            assert answer.headers["content-type"].startswith(types[Path(name).suffix])


if __name__ == "__main__":
    refresh()
