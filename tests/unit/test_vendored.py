"""The console's libraries."""

import json
import re

from tests.support.vendored import MANIFEST, kept, published


def test_each_file_is_as_npm_has_it_for_an_exact_version():
    versions = json.loads(MANIFEST.read_text())["dependencies"].values()
    ours, theirs = kept(), published()

    assert all(re.fullmatch(r"\d+\.\d+\.\d+", version) for version in versions)
    assert [name for name in ours | theirs if ours.get(name) != theirs.get(name)] == []
