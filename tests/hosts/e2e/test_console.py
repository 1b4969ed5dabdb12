"""The console's files, on both hosts."""

import re

import httpx

from tests.support.vendored import check_served


def test_the_page_and_all_that_it_names_are_served_without_a_key(cortex):
    page = httpx.get(cortex.url, timeout=60)  # It may be a Function app's first request.
    named = re.findall(r'(?:href|src)="([^"]+)"', page.text)

    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert {httpx.get(f"{cortex.url}/{path}").status_code for path in named} == {200}
    check_served(lambda path: httpx.get(cortex.url + path))
