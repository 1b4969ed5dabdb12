import pytest

from tests.support.cortex import model


@pytest.fixture
def config(provider, shop):
    return {"models": {"m": model(provider)}, "tool_servers": {"shop": shop.http}}
