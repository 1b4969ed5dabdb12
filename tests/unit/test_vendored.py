"""The console's libraries."""

import json
import re

from tests.support.vendored import MANIFEST, RECORD, kept, record_of


def test_each_file_is_as_npm_gave_it_for_an_exact_version():
    versions = json.loads(MANIFEST.read_text())["dependencies"].values()

    assert all(re.fullmatch(r"\d+\.\d+\.\d+", version) for version in versions)
    assert record_of(kept()) == json.loads(RECORD.read_text())
