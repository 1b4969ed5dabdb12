"""Build a wheel whose only top-level package is `cortex`.

Users have their own `shared` and `functions` packages, so ours move beneath `cortex` and the
imports that name them are rewritten.
"""

import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

MOVED = ("functions", "orchestrators", "shared")
NAMES = "|".join(MOVED)
FROM_IMPORT = re.compile(rf"^(\s*from )({NAMES})\b(?=[\w.]* import )", re.MULTILINE)
PLAIN_IMPORT = re.compile(rf"^\s*import ({NAMES})\b", re.MULTILINE)


class NestPackages(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._staging = Path(tempfile.mkdtemp(prefix="cortex-wheel-"))
        root = Path(self.root)
        if version == "editable":
            return  # The checkout itself goes on the path, with its folders as they are.
        for package in ("cortex", *MOVED):
            home = Path("cortex") if package == "cortex" else Path("cortex", f"_{package}")
            for source in (root / package).rglob("*"):
                if source.is_file() and "__pycache__" not in source.parts:
                    target = home / source.relative_to(root / package)
                    build_data["force_include"][str(self._stage(source, target))] = str(target)

    def _stage(self, source: Path, target: Path) -> Path:
        if source.suffix != ".py":
            return source
        code = source.read_text(encoding="utf-8")
        if PLAIN_IMPORT.search(code):
            raise ValueError(f"{source}: only `from package import name` can be rewritten")
        staged = self._staging / target
        staged.parent.mkdir(parents=True, exist_ok=True)
        staged.write_text(FROM_IMPORT.sub(r"\1cortex._\2", code), encoding="utf-8")
        return staged

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self._staging)
