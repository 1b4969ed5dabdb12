from contextlib import ExitStack

import pytest

from tests.manual.reader import Model, Reader
from tests.support.loopback import serving


@pytest.fixture
def read(tmp_path_factory):
    """`read("build/tools", *replies)` gives a `Reader`, whose every step the test must take.

    `replies` are the `Model`'s. Other keywords are environment variables.
    """
    readers = []

    def read(page, *replies, instead=None, **env):
        model = Model(replies)
        model.url = stack.enter_context(serving(model.handle))
        reader = Reader(page, tmp_path_factory.mktemp("page"), model, instead or {}, env)
        readers.append(stack.enter_context(reader))
        return reader

    with ExitStack() as stack:
        yield read
        for reader in readers:
            reader.check_that_it_was_followed()
